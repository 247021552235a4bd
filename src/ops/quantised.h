// Integers that stand for floats, and those that are packed several to a byte.
#pragma once

#include "graph/graph.h"

namespace tilewright::ops {

using graph::Value;

// Scales or zero points, spread over `shape`: one for all, one for each index along `axis`, or one
// for each block along it.
Value spread_over(const Value& parameter, const Sizes& shape, int64_t axis, int64_t block);

// The scale and the zero point broadcast against `x`. The result has the zero point's type, and the
// range of `bits` of it.
Value quantise(const Value& x, const Value& scale, const Value& zero, int bits);
Value dequantise(const Value& x, const Value& scale, const Value& zero, DType dtype);

// Between u8 and the values of `bits` bits that fill each from its low end, along the last axis.
Value unpack(const Value& bytes, int bits, bool is_signed = false);
Value pack(const Value& values, int bits);

// Which of several matrices each tile of rows takes. See QuantisedMatmul::tile_rows.
struct TileChoices {
  Value matrices;
  int64_t tile_rows;
};

// `x` times the transpose of weights that stay packed. They are u8 [columns, blocks, bytes in a
// block], and the scales and the zero points are [columns, blocks]. With `choices`, all three have
// a further, first axis of matrices.
Value quantised_matmul(const Value& x, const Value& weights, const Value& scales,
                       const std::optional<Value>& zeros, int bits,
                       const std::optional<TileChoices>& choices = {}, bool may_narrow = false);

// (a - a_zeros) times (b - b_zeros), in i32. Each factor is of u8 or i8 and has elements, and `b`
// is a matrix. Zero points have their factor's type, and broadcast to a column of `a` or a row of
// `b`.
Value integer_matmul(const Value& a, const Value& a_zeros, const Value& b, const Value& b_zeros);
// The same for a convolution of one group, whose image has a single zero point.
Value integer_conv(const Value& x, const Value& x_zero, const Value& weights,
                   const Value& weight_zeros, const Window& window);

// The u8 that span the range of `x` and 0, their scale, and their zero point.
std::vector<Value> quantise_to_range(const Value& x);

// Whether it is a constant of integers that are all this one.
bool holds_only(const Value& x, int64_t number);

}  // namespace tilewright::ops
