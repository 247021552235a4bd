// Exact products of 8-bit integers, which the quantised operators share.
#pragma once

#include "onnx/operators/registry.h"

namespace tilewright::onnx {

// u8 or i8 values, and their zero points, which broadcast against them.
struct Quantised {
  Value values;
  std::optional<Value> zero;
};

void require_bytes(const Value& x, std::string_view role);  // u8 or i8.

// Both give i32. The weights of a convolution may have a zero point for each filter.
Value integer_product(const Quantised& a, const Quantised& b);
Value integer_conv(const Node& node, const Quantised& x, const Quantised& weights);

// Such sums as f32, by the scales of their two factors.
Value scaled(const Value& sums, const Value& first, const Value& second);
// By the scale that is this input, and the zero point after it. Without one, it gives `dtype`.
Value requantised(const Node& node, const Value& reals, size_t scale, DType dtype);

// Products whose weights come from a DequantizeLinear, if they can stay integers: dequantised.cpp.
// With `is_transposed`, the weights are [N, K].
std::optional<Value> dequantised_matmul(const Node& node, const Value& a, bool is_transposed);
std::optional<Value> dequantised_conv(const Node& node);

// QLinearConv, with this in place of its first input.
Value qlinear_conv(const Node& node, const Value& x);

}  // namespace tilewright::onnx
