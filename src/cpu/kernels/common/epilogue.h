// A step's formulas, over the operands' memory.
#pragma once

#include "cpu/kernels/common/evaluator.h"
#include "cpu/kernels/planner.h"

namespace tilewright::cpu {

// The patches of `count` operands from `first`. `offset` gives each one's position in elements, and
// the last axes of `rows` and `columns` give its strides.
template <class Offset>
Patches patches_of(const std::vector<Operand>& operands, const Addresses& addresses, int first,
                   int count, const Space& rows, const Space& columns, const Offset& offset) {
  Patches patches;
  for (int i = first; i < first + count; ++i) {
    patches[i - first] = {addresses[i] + offset(i) * size_of(operands[i].dtype),
                          rows.strides[i].back(), columns.strides[i].back()};
  }
  return patches;
}

// A step's epilogue and output.
class Epilogue {
 public:
  explicit Epilogue(const Step& step)
      : evaluator_(step.epilogue, step.output.dtype),
        count_(static_cast<int>(step.epilogue.operands.size())),
        first_(step.input_count() - count_) {}

  // The other arguments are as for `patches_of`.
  template <class Offset>
  void write(const Patch& results, Extent extent, const std::vector<Operand>& operands,
             const Addresses& addresses, const Space& rows, const Space& columns,
             const Offset& offset, bool streams = false) const {
    Patches patches = patches_of(operands, addresses, first_, count_ + 1, rows, columns, offset);
    const Patch output = patches[count_];
    patches[count_] = results;
    evaluator_.write(patches, output, extent, streams);
  }

 private:
  Evaluator evaluator_;
  int count_, first_;
};

}  // namespace tilewright::cpu
