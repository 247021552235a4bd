// The attention operators of com.microsoft.
#include "onnx/operators/registry.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

std::optional<double> scale_of(const Node& node) {
  return node.real("scale", 0) != 0 ? std::optional(node.real("scale", 0)) : std::nullopt;
}

// A padding mask lists each sample's end, or the ends and then the starts, or has a flag for each
// key or each score.
Value unpadded(const Value& mask, int64_t batch, int64_t keys) {
  if (mask.rank() == 2 || mask.rank() == 3)
    return unsqueeze(mask > 0, mask.rank() == 2 ? Dims{1, 2} : Dims{1});
  if (mask.rank() != 1 || (mask.count() != batch && mask.count() != 2 * batch))
    fail("the mask has shape {}; it must have 2 or 3 axes, or one or two entries for each sample",
         mask.shape());
  const Value places = cast(arange(*mask.graph, keys), mask.dtype);
  const auto edge = [&](int64_t part) {
    return reshape(slice(mask, 0, part * batch, (part + 1) * batch), {batch, 1, 1, 1});
  };
  return mask.count() == batch ? places < edge(0) : (places < edge(0)) & (places >= edge(1));
}

// `keys` and `values` hold the `past` positions too.
Value attend(const Node& node, const Value& queries, const Value& keys, const Value& values,
             int64_t past, const std::optional<Value>& mask, const std::optional<Value>& bias) {
  require_rank(keys, 4, "the key");
  const int64_t total = keys.shape()[2];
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
  return join_heads(attention(queries, keys, values, options));
}

Outputs multi_head_attention_operator(const Node& node) {
  const int64_t heads = node.attribute<int64_t>("num_heads");
  Values parts;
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
    parts.push_back(i > 0 && node.given(5 + i) ? concatenate(std::array{node.input(5 + i), x}, 2)
                                               : x);
  }
  const int64_t past = node.given(6) ? node.input(6).shape()[2] : 0;
  return std::vector{attend(node, parts[0], parts[1], parts[2], past, node.optional_input(4),
                            node.optional_input(5)),
                     parts[1], parts[2]};
}

Outputs packed_attention_operator(const Node& node) {
  Value all = matmul(node.input(0), node.input(1));
  if (node.given(2)) all = all + node.input(2);
  require_rank(all, 3);
  const Dims sizes = node.dims("qkv_hidden_sizes", Dims::filled(3, all.shape()[2] / 3));
  if (sizes.size() != 3 || checked_bytes(sizes, 1) == 0 ||
      sizes[0] + sizes[1] + sizes[2] != all.shape()[2])
    fail("qkv_hidden_sizes {} must be three sizes that add up to {}", sizes, all.shape()[2]);
  Values parts;
  for (int64_t i = 0, start = 0; i < 3; start += sizes[i++]) {
    const Value x =
        split_heads(slice(all, 2, start, start + sizes[i]), node.attribute<int64_t>("num_heads"));
    parts.push_back(
        i > 0 && node.given(4) ? concatenate(std::array{pick(node.input(4), 0, i - 1), x}, 2) : x);
  }
  const int64_t past = parts[1].shape()[2] - parts[0].shape()[2];
  const Value y = attend(node, parts[0], parts[1], parts[2], past, node.optional_input(3),
                         node.optional_input(5));
  return node.wants(1) ? Outputs(std::vector{y, stack(std::span(parts).subspan(1), 0)}) : y;
}

Outputs fused_rotary_operator(const Node& node) {
  const Value& given = node.input(0);
  require_rank(node.input(2), 2, "cos_cache");
  const int64_t span = node.integer("rotary_embedding_dim", 0) > 0
                           ? node.integer("rotary_embedding_dim", 0)
                           : 2 * node.input(2).shape()[1];
  const int64_t heads = node.integer("num_heads", 0);
  const Value x = given.rank() == 4
                      ? given
                      : split_heads(given, heads > 0 || given.rank() != 3
                                               ? heads
                                               : given.shape()[2] / std::max<int64_t>(span, 1));
  Value positions = cast(node.input(1), DType::i64);
  // A single position is that of the first.
  if (positions.rank() < 2)
    positions = reshape(positions, {1, 1}) + cast(arange(node.graph, x.shape()[2]), DType::i64);
  const auto table = [&](size_t index) {
    return slice(take(node.input(index), positions, 0), -1, 0, span / 2);
  };
  const Value y = rotate(x, table(2), table(3), node.flag("interleaved"));
  return given.rank() == 4 ? y : join_heads(y);
}

