// Things that are slow to make, such as compiled kernels, which are made on several threads and
// kept.
#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "core/platform.h"

namespace tilewright {

// Thread-safe. A caller waits only for those that it asks for.
template <class Key, class Made>
class KernelCache {
 public:
  template <class Make>
  std::vector<const Made*> find(std::span<const Key> keys, const Make& make) {
    std::vector<const Made*> found;
    std::vector<std::pair<const Key, Entry>*> work;
    {
      const std::scoped_lock lock(mutex_);
      for (const Key& key : keys) {
        auto* entry = &*entries_.try_emplace(key).first;
        found.push_back(&entry->second.made);
        if (!entry->second.is_made && std::ranges::find(work, entry) == work.end())
          work.push_back(entry);
      }
    }
    std::atomic<size_t> next = 0;
    const auto drain = [&] {
      for (size_t i = next++; i < work.size(); i = next++) {
        Entry& entry = work[i]->second;
        const std::scoped_lock lock(entry.mutex);
        if (entry.is_made) continue;
        entry.made = make(work[i]->first);
        entry.is_made = true;
        ++count_;
      }
    };
    std::vector<std::future<void>> helpers;
    while (helpers.size() + 1 < work.size() && std::ssize(helpers) + 1 < usable_cores())
      helpers.push_back(std::async(std::launch::async, drain));
    drain();
    for (std::future<void>& helper : helpers) helper.get();
    return found;
  }

  int64_t count() const { return count_; }

 private:
  struct Entry {
    std::mutex mutex;
    std::atomic<bool> is_made = false;
    Made made{};
  };

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
  std::atomic<int64_t> count_ = 0;
};

}  // namespace tilewright
