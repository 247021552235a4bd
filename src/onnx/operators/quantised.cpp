// The quantisation operators, of the standard and of com.microsoft.
#include <bit>

#include "core/arithmetic.h"
#include "onnx/operators/integers.h"
#include "onnx/operators/shared.h"
#include "ops/functions.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/quantised.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

Value parameter_for(const Node& node, size_t index) {
  return spread_over(node.input(index), node.input(0).shape(), node.integer("axis", 1),
                     node.integer("block_size", 0));
}

Outputs quantize_operator(const Node& node) {
  const auto packed = packed_type_for(node.integer("output_dtype", 0));
  const Value zero =
      node.given(2)
          ? parameter_for(node, 2)
          : node.graph.scalar(0.0, packed ? packed->first : node.type("output_dtype", DType::u8));
  const int narrow = node.given(2) ? node.packed_bits[2] : (packed ? packed->second : 0);
  const Value scale = parameter_for(node, 1);
  return quantise(
      node.input(0),
      round_to(scale, node.type("precision", is_float(scale.dtype) ? scale.dtype : DType::f32)),
      zero, narrow > 0 ? narrow : 8 * size_of(zero.dtype));
}

Outputs dequantize_operator(const Node& node) {
  const Value& x = node.input(0);
  const Value result =
      dequantise(x, parameter_for(node, 1), node.given(2) ? parameter_for(node, 2) : scalar(x, 0.0),
                 node.type("output_dtype", node.input(1).dtype));
  node.origins.emplace(result.node,
                       Dequantised{.result = result,
                                   .values = x,
                                   .scale = node.input(1),
                                   .zero = node.optional_input(2).value_or(scalar(x, 0.0)),
                                   .axis = node.integer("axis", 1),
                                   .block = node.integer("block_size", 0),
                                   .bits = node.packed_bits[0] > 0 ? node.packed_bits[0] : 8});
  return result;
}

Outputs dynamic_quantize_operator(const Node& node) { return quantise_to_range(node.input(0)); }

// A left factor's scales and zero points may be a vector with one for each row.
std::optional<Value> by_row(const std::optional<Value>& parameter) {
  if (!parameter || parameter->rank() != 1) return parameter;
  return reshape(*parameter, parameter->count() == 1 ? Dims{} : Dims{-1, 1});
}

Value product_of_inputs(const Node& node, size_t b, size_t a_zero, size_t b_zero) {
  return integer_product({node.input(0), by_row(node.optional_input(a_zero))},
                         {node.input(b), node.optional_input(b_zero)});
}

Outputs matmul_integer_operator(const Node& node) { return product_of_inputs(node, 1, 2, 3); }
Outputs qlinear_matmul_operator(const Node& node) {
  return requantised(
      node, scaled(product_of_inputs(node, 3, 2, 5), *by_row(node.input(1)), node.input(4)), 6,
      node.input(7).dtype);
}

Outputs matmul_integer_to_float_operator(const Node& node) {
  const Value y =
      cast(scaled(product_of_inputs(node, 1, 4, 5), *by_row(node.input(2)), node.input(3)),
           node.input(2).dtype);
  return node.given(6) ? y + node.input(6) : y;
}

Outputs dynamic_quantize_matmul_operator(const Node& node) {
  const Values a = quantise_to_range(node.input(0));
  const Value y = scaled(integer_product({a[0], a[2]}, {node.input(1), node.optional_input(3)}),
                         a[1], node.input(2));
  return node.given(4) ? y + node.input(4) : y;
}

Outputs conv_integer_operator(const Node& node) {
  return integer_conv(node, {node.input(0), node.optional_input(2)},
                      {node.input(1), node.optional_input(3)});
}
Outputs qlinear_conv_operator(const Node& node) { return qlinear_conv(node, node.input(0)); }

