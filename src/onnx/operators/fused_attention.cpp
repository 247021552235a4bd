// The attention operators of com.microsoft.
#include <limits>

#include "onnx/operators/integers.h"
#include "onnx/operators/shared.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

// A padding mask lists each sample's end, or the ends and then the starts, or has a flag for each
// key or each score. The ends may also be followed by running totals, which add nothing.
Value unpadded(const Value& mask, Size batch, Size keys) {
  if (mask.rank() == 2 || mask.rank() == 3)
    return unsqueeze(mask > 0, mask.rank() == 2 ? Dims{1, 2} : Dims{1});
  if (mask.shape() == Sizes{3 * batch + 2}) return unpadded(slice(mask, 0, 0, batch), batch, keys);
  if (mask.rank() != 1 || (mask.count() != batch && mask.count() != 2 * batch))
    fail("the mask has shape {}; it must have 2 or 3 axes, or one or two entries for each sample",
         mask.shape());
  const Value places = cast(arange(*mask.graph, keys), mask.dtype);
  const auto edge = [&](int64_t part) {
    return reshape(slice(mask, 0, part * batch, (part + 1) * batch), {batch, 1, 1, 1});
  };
  return mask.count() == batch ? places < edge(0) : (places < edge(0)) & (places >= edge(1));
}

// `keys` holds the `past` positions too.
AttentionOptions masking(const Node& node, const Value& queries, const Value& keys, Size past,
                         const std::optional<Value>& mask, const std::optional<Value>& bias) {
  require_rank(keys, 4, "the key");
  const Size total = keys.shape()[2];
  AttentionOptions options{.scale = scale_of(node), .bias = bias};
  if (mask) {
    const Value penalty =
        where(unpadded(*mask, queries.shape()[0], total), 0,
              node.graph.scalar(node.real("mask_filter_value", -10000), DType::f32));
    options.bias = bias ? penalty + cast(*bias, DType::f32) : penalty;
  }
  // The first query stands at the first new key, and the last sees every key.
  if (node.flag("unidirectional")) {
    const Value places = coordinates(node.graph, queries.shape(), 2);
    options.ends =
        where(places < queries.shape()[2] - 1, minimum(places + (past + 1), total), total);
  }
  return options;
}

// The past and the new positions of the keys or the values.
struct Cached {
  Value present, seen;
};

// With past_sequence_length, a cache has room to spare, and keeps its shape. A step of a beam
// search then takes each past position from the beam that cache_indirection names.
Cached cached(const Node& node, const Value& cache, const Value& x, Size past) {
  if (!node.given(8)) {
    const Value both = append(std::array{cache, x}, 2);
    return {both, both};
  }
  const Size batch = x.shape()[0];
  const Size total = past + x.shape()[2];
  require_shape(cache, {batch, x.shape()[1], cache.shape()[2], x.shape()[3]}, "the cache");
  if (past < 0 || past > cache.shape()[2] - x.shape()[2])
    fail("past_sequence_length is {}; it and the {} new positions must fit in the cache, of {}",
         past, x.shape()[2], cache.shape()[2]);
  const Value present =
      concatenate(std::array{slice(cache, 2, 0, past), x, slice(cache, 2, total, INT64_MAX)}, 2);
  if (!node.given(9) || x.shape()[2] != 1) return {present, slice(present, 2, 0, total)};
  require_rank(node.input(9), 3, "cache_indirection");
  const int64_t beams = node.input(9).shape()[1];
  const Value choices = slice(node.input(9), 2, 0, past);
  require_in_range(choices, 1, beams, 0);
  const Value sources =
      reshape(cast(choices, DType::i32) + coordinates(node.graph, choices.shape(), 0) * beams,
              {batch, 1, past, 1});
  const Value earlier =
      past == 0 ? slice(cache, 2, 0, 0) : gather_along(slice(cache, 2, 0, past), sources, 0);
  return {present, concatenate(std::array{earlier, x}, 2)};
}

