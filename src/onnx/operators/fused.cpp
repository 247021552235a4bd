// The layers that com.microsoft fuses. Here they are spelled out, and the passes fuse them again.
#include "onnx/operators/registry.h"
#include "onnx/operators/shared.h"
#include "ops/functions.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

Value plus_optional(const Value& x, const Node& node, size_t index) {
  return node.given(index) ? x + node.input(index) : x;
}

template <bool kCentres>
Outputs skip_layer_normalization_operator(const Node& node) {
  const Value sum = plus_optional(node.input(0) + node.input(1), node, kCentres ? 4 : 3);
  const LayerNorm norm{node.input(2), kCentres ? node.optional_input(3) : std::nullopt, -1,
                       node.real("epsilon", 1e-12F), kCentres};
  const auto statistics = node.wants(1) || node.wants(2) ? norm_statistics(sum, norm, DType::f32)
                                                         : std::array{sum, sum};
  return std::vector{layer_norm(sum, norm), statistics[0], statistics[1], sum};
}

Outputs embed_layer_normalization_operator(const Node& node) {
  return embed(
      node, [&](size_t table, const Value& ids) { return take(node.input(table), ids, 0); },
      [&](size_t index) { return node.input(index); }, node.optional_input(8));
}

Outputs group_norm_operator(const Node& node) {
  const bool is_channels_last = node.flag("channels_last", true);
  require_rank(node.input(0), 4);
  Value sum = node.input(0);
  if (node.given(3))
    sum = sum + (node.input(3).rank() == 2
                     ? unsqueeze(node.input(3), is_channels_last ? Dims{1, 2} : Dims{2, 3})
                     : node.input(3));
  if (node.given(4))
    sum = sum + (is_channels_last ? node.input(4) : per_channel(node.input(4), sum, "the bias"));
  Value y =
      group_norm(is_channels_last ? move_axis(sum, 3, 1) : sum, node.attribute<int64_t>("groups"),
                 {node.input(1), node.input(2), 0, node.real("epsilon", 1e-5F)});
  if (node.flag("activation")) y = swish(y);
  return std::vector{is_channels_last ? move_axis(y, 1, 3) : y, sum};
}

Outputs fused_conv_operator(const Node& node) {
  const Value y = plus_optional(convolve(node), node, 3);
  if (!node.has("activation")) return y;
  auto alphas = node.attribute("activation_params", std::vector<float>());
  std::vector<float> betas(alphas.begin() + !alphas.empty(), alphas.end());
  return in_floats(y, activation_named(node.attribute<std::string>("activation"), alphas, betas));
}

Outputs fused_gemm_operator(const Node& node) {
  const auto listed = [&](std::string_view name) {
    return std::vector<float>(node.has(name), node.attribute(name, 0.0F));
  };
  auto alphas = listed("activation_alpha");
  auto betas = listed("activation_beta");
  const auto activation =
      activation_named(node.attribute<std::string>("activation"), alphas, betas);
  return cast(activation(widened(gemm(node))), node.input(0).dtype);
}

Outputs fused_matmul_operator(const Node& node) {
  const auto factor = [&](size_t index, std::string_view batch_flag, std::string_view flag) {
    const Value x = node.flag(batch_flag) ? move_axis(node.input(index), 0, -2) : node.input(index);
    return node.flag(flag) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  return scaled_sum(
      node, matmul(factor(0, "transBatchA", "transA"), factor(1, "transBatchB", "transB")), {});
}

template <bool kTanhForm>
Outputs gelu_operator(const Node& node) {
  const Value& x = node.input(0);
  if (!node.given(1)) return gelu(x, kTanhForm);
  return cast(gelu(wide_sum(node.all_inputs()), kTanhForm), x.dtype);
}

Outputs quick_gelu_operator(const Node& node) {
  return swish(node.input(0), node.real("alpha", 1.702F));
}
Outputs bias_add_operator(const Node& node) {
  return cast(wide_sum(std::array{node.input(0), node.input(1), node.input(2)}),
              node.input(0).dtype);
}

Outputs bias_split_gelu_operator(const Node& node) {
  require_rank(node.input(0), 3);
  const int64_t half = node.input(0).shape()[2] / 2;
  const auto side = [&](int64_t start) {
    return wide_sum(std::array{slice(node.input(0), 2, start, start + half),
                               slice(node.input(1), 0, start, start + half)});
  };
  return cast(side(0) * gelu(side(half)), node.input(0).dtype);
}

Outputs bias_softmax_operator(const Node& node) {
  const Value& x = node.input(0);
  const Value& bias = node.input(1);
  const Size length = x.shape().select(axes_from(node.integer("axis", 1), x.rank())).product();
  if (x.count() == 0) return x;
  const Size rows = bias.count() / length;
  const bool is_inner = node.flag("is_inner_broadcast");
  const Value sum = reshape(x, is_inner ? Sizes{rows, -1, length} : Sizes{-1, rows, length}) +
                    reshape(bias, is_inner ? Sizes{rows, 1, length} : Sizes{rows, length});
  return reshape(softmax(sum, {2}), x.shape());
}

constexpr auto kFusedOperators = std::to_array<Operator>({
    {"BiasAdd", bias_add_operator, 3},
    {"BiasGelu", gelu_operator<false>, 2},
    {"BiasSoftmax", bias_softmax_operator, 2, "axis is_inner_broadcast"},
    {"BiasSplitGelu", bias_split_gelu_operator, 2},
    {"EmbedLayerNormalization", embed_layer_normalization_operator, 9, "epsilon mask_index_type",
     3},
    {"FastGelu", gelu_operator<true>, 2},
    {"FusedConv", fused_conv_operator, 4,
     "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"FusedGemm", fused_gemm_operator, 3,
     "activation activation_alpha activation_beta alpha beta transA transB"},
    {"FusedMatMul", fused_matmul_operator, 2, "alpha transA transB transBatchA transBatchB"},
    {"Gelu", gelu_operator<false>, 1},
    {"GroupNorm", group_norm_operator, 3, "activation channels_last epsilon groups"},
    {"QuickGelu", quick_gelu_operator, 1, "alpha"},
    {"SkipGroupNorm", group_norm_operator, 5, "activation channels_last epsilon groups", 2},
    {"SkipLayerNormalization", skip_layer_normalization_operator<true>, 5, "epsilon", 4},
    {"SkipSimplifiedLayerNormalization", skip_layer_normalization_operator<false>, 4, "epsilon", 4},
});

}  // namespace

Outputs embed(const Node& node, const std::function<Value(size_t, const Value&)>& rows,
              const std::function<Value(size_t)>& parameter,
              const std::optional<Value>& positions) {
  const Value& ids = node.input(0);
  require_rank(ids, 2, "input_ids");
  Value sum = rows(2, ids) + rows(3, positions.value_or(arange(node.graph, ids.shape()[1])));
  if (node.given(1)) sum = sum + rows(4, node.input(1));
  const Value lengths = node.given(7)
                            ? reduce(Op::add, cast(equal(node.input(7), 1), DType::i32), {1}, false)
                            : broadcast_to(node.graph.scalar(0.0, DType::i32), {ids.shape()[0]});
  return std::vector{
      layer_norm(sum, {parameter(5), parameter(6), -1, node.real("epsilon", 1e-12F)}), lengths,
      sum};
}

std::span<const Operator> fused_operators() { return kFusedOperators; }

}  // namespace tilewright::onnx
