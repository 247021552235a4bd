// A schedule compiled for a device, and a cache of them.
#pragma once

#include <functional>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "graph/array.h"
#include "graph/choices.h"
#include "graph/schedule.h"

namespace tilewright::graph {

// Throws if a tensor is too large for the device. Choosing its kernel could take long.
void require_room(std::span<const Slot> slots, const DeviceInfo& device);

// A plan owns no working memory: each run borrows it from the device's pool. So plans are cheap to
// keep, and several threads can run one.
class Plan {
 public:
  Plan(Schedule schedule, Backend& backend, const Choices& choices);

  const std::vector<Operand>& outputs() const { return outputs_; }
  // Otherwise that input needs no buffer.
  bool uses(size_t input) const { return is_used_[input]; }

  // Queues the work. An output that has a buffer already is written there; the others get one.
  // Given `seconds`, it runs several times, and puts there the least time of each dispatch.
  // It returns the checks that the outputs carry: `pending`, those of the inputs, and its own.
  PendingChecks run(std::span<const Array* const> inputs, std::span<Array> outputs,
                    PendingChecks pending = {}, std::vector<double>* seconds = nullptr) const;

 private:
  Backend& backend_;
  std::vector<Slot> slots_;
  std::vector<bool> is_used_;                       // By slot.
  std::vector<std::shared_ptr<Buffer>> constants_;  // By slot.
  std::vector<Operand> outputs_;
  std::vector<Schedule::ScheduledCheck> checks_;
  std::unique_ptr<Program> program_;
};

// Everything that a plan depends on, as bytes.
class PlanKey {
 public:
  PlanKey() { words_.reserve(48); }  // An eager call then grows it no further.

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

// Keeps the most recently used plans, or things that hold one. Not thread-safe.
template <class Item>
class PlanCache {
 public:
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  std::shared_ptr<Item> find(const PlanKey& key) {
    const auto found = entries_.find(key.bytes());
    if (found == entries_.end()) return nullptr;
    found->second.used_at = ++clock_;
    return found->second.item;
  }
  void insert(const PlanKey& key, std::shared_ptr<Item> item) {
    if (entries_.size() >= capacity_)
      entries_.erase(std::ranges::min_element(
          entries_, {}, [](const auto& entry) { return entry.second.used_at; }));
    entries_.insert_or_assign(std::string(key.bytes()), Entry{std::move(item), ++clock_});
  }
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    std::shared_ptr<Item> item;
    uint64_t used_at;
  };
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
  };

  size_t capacity_;
  uint64_t clock_ = 0;
  std::unordered_map<std::string, Entry, Hash, std::equal_to<>> entries_;
};

}  // namespace tilewright::graph
