// Walks a range of the row-major positions of a space, a piece of a row at a time.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "core/space.h"

namespace tilewright::cpu {

// Row-major positions of a space that lie along its last axis.
struct RowSpan {
  const Space* space;
  int64_t begin, length;
  std::array<int64_t, kMaxRank> coordinates;

  // Of the operand, `step` positions after `begin`.
  int64_t offset(int operand, int64_t step = 0) const {
    const Dims& strides = space->strides[operand];
    int64_t total = step * strides.back();
    for (int axis = 0; axis < strides.size(); ++axis) total += coordinates[axis] * strides[axis];
    return total;
  }
};

// Visits the spans from `begin` to `end`. Only the first is found by dividing, which takes as
// long as the work on a short one.
template <class Visitor>
void for_each_row_span(const Space& space, int64_t begin, int64_t end, const Visitor& visit) {
  const int last = space.rank() - 1;
  RowSpan span;
  span.space = &space;
  span.begin = begin;
  auto& coordinates = span.coordinates;
  for (int axis = last; axis > 0; begin /= space.shape[axis--])
    coordinates[axis] = begin % space.shape[axis];
  for (coordinates[0] = begin; span.begin < end; span.begin += span.length) {
    span.length = std::min(end - span.begin, space.shape[last] - coordinates[last]);
    visit(std::as_const(span));
    coordinates[last] = 0;
    for (int axis = last - 1; axis >= 0 && ++coordinates[axis] == space.shape[axis]; --axis)
      coordinates[axis] = 0;
  }
}

}  // namespace tilewright::cpu
