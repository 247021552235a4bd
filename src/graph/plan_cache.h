// The plans of one device, whether of its models or of eager calls, within a budget of bytes.
#pragma once

#include <list>
#include <string_view>
#include <unordered_map>

#include "core/arithmetic.h"
#include "graph/array.h"

namespace tilewright::graph {

// Everything that a plan depends on, as bytes.
class PlanKey {
 public:
  // An owner keeps one kind of item, and forgets its own before its address is used again.
  explicit PlanKey(const void* owner) {
    words_.reserve(48);  // An eager call then grows it no further.
    add(reinterpret_cast<intptr_t>(owner));
  }

  void add(int64_t word) { words_.push_back(word); }
  void add(std::span<const int64_t> words) {
    add(std::ssize(words));
    for (const int64_t word : words) add(word);
  }
  void add(const Array& array);
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof(int64_t)};
  }

 private:
  std::vector<int64_t> words_;
};

// Keeps the most recently used plans, or things that hold one. Thread-safe.
class PlanCache {
 public:
  // A few hundred plans of a transformer.
  static constexpr int64_t kDefaultLimit = 128 * kMiB;

  template <class Item>
  std::shared_ptr<Item> find(const PlanKey& key) {
    return std::static_pointer_cast<Item>(find_item(key));
  }
  // One that is larger than the limit is not kept. Those that are cheap to make again have an
  // eighth of it, and leave first.
  enum Cost : uint8_t { kCheap, kDear };
  void insert(const PlanKey& key, std::shared_ptr<void> item, int64_t bytes, Cost cost = kDear);
  void forget(const void* owner);
  void clear();

  void set_limit(int64_t bytes);
  int64_t bytes() const;

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<void> item;
    int64_t bytes;
    Cost cost;
  };
  // Entries that leave are moved to another list, and destroyed outside the lock.
  using Entries = std::list<Entry>;

  std::shared_ptr<void> find_item(const PlanKey& key);
  void remove(Entries::iterator entry, Entries& removed);
  void trim(int64_t keep_bytes, Entries& removed);

  mutable ForkSafeMutex mutex_;
  int64_t limit_ = kDefaultLimit;
  // By cost. The least recently used comes first.
  std::array<int64_t, 2> bytes_{};
  std::array<Entries, 2> entries_;
  std::unordered_map<std::string_view, Entries::iterator> places_;
};

}  // namespace tilewright::graph