// The cache with `x` at these positions. It is viewed in halves as a rotation is, so that one fuses
// into the write.
Value stored(const Value& cache, const Value& x, const Value& positions, bool is_in_place) {
  if (!is_in_place) return overwrite(cache, positions, x, 2);
  const auto halved = [](const Value& value) {
    return reshape(value, value.shape().slice(0, 3) + (value.shape()[3] % 2 == 0
                                                           ? Dims{2, value.shape()[3] / 2}
                                                           : Dims{1, value.shape()[3]}));
  };
  return overwrite_in_place(halved(cache), unsqueeze(positions, {4}), halved(x), 2)
      .viewed(cache.layout);
}

Outputs group_query_attention_operator(const Node& node) {
  // Then the caches have been given room already, and input 6 is the number of new positions. See
  // Routine::kv_caches.
  const bool is_in_place = node.flag("in place");
  const int64_t stated = node.single_integer(6);
  const int64_t heads = node.attribute<int64_t>("num_heads");
  const int64_t shared = node.attribute<int64_t>("kv_num_heads");
  checked_bytes({heads, shared}, 1);
  const auto part = [&](size_t index, int64_t first, int64_t count) {
    return node.given(1)
               ? split_heads(node.input(index), count)
               : slice(split_heads(node.input(0), heads + 2 * shared), 1, first, first + count);
  };
  Value queries = part(0, 0, heads);
  std::array added = {part(1, heads, shared), part(2, heads + shared, shared)};
  const int64_t batch = queries.shape()[0];
  const int64_t length = queries.shape()[2];
  if (is_in_place ? stated != length : stated < length)
    fail("the query has {} positions, which does not suit the total length or the other layers",
         length);

  const Value used = reshape(cast(node.input(5), DType::i32), {batch, 1, 1, 1}) + 1;
  const Value positions = maximum(used - length, 0) + coordinates(node.graph, queries.shape(), 2);
  if (node.flag("do_rotary")) {
    // For a first prompt, position_ids may be just the first one.
    Value angles = reshape(positions, {batch, length});
    if (node.given(9))
      angles = node.input(9).count() == 1
                   ? reshape(node.input(9), {1, 1}) +
                         cast(arange(node.graph, length), node.input(9).dtype)
                   : slice(node.input(9), -1, 0, length);
    const Value cosines = take(node.input(7), angles, 0);
    const Value sines = take(node.input(8), angles, 0);
    for (Value* x : {&queries, added.data()})
      *x = rotate(*x, cosines, sines, node.flag("rotary_interleaved"));
  }
  Values outputs(1);
  for (size_t i = 0; i < 2; ++i) {
    const int64_t width = added[i].shape()[3];
    Value cache =
        node.given(3 + i) ? node.input(3 + i) : filled(added[i], 0.0, {batch, shared, 0, width});
    require_rank(cache, 4, "the cache");
    require_shape(cache, {batch, shared, cache.shape()[2], width}, "the cache");
    require_shape(added[i], {batch, shared, length, width}, "the key or the value");
    if (!is_in_place) {
      cache = pad_to(cache, 2, std::max(cache.shape()[2], stated));
      require_in_range(node.input(5), 2, cache.shape()[2], 0);
    }
    outputs.push_back(stored(cache, added[i], positions, is_in_place));
  }

  const int64_t capacity = outputs[1].shape()[2];
  AttentionOptions options{.scale = scale_of(node),
                           .softcap = node.real("softcap", 0),
                           .ends = node.flag("causal", true) ? minimum(positions + 1, used) : used,
                           .sinks = node.optional_input(11)};
  if (node.given(10)) options.bias = pad_to(node.input(10), -1, capacity);
  if (const int64_t window = node.integer("local_window_size", -1); window >= 0)
    options.allowed = positions - arange(node.graph, capacity) < std::min(window, capacity);
  if (!options.sinks && node.integer("smooth_softmax", 0) > 0) options.sinks = scalar(queries, 0.0);
  outputs[0] = join_heads(attention(queries, outputs[1], outputs[2], options));
  return outputs;
}

constexpr auto kFusedAttentionOperators = std::to_array<Operator>({
    {"Attention", packed_attention_operator, 6,
     "do_rotary=0 mask_filter_value num_heads past_present_share_buffer=0 qkv_hidden_sizes "
     "rotary_embedding_dim scale unidirectional",
     2},
    {"GroupQueryAttention", group_query_attention_operator, 12,
     "causal do_rotary k_quant_type=NONE kv_num_heads local_window_size num_heads qk_norm_epsilon "
     "qk_output=0 rotary_interleaved scale sliding_window_cache=0 smooth_softmax softcap "
     "v_quant_type=NONE",
     3},
    {"MultiHeadAttention", multi_head_attention_operator, 8,
     "mask_filter_value num_heads scale unidirectional", 3},
    {"RotaryEmbedding", fused_rotary_operator, 4,
     "interleaved is_packed_batching=0 num_heads rotary_embedding_dim scale=1"},
});

}  // namespace

std::span<const Operator> fused_attention_operators() { return kFusedAttentionOperators; }

}  // namespace tilewright::onnx