// The activations stay floats, which is closer to the original layer.
Outputs dynamic_quantize_lstm_operator(const Node& node) {
  const auto weights = [&](size_t index, size_t scale) {
    const Value& packed = node.input(index);
    require_rank(packed, 3, "a weight");
    const auto spread = [&](size_t parameter) {
      return reshape(node.input(parameter), {packed.shape()[0], 1, -1});
    };
    return move_axis(dequantise(packed, spread(scale), spread(scale + 1), DType::f32), 1, 2);
  };
  return lstm_with(node, weights(1, 8), weights(2, 10));
}

// Each 4-bit code picks a share of its block's largest size. The first of a pair is the high half
// of a byte.
Outputs matmul_bnb4_operator(const Node& node) {
  require_float(node.input(0));
  const std::vector<float> shares =
      node.attribute<int64_t>("quant_type") == 0
          ? std::vector<float>{0,         1 / 192.0F, 2 / 3.0F,  1,           1 / 3.0F,  0.5F,
                               1 / 6.0F,  0.25F,      -0.0F,     -1 / 192.0F, -2 / 3.0F, -1,
                               -1 / 3.0F, -0.5F,      -1 / 6.0F, -0.25F}
          : std::vector<float>{-1,           -0.6961928F,  -0.52507305F,  -0.39491749F,
                               -0.28444138F, -0.18477343F, -0.091050036F, 0,
                               0.0795803F,   0.1609302F,   0.2461123F,    0.33791524F,
                               0.44070983F,  0.562617F,    0.72295684F,   1};
  const Value& x = node.input(0);
  const Dims shape = {node.attribute<int64_t>("N"), node.attribute<int64_t>("K")};
  const int64_t count = checked_bytes(shape, 1);
  const Value pairs = cast(reshape(node.input(1), {ceil_div(count, 2), 1}), DType::i32);
  const Value codes = slice(
      reshape(concatenate(std::vector{pairs / 16, pairs - pairs / 16 * 16}, 1), {-1}), 0, 0, count);
  const Value sizes = spread_over(cast(node.input(2), DType::f32), {count}, 0,
                                  node.attribute<int64_t>("block_size"));
  const Value weights =
      cast(reshape(take(x.graph->literal(shares), codes, 0) * sizes, shape), x.dtype);
  return matmul(x, transpose(weights, {1, 0}));
}

Outputs matmul_nbits_operator(const Node& node) {
  const Value& x = node.input(0);
  const auto bits = static_cast<int>(node.integer("bits", 4));
  const int64_t k = node.attribute<int64_t>("K");
  const int64_t columns = node.attribute<int64_t>("N");
  const int64_t block = node.attribute<int64_t>("block_size");
  if (block < 16 || block > INT32_MAX || !std::has_single_bit(static_cast<uint64_t>(block)))
    fail("block_size is {}; it must be a power of two, and at least 16", block);
  if (x.rank() == 0 || x.shape().back() != k || k < 1 || columns < 1)
    fail("the input has shape {}; its last axis must be K, {}, and K and N must be positive",
         x.shape(), k);
  const int64_t blocks = ceil_div(k, block);
  const Value weights = reshape(node.input(1), {columns, blocks, block * bits / 8});
  const Value scales = reshape(node.input(2), {columns, blocks});
  std::optional<Value> zeros = node.optional_input(3);
  if (zeros)
    zeros = zeros->dtype == DType::u8
                ? slice(unpack(reshape(*zeros, {columns, ceil_div(blocks * bits, 8)}), bits), 1, 0,
                        blocks)
                : reshape(*zeros, scales.shape());
  Value y;
  if (node.given(4)) {
    // Each row of the weights names its block, so they cannot stay packed.
    const auto by_block = [&](const Value& values) {
      return cast(take(values, slice(node.input(4), 0, 0, k), 1), DType::f32);
    };
    const Value values =
        cast(slice(unpack(reshape(weights, {columns, -1}), bits), 1, 0, k), DType::f32);
    y = matmul(x, transpose(cast((zeros ? values - by_block(*zeros) : values - (1 << (bits - 1))) *
                                     by_block(scales),
                                 x.dtype),
                            {1, 0}));
  } else {
    constexpr int64_t kInt8Level = 4;
    y = quantised_matmul(x, weights, scales, zeros, bits, {},
                         node.integer("accuracy_level", 0) == kInt8Level);
  }
  return node.given(5) ? y + node.input(5) : y;
}