Outputs multi_head_attention_operator(const Node& node) {
  const int64_t heads = node.attribute<int64_t>("num_heads");
  if (node.given(6)) require_rank(node.input(6), 4, "past_key");
  Size past = node.given(6) ? node.input(6).shape()[2] : Size(0);
  if (node.given(6) && node.given(8)) past = node.single_size(8);
  std::vector<Cached> parts;
  for (int64_t i = 0, used = 0; i < 3; ++i) {
    // All three may be packed in the first input, or the keys and the values in the second.
    const int64_t holder =
        node.input(0).rank() == 5 ? 0 : (i > 0 && node.input(1).rank() == 5 ? 1 : i);
    Value x = node.input(holder);
    if (x.rank() == 5) x = join_heads(transpose(pick(x, 3, i - holder), {0, 2, 1, 3}));
    if (x.rank() == 3 && node.given(3)) {
      x = x + slice(node.input(3), 0, used, used + x.shape()[2]);
      used += x.shape()[2];
    }
    if (x.rank() != 4 || i == 0) x = split_heads(x, heads);
    if (i > 0 && node.given(5 + i)) require_rank(node.input(5 + i), 4, "the cache");
    parts.push_back(i > 0 && node.given(5 + i) ? cached(node, node.input(5 + i), x, past)
                                               : Cached{x, x});
  }
  const Value& queries = parts[0].seen;
  const AttentionOptions options =
      masking(node, queries, parts[1].seen, past, node.optional_input(4), node.optional_input(5));
  Values outputs = {join_heads(attention(queries, parts[1].seen, parts[2].seen, options)),
                    parts[1].present, parts[2].present};
  if (node.wants(3))
    outputs.push_back(cast(maximum(attention_scores(queries, parts[1].seen, options)[2],
                                   std::numeric_limits<float>::lowest()),
                           queries.dtype));
  return outputs;
}

struct PackedAttention {
  Value projections;  // The queries, the keys and the values, side by side.
  std::optional<Value> mask, past, bias;
};

Outputs attend_packed(const Node& node, const PackedAttention& inputs) {
  const Value& all = inputs.projections;
  require_rank(all, 3);
  const Dims sizes = node.dims("qkv_hidden_sizes", Dims::filled(3, all.shape()[2] / 3));
  if (sizes.size() != 3 || checked_bytes(sizes, 1) == 0 ||
      sizes[0] + sizes[1] + sizes[2] != all.shape()[2])
    fail("qkv_hidden_sizes {} must be three sizes that add up to {}", sizes, all.shape()[2]);
  Values parts;
  for (int64_t i = 0, start = 0; i < 3; start += sizes[i++]) {
    parts.push_back(
        split_heads(slice(all, 2, start, start + sizes[i]), node.attribute<int64_t>("num_heads")));
  }
  std::optional<Value> present;
  if (inputs.past || node.wants(1)) present = stack(std::span(parts).subspan(1), 0);
  if (inputs.past) {
    present = append(std::array{*inputs.past, *present}, 3);
    for (const int i : {0, 1}) parts[1 + i] = pick(*present, 0, i);
  }
  const Size past = parts[1].shape()[2] - parts[0].shape()[2];
  const Value y =
      join_heads(attention(parts[0], parts[1], parts[2],
                           masking(node, parts[0], parts[1], past, inputs.mask, inputs.bias)));
  return present ? Outputs(std::vector{y, *present}) : y;
}

Outputs packed_attention_operator(const Node& node) {
  const Value all = matmul(node.input(0), node.input(1));
  return attend_packed(node, {.projections = node.given(2) ? all + node.input(2) : all,
                              .mask = node.optional_input(3),
                              .past = node.optional_input(4),
                              .bias = node.optional_input(5)});
}

Outputs quantised_attention_operator(const Node& node) {
  const Value sums = integer_product({node.input(0), node.optional_input(6)},
                                     {node.input(1), node.optional_input(7)});
  const Value& bias = node.input(2);
  require_float(bias, "the bias");
  return attend_packed(
      node, {.projections = cast(scaled(sums, node.input(3), node.input(4)), bias.dtype) + bias,
             .mask = node.optional_input(5),
             .past = node.optional_input(8),
             .bias = {}});
}

