#include "graph/plan_cache.h"

#include <mutex>

namespace tilewright::graph {

void PlanKey::add(const Array& array) {
  const Layout& layout = array.layout;
  add(static_cast<int64_t>(array.dtype) | layout.rank() << 8 | layout.offset << 16);
  for (int axis = 0; axis < layout.rank(); ++axis) {
    add(layout.shape[axis]);
    add(layout.strides[axis]);
  }
}

std::shared_ptr<void> PlanCache::find_item(const PlanKey& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = places_.find(key.bytes());
  if (found == places_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->item;
}

void PlanCache::insert(const PlanKey& key, std::shared_ptr<void> item, int64_t bytes) {
  bytes += std::ssize(key.bytes());
  Entries added = {{std::string(key.bytes()), std::move(item), bytes}};
  Entries removed;
  const std::scoped_lock lock(mutex_);
  if (const auto found = places_.find(key.bytes()); found != places_.end())
    remove(found->second, removed);
  if (bytes > limit_) return;
  trim(limit_ - bytes, removed);
  places_.emplace(added.front().key, added.begin());
  entries_.splice(entries_.end(), added);
  bytes_ += bytes;
}

void PlanCache::forget(const void* owner) {
  const PlanKey prefix(owner);
  Entries removed;
  const std::scoped_lock lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    if (const auto entry = next++; entry->key.starts_with(prefix.bytes())) remove(entry, removed);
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
  return bytes_;
}

void PlanCache::remove(Entries::iterator entry, Entries& removed) {
  bytes_ -= entry->bytes;
  places_.erase(entry->key);
  removed.splice(removed.end(), entries_, entry);
}

void PlanCache::trim(int64_t keep_bytes, Entries& removed) {
  while (bytes_ > keep_bytes) remove(entries_.begin(), removed);
}

}  // namespace tilewright::graph
