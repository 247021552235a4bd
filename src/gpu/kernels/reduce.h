// What other kernels borrow from reductions.
#pragma once

#include "gpu/kernels/planner.h"
#include "primitive/problem.h"

namespace tilewright::gpu {

// Offers the variants of a reduction, with `prefix` before their names.
void offer_reduction(Planner& planner, const Step& step, const RowProblem& problem,
                     std::string_view prefix);

// A step whose work is split between workgroups runs in two launches. The first writes each split's
// results to scratch memory, row-major over `spaces`, and the second folds those in a fixed order.
class Splitting {
 public:
  // `spaces` together index the output. They and `others` get the operands of `first()`.
  Splitting(const Step& step, Op fold, int64_t splits, std::initializer_list<Space*> spaces,
            std::initializer_list<Space*> others = {});

  const Step& first() const { return first_; }
  int64_t stride() const { return stride_; }  // Between splits.
  void launch_second(Planner& planner) const;

 private:
  Step first_, second_;
  int64_t stride_;
};

}  // namespace tilewright::gpu
