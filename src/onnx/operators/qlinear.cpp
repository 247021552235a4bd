// The layers of com.microsoft whose tensors are 8-bit integers, each followed by its scale and its
// zero point. Products are exact in i32. The rest is worked out in f32, in one fused kernel.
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

Value reals_of(const Node& node, const Value& x, size_t scale, size_t zero) {
  require_bytes(x, "a quantised input");
  return dequantise(x, reshape(node.input(scale), {}),
                    node.given(zero) ? reshape(node.input(zero), {}) : scalar(x, 0.0), DType::f32);
}
Value reals_of(const Node& node, size_t index) {
  return reals_of(node, node.input(index), index + 1, index + 2);
}

// In this domain an output has the type of its input.
void require_zero_like(const Node& node, size_t zero, const Value& input) {
  if (node.given(zero) && node.input(zero).dtype != input.dtype)
    fail("the output's zero point is {}; it must be {}, as the input is", node.input(zero).dtype,
         input.dtype);
}
Value quantised_like(const Node& node, const Value& reals, size_t scale, const Value& input) {
  require_zero_like(node, scale + 1, input);
  return requantised(node, reals, scale, input.dtype);
}

template <Op kOp>
Outputs qlinear_binary_operator(const Node& node) {
  require_same_type(node.input(0), node.input(3));
  return quantised_like(node, binary(kOp, reals_of(node, 0), reals_of(node, 3)), 6, node.input(0));
}

// `kFunction` sees an image as [batch, channels, spatial...].
template <Value (*kFunction)(const Node&, const Value&)>
Outputs qlinear_unary_operator(const Node& node) {
  const Value x = reals_of(node, 0);
  const Value y = node.flag("channels_last")
                      ? move_axis(kFunction(node, move_axis(x, -1, 1)), 1, -1)
                      : kFunction(node, x);
  return quantised_like(node, y, 3, node.input(0));
}

Value real_sigmoid(const Node& /*node*/, const Value& x) { return sigmoid(x); }
Value real_leaky_relu(const Node& node, const Value& x) {
  return where(x < 0, x * node.real("alpha", 0.01F), x);
}
Value real_softmax(const Node& node, const Value& x) {
  constexpr int64_t kSingleAxisOpset = 13;
  const int64_t axis = node.integer("axis", -1);
  return softmax(x, node.attribute<int64_t>("opset") < kSingleAxisOpset ? axes_from(axis, x.rank())
                                                                        : Dims{axis});
}
Value real_global_mean(const Node& /*node*/, const Value& x) {
  return mean(x, axes_from(2, x.rank()), true);
}
Value real_average_pool(const Node& node, const Value& x) {
  return pool(node.flag("count_include_pad") ? Pool::Kind::mean_with_padding : Pool::Kind::mean, x,
              window_of(node, x, node.attribute<std::vector<int64_t>>("kernel_shape")),
              node.flag("ceil_mode"));
}

Outputs qlinear_concat_operator(const Node& node) {
  Values parts;
  for (size_t i = 2; i < node.inputs.size(); i += 3)
    parts.push_back(quantised_like(node, reals_of(node, i), 0, node.input(i)));
  return concatenate(parts, node.attribute<int64_t>("axis"));
}

Outputs qlinear_where_operator(const Node& node) {
  return quantised_like(node, where(node.input(0), reals_of(node, 1), reals_of(node, 4)), 7,
                        node.input(1));
}

Outputs channels_last_conv_operator(const Node& node) {
  require_zero_like(node, 7, node.input(0));
  if (!node.flag("channels_last")) return qlinear_conv(node, node.input(0));
  return move_axis(qlinear_conv(node, move_axis(node.input(0), -1, 1)), 1, -1);
}

Outputs qgemm_operator(const Node& node) {
  const auto factor = [&](size_t index, std::string_view flag) {
    const Value& x = node.input(index);
    require_rank(x, 2, "a factor");
    return Quantised{node.flag(flag) ? transpose(x, {1, 0}) : x, node.optional_input(index + 2)};
  };
  Value sums = integer_product(factor(0, "transA"), factor(3, "transB"));
  if (node.given(6)) sums = sums + broadcast_to(node.input(6), sums.shape());
  const Value y = scaled(sums, reshape(node.input(1), {}) * node.real("alpha", 1),
                         spread_over(node.input(4), sums.shape(), 1, 0));
  return node.given(7) ? quantised_like(node, y, 7, node.input(0)) : y;
}

Outputs quantised_embedding_operator(const Node& node) {
  // The scales and the zero points of the five tables follow in two runs.
  const auto reals = [&](size_t index, const Value& x) {
    return reals_of(node, x, index + 6, index + 11);
  };
  return embed(
      node,
      [&](size_t table, const Value& ids) { return reals(table, take(node.input(table), ids, 0)); },
      [&](size_t index) { return reals(index, node.input(index)); }, {});
}

constexpr auto kQLinearOperators = std::to_array<Operator>({
    {"QEmbedLayerNormalization", quantised_embedding_operator, 18, "epsilon", 2},
    {"QGemm", qgemm_operator, 9, "alpha transA transB"},
    {"QLinearAdd", qlinear_binary_operator<Op::add>, 8},
    {"QLinearAveragePool", qlinear_unary_operator<real_average_pool>, 5,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"QLinearConcat", qlinear_concat_operator, Operator::kAny, "axis"},
    {"QLinearConv", channels_last_conv_operator, 9,
     "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"QLinearGlobalAveragePool", qlinear_unary_operator<real_global_mean>, 5, "channels_last"},
    {"QLinearLeakyRelu", qlinear_unary_operator<real_leaky_relu>, 5, "alpha"},
    {"QLinearMul", qlinear_binary_operator<Op::multiply>, 8},
    {"QLinearSigmoid", qlinear_unary_operator<real_sigmoid>, 5},
    {"QLinearSoftmax", qlinear_unary_operator<real_softmax>, 5, "axis opset"},
    {"QLinearWhere", qlinear_where_operator, 9},
});

}  // namespace

std::span<const Operator> qlinear_operators() { return kQLinearOperators; }

}  // namespace tilewright::onnx
