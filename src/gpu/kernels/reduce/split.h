// Split-K, for GEMMs and for reductions. When the output is too small to fill the device, the axis
// that is summed over is cut into ranges, and each goes to workgroups of its own:
//
//   first launch:   scratch[split] = the sum over that split's range, with no epilogue
//   second launch:  output = epilogue(scratch[0] + scratch[1] + ...)
//
// Atomic additions would save the second launch, but their order, and so the rounding, would change
// from run to run. WGSL also has none for floats.
#pragma once

#include "gpu/kernels/planner.h"
#include "primitive/problem.h"

namespace tilewright::gpu {

class Split {
 public:
  // `spaces` together index the output, and the scratch memory is row-major over the splits and
  // them. They and `others` get the operands of `partial()`.
  Split(const Step& step, Op combine, int64_t splits, std::initializer_list<Space*> spaces,
        std::initializer_list<Space*> others = {});

  const Step& partial() const { return partial_; }  // For the first launch.
  int64_t stride() const { return stride_; }        // Between splits.
  // The kernel is chosen for that many outputs.
  void launch_merge(Planner& planner, int64_t typical_outputs) const;

 private:
  Step partial_, merge_;
  int64_t stride_;
};

}  // namespace tilewright::gpu
