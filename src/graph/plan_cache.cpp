#include "graph/plan_cache.h"

#include <mutex>

namespace tilewright::graph {

void PlanKey::add(const Array& array) {
  const Layout& layout = array.layout;
  add(static_cast<int64_t>(array.dtype) | layout.rank() << 8 | int64_t{layout.offset} << 16);
  for (int axis = 0; axis < layout.rank(); ++axis) {
    add(layout.shape[axis]);
    add(layout.strides[axis]);
  }
}

std::shared_ptr<void> PlanCache::find_item(const PlanKey& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = places_.find(key.bytes());
  if (found == places_.end()) return nullptr;
  Entries& entries = entries_[found->second->cost];
  entries.splice(entries.end(), entries, found->second);
  return found->second->item;
}

void PlanCache::insert(const PlanKey& key, std::shared_ptr<void> item, int64_t bytes, Cost cost) {
  bytes += std::ssize(key.bytes());
  Entries added = {{std::string(key.bytes()), std::move(item), bytes, cost}};
  Entries removed;
  const std::scoped_lock lock(mutex_);
  if (const auto found = places_.find(key.bytes()); found != places_.end())
    remove(found->second, removed);
  const int64_t share = cost == kCheap ? limit_ / 8 : limit_;
  if (bytes > share || (cost == kCheap && bytes > limit_ - bytes_[kDear])) return;
  while (cost == kCheap && bytes_[kCheap] > share - bytes)
    remove(entries_[kCheap].begin(), removed);
  trim(limit_ - bytes, removed);
  places_.emplace(added.front().key, added.begin());
  entries_[cost].splice(entries_[cost].end(), added);
  bytes_[cost] += bytes;
}

void PlanCache::forget(const void* owner) {
  const PlanKey prefix(owner);
  Entries removed;
  const std::scoped_lock lock(mutex_);
  for (Entries& entries : entries_) {
    for (auto next = entries.begin(); next != entries.end();) {
      if (const auto entry = next++; entry->key.starts_with(prefix.bytes())) remove(entry, removed);
    }
  }
}

void PlanCache::clear() {
  Entries removed;
  const std::scoped_lock lock(mutex_);
  trim(0, removed);
}

void PlanCache::set_limit(int64_t bytes) {
  Entries removed;
  const std::scoped_lock lock(mutex_);
  trim(limit_ = bytes, removed);
}

int64_t PlanCache::bytes() const {
  const std::scoped_lock lock(mutex_);
  return bytes_[kCheap] + bytes_[kDear];
}

void PlanCache::remove(Entries::iterator entry, Entries& removed) {
  bytes_[entry->cost] -= entry->bytes;
  places_.erase(entry->key);
  removed.splice(removed.end(), entries_[entry->cost], entry);
}

void PlanCache::trim(int64_t keep_bytes, Entries& removed) {
  while (bytes_[kCheap] + bytes_[kDear] > keep_bytes)
    remove(entries_[entries_[kCheap].empty() ? kDear : kCheap].begin(), removed);
}

}  // namespace tilewright::graph
