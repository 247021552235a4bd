// An index space that several operands walk together, and its simplification. Kernels only ever see
// simplified spaces, so one kernel serves every rank and permutation that reduces to its pattern.
#pragma once

#include <vector>

#include "core/dims.h"

namespace tilewright {

struct Space {
  Dims shape;
  std::vector<Dims> strides;  // One list for each operand.

  int rank() const { return shape.size(); }
  int operands() const { return static_cast<int>(strides.size()); }
  int64_t count() const { return shape.product(); }

  Space select(const Dims& axes) const;
  Space sorted_by(int operand) const;  // That operand's smallest stride comes last.

  // Without unit axes, and with neighbours joined where every operand allows. Never of rank 0.
  Space merged() const;

  // Removes the last axis and returns it as a space of rank 1. From rank 0, gives a unit axis.
  Space pop_axis();

  // The operand's offset at the row-major position `index`.
  int64_t offset(int operand, int64_t index) const;
  std::vector<int64_t> offsets(int operand) const;  // At every position.
};

}  // namespace tilewright
