// The standard's attention and rotary embedding.
#include <cmath>

#include "onnx/operators/registry.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

AttentionOptions scaling(const Node& node) {
  return {.scale = node.has("scale") ? std::optional(node.real("scale", 0)) : std::nullopt};
}

Outputs attention_operator(const Node& node) {
  const auto heads = [&](size_t index, std::string_view count) {
    const Value& x = node.input(index);
    return x.rank() == 4 ? x : split_heads(x, node.attribute<int64_t>(count));
  };
  const auto cached = [&](size_t index) {
    return node.given(index + 3)
               ? append(std::array{node.input(index + 3), heads(index, "kv_num_heads")}, 2)
               : heads(index, "kv_num_heads");
  };
  const Value queries = heads(0, "q_num_heads");
  const Value keys = cached(1);
  const Value values = cached(2);
  const Size length = queries.shape()[2];
  const Size total = keys.shape()[2];

  AttentionOptions options = scaling(node);
  options.softcap = node.real("softcap", 0);
  if (const auto mask = node.optional_input(3)) {
    const bool is_flag = mask->dtype == DType::boolean;
    Sizes after = Dims::filled(mask->rank(), 0);
    if (mask->rank() > 0) after.back() = total - mask->shape().back();
    const Value wide = is_flag || is_float(mask->dtype) ? *mask : cast(*mask, DType::f32);
    (is_flag ? options.allowed : options.bias) =
        pad(wide, Dims::filled(mask->rank(), 0), after, Edge::constant,
            scalar(wide, is_flag ? 0.0 : -INFINITY));
  }
  Value positions = cast(coordinates(node.graph, queries.shape(), 2), DType::i64);
  if (node.given(6))
    options.ends =
        reshape(clip(cast(node.input(6), DType::i64), 0, total), {queries.shape()[0], 1, 1, 1});
  if (node.given(4)) {
    positions = positions + node.input(4).shape()[2];
  } else if (options.ends) {
    positions = positions + (*options.ends - length);
  }
  if (const int64_t ahead = node.flag("is_causal") ? 0 : node.integer("right_window_size", -1);
      ahead >= 0) {
    const Value ends = positions + (std::min<int64_t>(ahead, INT32_MAX / 2) + 1);
    options.ends = options.ends ? minimum(*options.ends, ends) : ends;
  }
  if (const int64_t behind = node.integer("left_window_size", -1); behind >= 0) {
    const Value near = positions - cast(arange(node.graph, total), DType::i64) <= behind;
    options.allowed = options.allowed ? *options.allowed & near : near;
  }

  const Value y = attention(queries, keys, values, options);
  Values outputs = {node.input(0).rank() == 4 ? y : join_heads(y), keys, values};
  if (node.wants(3))
    outputs.push_back(
        cast(attention_scores(queries, keys, options)[node.integer("qk_matmul_output_mode", 0)],
             queries.dtype));
  return outputs;
}

Outputs rotary_embedding_operator(const Node& node) {
  const Value& given = node.input(0);
  const Value x = given.rank() == 4 ? given : split_heads(given, node.integer("num_heads", 0));
  const int64_t span = node.integer("rotary_embedding_dim", 0) > 0
                           ? node.integer("rotary_embedding_dim", 0)
                           : int64_t{x.shape()[3]};
  const auto table = [&](size_t index) {
    return slice(node.given(3) ? take(node.input(index), node.input(3), 0) : node.input(index), -1,
                 0, span / 2);
  };
  const Value y = rotate(x, table(1), table(2), node.flag("interleaved"));
  return given.rank() == 4 ? y : join_heads(y);
}

// Its subgraphs and a softmax come between the two steps.
Outputs flex_attention_operator(const Node& node) {
  if (node.flag("step"))
    return cast(weigh_values(widened(node.input(0)), node.input(1)), node.input(1).dtype);
  const Value scores = attention_scores(node.input(0), node.input(1), scaling(node))[0];
  return round_to(scores, node.type("softmax_precision", scores.dtype));
}

constexpr auto kAttentionOperators = std::to_array<Operator>({
    {"Attention", attention_operator, 7,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode=0 "
     "qk_matmul_output_mode=1 qk_matmul_output_mode=2 qk_matmul_output_mode=3 right_window_size "
     "scale softcap softmax_precision",
     4},
    {"RotaryEmbedding", rotary_embedding_operator, 4, "interleaved num_heads rotary_embedding_dim"},
});

constexpr auto kOtherOperators = std::to_array<Operator>({
    {"FlexAttention", flex_attention_operator, 3, "prob_mod scale score_mod softmax_precision", 1,
     Operator::Kind::control},
});

}  // namespace

std::span<const Operator> attention_operators() { return kAttentionOperators; }
std::span<const Operator> preview_operators() { return kOtherOperators; }

}  // namespace tilewright::onnx
