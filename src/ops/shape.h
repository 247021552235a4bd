// Operations that rearrange elements. Most only make a view.
#pragma once

#include <span>

#include "graph/graph.h"

namespace tilewright::ops {

using graph::Value;

// `x`, copied if its elements are not already in row-major order.
Value row_major(const Value& x);

Value transpose(const Value& x, const Dims& permutation);
// Throws unless `permutation` lists each of `rank` axes once. Makes negative axes positive.
Dims checked_permutation(const Dims& permutation, int rank);

// One size may be -1, to take what remains.
Value reshape(const Value& x, const Dims& shape);
Value squeeze(const Value& x, const Dims& axes);
Value unsqueeze(const Value& x, const Dims& axes);  // `axes` count in the result.
Value broadcast_to(const Value& x, const Dims& shape);

// As Python's x[start:stop:step] on one axis.
Value slice(const Value& x, int64_t axis, int64_t start, int64_t stop, int64_t step = 1);

Value concatenate(std::span<const Value> parts, int64_t axis);

// As NumPy's take. An index out of range is an error no later than the read of a result.
Value take(const Value& x, const Value& indices, int64_t axis);

}  // namespace tilewright::ops
