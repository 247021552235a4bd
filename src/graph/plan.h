// A schedule compiled for a device.
#pragma once

#include <functional>
#include <mutex>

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

  // About what keeping it costs: its program, and the constants made for it but for weights.
  int64_t held_bytes() const { return held_bytes_; }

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
  int64_t held_bytes_;
};

}  // namespace tilewright::graph