// `table` gives the cosines or the sines from input 2 or 3, for the heads and this many pairs.
template <class Table>
Value rotated(const Node& node, const Table& table) {
  const Value& given = node.input(0);
  require_rank(node.input(2), 2, "cos_cache");
  const int64_t span = node.integer("rotary_embedding_dim", 0) > 0
                           ? node.integer("rotary_embedding_dim", 0)
                           : 2 * int64_t{node.input(2).shape()[1]};
  const int64_t heads = node.integer("num_heads", 0);
  const Value x =
      given.rank() == 4
          ? given
          : split_heads(given, heads > 0 || given.rank() != 3
                                   ? heads
                                   : int64_t{given.shape()[2]} / std::max<int64_t>(span, 1));
  const Value y = rotate(x, table(2, x, span / 2), table(3, x, span / 2), node.flag("interleaved"));
  return given.rank() == 4 ? y : join_heads(y);
}

Outputs fused_rotary_operator(const Node& node) {
  return rotated(node, [&](size_t index, const Value& x, int64_t pairs) {
    Value positions = cast(node.input(1), DType::i64);
    // A single position is that of the first.
    if (positions.rank() < 2)
      positions = reshape(positions, {1, 1}) + cast(arange(node.graph, x.shape()[2]), DType::i64);
    return slice(take(node.input(index), positions, 0), -1, 0, pairs);
  });
}

// A token has three positions, in time, height and width, and each pair of features takes one.
Outputs multimodal_rotary_operator(const Node& node) {
  constexpr int64_t kStreams = 3;
  const Dims sections = node.attribute<std::vector<int64_t>>("mrope_section");
  checked_bytes(sections, 1);
  return rotated(node, [&](size_t index, const Value& x, int64_t pairs) {
    if (sections.size() != kStreams || sections[0] + sections[1] + sections[2] != pairs)
      fail("mrope_section {} must be three sizes that add up to {}", sections, pairs);
    require_shape(node.input(1), {kStreams, x.shape()[0], x.shape()[2]}, "position_ids");
    const Value pair = arange(node.graph, pairs);
    Value streams =
        cast(pair >= sections[0], DType::i32) + cast(pair >= sections[0] + sections[1], DType::i32);
    if (node.flag("mrope_layout")) {
      const Value turn = pair - pair / kStreams * kStreams;
      streams = where(
          pair / kStreams < where(equal(turn, 1), sections[1], scalar(pair, sections[2])), turn, 0);
    }
    const Value rows = slice(take(node.input(index), node.input(1), 0), -1, 0, pairs);
    return where(equal(streams, 0), pick(rows, 0, 0),
                 where(equal(streams, 1), pick(rows, 0, 1), pick(rows, 0, 2)));
  });
}

constexpr auto kFusedAttentionOperators = std::to_array<Operator>({
    {"Attention", packed_attention_operator, 6,
     "do_rotary=0 mask_filter_value num_heads past_present_share_buffer=0 qkv_hidden_sizes "
     "rotary_embedding_dim scale unidirectional",
     2},
    {"MRotaryEmbedding", multimodal_rotary_operator, 4,
     "interleaved is_packed_batching=0 mrope_layout=0 mrope_layout=1 mrope_section num_heads "
     "rotary_embedding_dim scale=1"},
    {"MultiHeadAttention", multi_head_attention_operator, 10,
     "mask_filter_value num_heads scale unidirectional", 4},
    {"QAttention", quantised_attention_operator, 9,
     "do_rotary=0 mask_filter_value num_heads past_present_share_buffer=0 scale unidirectional", 2},
    {"RotaryEmbedding", fused_rotary_operator, 4,
     "interleaved is_packed_batching=0 num_heads rotary_embedding_dim scale=1"},
});

}  // namespace

std::span<const Operator> fused_attention_operators() { return kFusedAttentionOperators; }

}  // namespace tilewright::onnx
