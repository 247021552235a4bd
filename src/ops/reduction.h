// Reductions and normalisations.
#pragma once

#include "graph/graph.h"

namespace tilewright::ops {

using graph::Value;

// `fold` is add, minimum or maximum. The result has the type of `x`; over no elements, it is the
// fold's identity.
Value reduce(Op fold, const Value& x, const Dims& axes, bool keepdims);
Value mean(const Value& x, const Dims& axes, bool keepdims);

Value softmax(const Value& x, const Dims& axes);

struct LayerNorm {
  std::optional<Value> scale, bias;
  int64_t axis;
  double epsilon;
};
Value layer_norm(const Value& x, const LayerNorm& options);

// `first` and every axis after it.
Dims axes_from(int64_t first, int rank);

}  // namespace tilewright::ops