// The table stays packed along its last axis, unless that is the one gathered from.
Outputs gather_block_quantized_operator(const Node& node) {
  const Value& table = node.input(0);
  const bool is_narrow = node.packed_bits[0] > 0;
  const int bits = is_narrow ? node.packed_bits[0] : static_cast<int>(node.integer("bits", 4));
  const int along = checked_axis(node.integer("gather_axis", 0), table.rank());
  const int blocked = checked_axis(node.integer("quantize_axis", 1), table.rank());
  const int64_t block = node.integer("block_size", 128);
  if (block < 1) fail("block_size is {}; it must be positive", block);
  require_rank(node.input(2), table.rank(), "the scale");
  const Value positions = checked_positions(node.input(1), along, table.shape()[along]);
  Value values;
  if (!is_narrow) {
    values = unpack(gather(table, positions, along), bits);
  } else if (along + 1 < table.rank()) {
    values =
        slice(unpack(gather(pack(table, bits), positions, along), bits, table.dtype == DType::i8),
              -1, 0, table.shape().back());
  } else {
    values = gather(table, positions, along);
  }
  const auto spread = [&](const Value& parameter) {
    if (blocked == along) return gather(parameter, positions / block, along);
    return spread_over(gather(parameter, positions, along), values.shape(),
                       blocked < along ? blocked : blocked + positions.rank() - 1, block);
  };
  Value zeros = scalar(values, int64_t{is_narrow ? 0 : 1 << (bits - 1)});
  if (node.given(3))
    zeros =
        spread(is_narrow ? node.input(3)
                         : slice(unpack(node.input(3), bits), -1, 0, node.input(2).shape().back()));
  return dequantise(values, spread(node.input(2)), zeros, node.input(2).dtype);
}

constexpr auto kQuantisedOperators = std::to_array<Operator>({
    {"ConvInteger", conv_integer_operator, 4, "auto_pad dilations group kernel_shape pads strides"},
    {"DequantizeLinear", dequantize_operator, 3, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", dynamic_quantize_operator, 1, "", 3},
    {"MatMulInteger", matmul_integer_operator, 4},
    {"QLinearConv", qlinear_conv_operator, 9, "auto_pad dilations group kernel_shape pads strides"},
    {"QLinearMatMul", qlinear_matmul_operator, 8},
    {"QuantizeLinear", quantize_operator, 3, "axis block_size output_dtype precision saturate"},
});

constexpr auto kMicrosoftQuantised = std::to_array<Operator>({
    {"DequantizeLinear", dequantize_operator, 3, "axis"},
    {"DynamicQuantizeLSTM", dynamic_quantize_lstm_operator, 12,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget", 3},
    {"DynamicQuantizeMatMul", dynamic_quantize_matmul_operator, 5},
    {"GatherBlockQuantized", gather_block_quantized_operator, 4,
     "bits=2 bits=4 bits=8 block_size gather_axis quantize_axis"},
    {"MatMulBnb4", matmul_bnb4_operator, 3,
     "K N block_size quant_type=0 quant_type=1 training_mode=0 transB=1"},
    {"MatMulIntegerToFloat", matmul_integer_to_float_operator, 7},
    {"MatMulNBits", matmul_nbits_operator, 6,
     "K N accuracy_level bits=2 bits=4 bits=8 block_size weight_prepacked=0"},
    {"QuantizeLinear", quantize_operator, 3, "axis"},
});

}  // namespace

std::span<const Operator> quantised_operators() { return kQuantisedOperators; }
std::span<const Operator> fused_quantised_operators() { return kMicrosoftQuantised; }

}  // namespace tilewright::onnx
