// Mixtures of experts. A router picks a few experts for each token, and only those are run.
#include <bit>

#include "core/arithmetic.h"
#include "onnx/operators/shared.h"
#include "ops/experts.h"
#include "ops/functions.h"
#include "ops/indexing.h"
#include "ops/order.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

ExpertWeights float_experts(const Node& node, const Value& weights, int64_t experts, int64_t k,
                            size_t bias) {
  require_same_type(node.input(0), weights);
  require_rank(weights, 3, "a weight");
  require_shape(weights, {experts, weights.shape()[1], k}, "a weight");
  return {weights, node.optional_input(bias)};
}

Outputs grouped_matmul_operator(const Node& node) {
  const Value& x = node.input(0);
  require_float(x);
  require_rank(x, 2);
  require_rank(node.input(1), 3, "the weight");
  const Value& choices = node.input(2);
  require_rank(choices, 2, "group_indices");
  require_shape(choices, {x.shape()[0], choices.shape()[1]}, "group_indices");
  const Value weights = node.flag("transB") ? node.input(1) : move_axis(node.input(1), 1, 2);
  const int64_t groups = weights.shape()[0];
  const ExpertWeights experts = float_experts(node, weights, groups, x.shape()[1], 3);
  require_in_range(choices, 0, groups, 0);
  if (choices.count() == 0) return filled(x, 0.0, choices.shape() + Dims{weights.shape()[1]});
  const Routing routing(clip(cast(choices, DType::i32), 0, groups - 1), groups);
  return routing.collect(routing.multiply(routing.spread(x), experts));
}

// The layers are numbered from 0: the first, the second, and any third beside the first.
struct MoeLayers {
  static constexpr bool kAlwaysNormalises = false;
  static bool has_third(const Node& node) { return node.given(6); }
  static ExpertWeights weights(const Node& node, size_t layer, int64_t experts, int64_t k) {
    return float_experts(node, node.input(2 + 2 * layer), experts, k, 3 + 2 * layer);
  }
};

struct QmoeLayers {
  // As in ONNX Runtime, whatever normalize_routing_weights says.
  static constexpr bool kAlwaysNormalises = true;
  static bool has_third(const Node& node) { return node.given(8); }
  static ExpertWeights weights(const Node& node, size_t layer, int64_t experts, int64_t k) {
    const auto bits = static_cast<int>(node.integer(text("fc{}_expert_weight_bits", layer + 1),
                                                    node.integer("expert_weight_bits", 4)));
    const Value& values = node.input(2 + 3 * layer);
    require_rank(values, 3, "a weight");
    const int64_t columns = values.shape()[1];
    if (values.dtype != DType::u8) fail("a weight is {}; it must be uint8", values.dtype);
    require_shape(values, {experts, columns, ceil_div(k * bits, 8)}, "a weight");
    const Value& scales = node.input(3 + 3 * layer);
    require_float(scales, "a scale");
    const int64_t blocks = scales.rank() == 3 ? scales.shape()[2] : Size(1);
    const Dims by_block = {experts, columns, blocks};
    require_shape(scales, by_block.slice(0, std::clamp(scales.rank(), 2, 3)), "a scale");
    if (blocks != 1 && (blocks == 0 || k % blocks != 0 || k / blocks < 16 ||
                        !std::has_single_bit(static_cast<uint64_t>(k / blocks))))
      fail(
          "a row of {} weights has {} scales; each must cover a power of two of them, and at least "
          "16",
          k, blocks);
    ExpertWeights weights{
        values, node.optional_input(4 + 3 * layer), reshape(scales, by_block), {}, bits};
    if (const auto zeros = node.optional_input(11 + layer)) {
      const Value unpacked =
          slice(unpack(*zeros, bits), -1, 0, zeros->rank() == 3 ? blocks : columns);
      weights.zeros = reshape(unpacked, by_block);
    }
    return weights;
  }
};

// Of the first layer's result, and the third's.
Value activate_experts(const Node& node, const Value& first, std::optional<Value> linear) {
  enum : uint8_t { kRelu, kRelu2, kGelu, kSilu, kIdentity, kSwiglu, kGeglu };
  const size_t kind = node.choice("activation_type",
                                  {"relu", "relu2", "gelu", "silu", "identity", "swiglu", "geglu"});
  Value gate = widened(first);
  if (linear) {
    linear = widened(*linear);
  } else if (kind >= kSwiglu) {
    const int64_t half = gate.shape()[1] / 2;
    const int64_t fusion = node.integer("swiglu_fusion", 0);
    if (fusion == 0 || gate.shape()[1] % 2 != 0)
      fail(
          "a gated activation needs a third weight, or swiglu_fusion and an even number of "
          "columns; there are {}",
          gate.shape()[1]);
    const auto side = [&](int64_t i) {
      return widened(fusion == 1 ? slice(first, 1, i, INT64_MAX, 2)
                                 : slice(first, 1, i * half, (i + 1) * half));
    };
    gate = side(0);
    linear = side(1);
  }
  if (kind == kSwiglu) {
    if (node.has("swiglu_limit")) {
      const double limit = node.real("swiglu_limit", 0);
      gate = minimum(gate, limit);
      linear = clip(*linear, -limit, limit);
    }
    gate = swish(gate, node.real("activation_alpha", 1));
    linear = *linear + node.real("activation_beta", 0);
  }
  if (kind <= kRelu2) gate = maximum(gate, 0);
  if (kind == kRelu2) gate = gate * gate;
  if (kind == kGelu || kind == kGeglu) gate = gelu(gate, true);
  if (kind == kSilu) gate = swish(gate);
  return cast(linear ? gate * *linear : gate, first.dtype);
}

