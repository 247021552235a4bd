// Fills a cache with things that are slow to make, such as compiled kernels, on several threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <span>
#include <vector>

#include "core/platform.h"

namespace tilewright {

// The entry for each key. If `make` throws, the cache is left as it was.
template <class Key, class Entry, class Make>
std::vector<const Entry*> find_or_make(std::map<Key, Entry>& cache, std::span<const Key> keys,
                                       const Make& make) {
  std::map<Key, Entry> added;
  std::vector<std::pair<const Key, Entry>*> work;
  for (const Key& key : keys) {
    if (!cache.contains(key) && !added.contains(key))
      work.push_back(&*added.try_emplace(key).first);
  }
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t i = next++; i < work.size(); i = next++) work[i]->second = make(work[i]->first);
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < work.size() && std::ssize(helpers) + 1 < usable_cores())
    helpers.push_back(std::async(std::launch::async, drain));
  drain();
  for (std::future<void>& helper : helpers) helper.get();

  cache.merge(added);
  std::vector<const Entry*> entries;
  for (const Key& key : keys) entries.push_back(&cache.at(key));
  return entries;
}

}  // namespace tilewright
