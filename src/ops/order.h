// Sorting, and what is built on it. NaN is the largest value, and equal values keep their order.
#pragma once

#include "graph/graph.h"

namespace tilewright::ops {

using graph::Value;

// The positions, as i32, that would sort `axis`.
Value argsort(const Value& x, int64_t axis, bool descending);
// The first `count` of those.
Value arg_top(const Value& x, Size count, int64_t axis, bool largest);

// Positions along the first axis of `x`, as i32. The run waits to learn how many slices differ.
struct Distinct {
  Value firsts;   // Of each different slice, in sorted order.
  Value inverse;  // For each slice, its place among those.
  Value counts;
};
Distinct distinct(const Value& x);

}  // namespace tilewright::ops