// How much each chosen expert counts.
Value shares_of(const Node& node, const Value& logits, const Value& choices,
                bool always_normalises) {
  const bool normalises = node.flag("normalize_routing_weights");
  if (node.given(14)) {
    require_shape(node.input(14), logits.shape(), "router_weights");
    const Value shares = cast(gather_along(node.input(14), choices, 1), compute_type(logits.dtype));
    const Value total = reduce(Op::add, shares, {1}, true);
    return normalises ? where(equal(total, 0), 0, shares / total) : shares;
  }
  if (normalises || always_normalises)
    return softmax(widened(gather_along(logits, choices, 1)), {1});
  return gather_along(softmax(widened(logits), {1}), choices, 1);
}

template <class Layers>
Outputs mixture_operator(const Node& node) {
  const Value& given = node.input(0);
  const Value& logits = node.input(1);
  require_float(given);
  require_rank(given, std::clamp(given.rank(), 2, 3));
  require_same_type(given, logits);
  require_rank(logits, 2, "router_probs");
  const int64_t width = given.shape().back();
  const int64_t experts = logits.shape()[1];
  const Value x = reshape(given, {given.shape().slice(0, given.rank() - 1).product(), width});
  require_shape(logits, {x.shape()[0], experts}, "router_probs");
  const int64_t k = node.integer("k", 1);
  if (k < 1 || k > experts)
    fail("k is {}; it must be from 1 to {}, the number of experts", k, experts);
  if (x.count() == 0) return given;

  // Of equal logits the later wins, as in ONNX Runtime.
  const Value choices = (experts - 1) - arg_top(flip(logits, 1), k, 1, true);
  const Routing routing(choices, experts);
  const Value rows = routing.spread(x);
  const auto layer = [&](size_t number, const Value& input) {
    return routing.multiply(input, Layers::weights(node, number, experts, input.shape()[1]));
  };
  const Value first = layer(0, rows);
  const Value inner = activate_experts(
      node, first, Layers::has_third(node) ? std::optional(layer(2, rows)) : std::nullopt);
  const Value results = routing.collect(layer(1, inner));
  require_shape(results, choices.shape() + Dims{width}, "the experts' result");
  const Value shares = shares_of(node, logits, choices, Layers::kAlwaysNormalises);
  return reshape(
      cast(reduce(Op::add, widened(results) * unsqueeze(shares, {2}), {1}, false), x.dtype),
      given.shape());
}

constexpr auto kExpertOperators = std::to_array<Operator>({
    {"GroupedMatMul", grouped_matmul_operator, 4, "transB"},
});

constexpr auto kFusedExpertOperators = std::to_array<Operator>({
    {"MoE", mixture_operator<MoeLayers>, 8,
     "activation_alpha activation_beta activation_type k normalize_routing_weights swiglu_fusion=0 "
     "swiglu_fusion=1 swiglu_fusion=2 swiglu_limit swiglu_limit_after_activation=0 "
     "use_sparse_mixer=0"},
    {"QMoE", mixture_operator<QmoeLayers>, 15,
     "accuracy_level activation_alpha activation_beta activation_type block_size "
     "expert_weight_bits=2 expert_weight_bits=4 expert_weight_bits=8 "
     "fc1_expert_weight_bits=2 fc1_expert_weight_bits=4 fc1_expert_weight_bits=8 "
     "fc2_expert_weight_bits=2 fc2_expert_weight_bits=4 fc2_expert_weight_bits=8 "
     "fc3_expert_weight_bits=2 fc3_expert_weight_bits=4 fc3_expert_weight_bits=8 "
     "k normalize_routing_weights quant_type=int swiglu_fusion=0 swiglu_fusion=1 swiglu_fusion=2 "
     "swiglu_limit swiglu_limit_after_activation=0 use_sparse_mixer=0 weights_prepacked=-1 "
     "weights_prepacked=0"},
});

}  // namespace

std::span<const Operator> expert_operators() { return kExpertOperators; }
std::span<const Operator> fused_expert_operators() { return kFusedExpertOperators; }

}  // namespace tilewright::onnx
