// Operations that rearrange elements. Most only make a view.
#pragma once

#include <span>

#include "graph/graph.h"

namespace tilewright::ops {

using graph::Value;

// `x`, copied if its elements are not already in row-major order.
Value row_major(const Value& x);

Value transpose(const Value& x, const Dims& permutation);
Value move_axis(const Value& x, int64_t from, int64_t to);
// Throws unless `permutation` lists each of `rank` axes once. Makes negative axes positive.
Dims checked_permutation(const Dims& permutation, int rank);

// One size may be -1, to take what remains.
Value reshape(const Value& x, const Sizes& shape);
Value squeeze(const Value& x, const Dims& axes);
Value unsqueeze(const Value& x, const Dims& axes);  // `axes` count in the result.
Value broadcast_to(const Value& x, const Sizes& shape);

// As Python's x[start:stop:step] on one axis.
Value slice(const Value& x, int64_t axis, Size start, Size stop, int64_t step = 1);
// One position, without that axis.
Value pick(const Value& x, int64_t axis, Size index);
inline Value flip(const Value& x, int64_t axis) { return slice(x, axis, -1, INT64_MIN, -1); }

Value concatenate(std::span<const Value> parts, int64_t axis);
// The same, in the first part's own buffer if it can grow along that axis. See Graph::grow.
Value append(std::span<const Value> parts, int64_t axis);

// Along a new axis.
Value stack(std::span<const Value> parts, int64_t axis);
Value tile(const Value& x, const Sizes& repeats);

// What lies beyond an edge: a constant, the edge itself, the mirror image about it, or the other
// end.
enum class Edge : uint8_t { constant, edge, reflect, wrap };
// A negative amount cuts. `fill` is a single value, and zero if absent.
Value pad(const Value& x, const Sizes& before, const Sizes& after, Edge edge = Edge::constant,
          const std::optional<Value>& fill = {});
// With zeros at the end of one axis, up to this size.
Value pad_to(const Value& x, int64_t axis, Size size);

// `axis` numbers the windows that fit, and a new last axis runs along each.
Value windows(const Value& x, int axis, int64_t size, int64_t step = 1, int64_t dilation = 1);

// The same bytes as another type. If the widths differ, the last axis makes up for it.
Value bitcast(const Value& x, DType dtype);

// 0 to count - 1, as i32, or as i64 if they need it.
Value arange(graph::Graph& graph, Size count);
// The same for an axis of `shape`, viewed so that it broadcasts against that.
Value coordinates(graph::Graph& graph, const Sizes& shape, int64_t axis);
inline Value filled(const Value& like, const Number& number, const Sizes& shape) {
  return broadcast_to(like.graph->scalar(number, like.dtype), shape);
}

}  // namespace tilewright::ops
