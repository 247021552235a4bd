// Reductions and normalisations.
#pragma once

#include "graph/graph.h"

namespace tilewright::ops {

using graph::Value;

// `combine` is add, multiply, minimum or maximum. The result has the type of `x`; over no elements,
// it is its identity.
Value reduce(Op combine, const Value& x, const Dims& axes, bool keepdims);
Value mean(const Value& x, const Dims& axes, bool keepdims);

// The position of the first, or the last, of the extreme elements, as i64. NaN wins.
Value arg_reduce(Op combine, const Value& x, int64_t axis, bool keepdims, bool last = false);
// Running sums or products.
Value scan(Op combine, const Value& x, int64_t axis);

Value softmax(const Value& x, const Dims& axes);
// Gives the compute type of `x`, and keeps the axes.
Value log_sum_exp(const Value& x, const Dims& axes);
Value log_softmax(const Value& x, const Dims& axes);

struct LayerNorm {
  std::optional<Value> scale, bias;
  int64_t axis;
  double epsilon;
  bool centres = true;  // Otherwise it only divides by the root of the mean square.
};
Value layer_norm(const Value& x, const LayerNorm& options);
// Of [batch, channels, ...], with a scale and a bias for each channel or for each group. `axis` is
// not used.
Value group_norm(const Value& x, int64_t groups, const LayerNorm& options);

// `first` and every axis after it.
Dims axes_from(int64_t first, int rank);

}  // namespace tilewright::ops
