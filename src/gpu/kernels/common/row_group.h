// A row group is the threads of a workgroup that share one row of a reduction, as a cooperative
// group does in CUDA. Variants' names call its size `team`.
#pragma once

#include "gpu/kernels/common/operands.h"
#include "gpu/kernels/planner.h"

namespace tilewright::gpu {

struct RowGroup {
  int threads;  // In the workgroup.
  int size;     // In the group: a power of two.
  // Whether neighbouring threads take neighbouring rows, and so do a thread's lanes. Otherwise both
  // run along one row. Either way they follow the contiguous axis, so that loads coalesce.
  bool across = false;
  int lanes = 1;  // Elements that a thread loads at once.
  bool subgroups = false;

  static RowGroup whole_workgroup(int threads, bool subgroups) {
    return {.threads = threads, .size = threads, .subgroups = subgroups};
  }

  int rows_in_workgroup() const { return threads / size; }
  int row_lanes() const { return across ? lanes : 1; }
  int element_lanes() const { return across ? 1 : lanes; }
  int64_t workgroups(int64_t rows) const;
  std::string name() const;

  Val rank(Builder& kernel) const;  // A thread's number within its group.
  Val row_in_workgroup(Builder& kernel) const;

  // The access of an operand that moves along both spaces.
  Access access(const RowProblem& problem, int operand) const;

  auto operator<=>(const RowGroup&) const = default;
};

// The most lanes, up to a vector, with which the prologue reads whole vectors.
int best_lanes(const Step& step, const RowProblem& problem);

// Combines each value over a row group, and gives every thread of the group the result. It is a
// butterfly, whose order is fixed, so the result is the same at every run:
//
//   for each bit in which the group's threads differ:
//     value = combine(value, the value of the thread whose number differs in that bit)
//
// Within a subgroup (a warp, or a wave) that value comes by a shuffle, which needs no memory and no
// barrier. Beyond one, or on a device without them, it comes through workgroup memory.
class AllReduce {
 public:
  using Combine = std::function<Val(Val, Val)>;

  AllReduce(Builder& kernel, const RowGroup& group) : kernel_(kernel), group_(group) {}
  Vals operator()(Vals values, const Combine& combine);

 private:
  // Each combines over the threads whose numbers differ in these bits.
  Vals by_shuffle(Vals values, int bit, const Combine& combine) const;
  Vals by_shared_memory(Vals values, int bit, int bits, const Combine& combine);

  Builder& kernel_;
  RowGroup group_;
  std::optional<Memory> shared_;
};

}  // namespace tilewright::gpu
