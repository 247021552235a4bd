// A schedule compiled for a device.
#pragma once

#include <functional>
#include <mutex>

#include "graph/array.h"
#include "graph/choices.h"
#include "graph/plan_cache.h"
#include "graph/schedule.h"

namespace tilewright::graph {

// Throws if a tensor is too large for the device. Choosing its kernel could take long.
void require_room(std::span<const Slot> slots, const DeviceInfo& device);

// A plan owns no working memory: each run borrows it from the device's pool. So plans are cheap to
// keep, and several threads can run one.
class Plan {
 public:
  // What a plan comes to for one set of sizes.
  struct Fit {
    std::unique_ptr<Program> program;
    std::vector<int64_t> bytes;                        // By slot.
    std::map<size_t, std::shared_ptr<Buffer>> tables;  // By slot.
    int64_t table_bytes = 0;
    std::vector<Operand> outputs;
    std::vector<std::string> check_ends;  // Of their messages.
    std::string key;
  };

  Plan(Schedule schedule, Backend& backend, const Choices& choices);
  // One whose sizes may be open. It keeps its fits in `fits`, which must outlive it.
  Plan(Schedule schedule, Backend& backend, const Choices& choices, const SizeValues& first,
       PlanCache* fits);
  Plan(const Plan&) = delete;
  ~Plan();

  // Only the steps that have open sizes are lowered again.
  std::shared_ptr<const Fit> fit(const SizeValues& sizes) const;
  const Fit& first_fit() const { return *first_; }
  // Those steps alone, for these sizes.
  std::vector<ScheduledStep> open_steps(const SizeValues& sizes) const;

  // Otherwise that input needs no buffer.
  bool uses(size_t input) const { return is_used_[input]; }

  // About what keeping it costs: its program, and the constants made for it but for weights.
  int64_t held_bytes() const { return held_bytes_; }

  // Queues the work. An output that has a buffer already is written there; the others get one.
  // Given `seconds`, it runs several times, and puts there the least time of each dispatch.
  // It returns the checks that the outputs carry: `pending`, those of the inputs, and its own.
  PendingChecks run(const Fit& fit, std::span<const Array* const> inputs, std::span<Array> outputs,
                    PendingChecks pending = {}, std::vector<double>* seconds = nullptr) const;

 private:
  void find_open_sizes(const std::vector<Step>& steps);
  PlanKey key_of(const SizeValues& sizes) const;
  ScheduledStep scheduled(Step step, const SizeValues& sizes, const Choices& choices) const;
  std::shared_ptr<Fit> sized(const SizeValues& sizes) const;
  int64_t working_bytes(size_t slot, int64_t needed) const;

  Backend& backend_;
  Choices choices_;  // For the open steps.
  PlanCache* fits_;
  std::vector<Slot> slots_;
  std::vector<bool> is_used_;                       // By slot.
  std::vector<std::shared_ptr<Buffer>> constants_;  // By slot.
  std::vector<Operand> outputs_;
  std::vector<Schedule::ScheduledCheck> checks_;
  int64_t held_bytes_, fit_bytes_ = 0;

  std::vector<size_t> open_places_;
  std::vector<Step> open_steps_;
  std::vector<Size> open_sizes_;  // All that a fit depends on.
  // By slot, the most that a working one has been given, so that its buffer outlasts a length.
  mutable std::vector<std::atomic<int64_t>> capacities_;

  std::shared_ptr<const Fit> first_;
  mutable ForkSafeMutex mutex_;
  mutable std::shared_ptr<const Fit> latest_;  // It is kept whatever the budget.
};

}  // namespace tilewright::graph
