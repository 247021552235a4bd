// The attention operators of com.microsoft that write to a KV cache, at positions that data gives.
#include <cmath>

#include "onnx/operators/shared.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/quantised.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

// The inputs of GroupQueryAttention. Those of the values follow those of the keys.
enum GqaInput : uint8_t {
  kPast = 3,
  kLastPositions = 5,
  kTotalLength,
  kCosines,
  kPositionIds = 9,
  kBias,
  kSinks,
  kCacheScale,
  kNormWeight = 14,
  kQueryLengths = 16,
  kCacheSlack  // Flattening adds it.
};

// The queries, the keys and the values as heads. All three may be packed in the first input.
std::array<Value, 3> projections_of(const Node& node) {
  const int64_t heads = node.attribute<int64_t>("num_heads");
  const int64_t shared = node.attribute<int64_t>("kv_num_heads");
  checked_bytes({heads, shared}, 1);
  const auto part = [&](size_t index, int64_t first, int64_t count) {
    return node.given(1)
               ? split_heads(node.input(index), count)
               : slice(split_heads(node.input(0), heads + 2 * shared), 1, first, first + count);
  };
  return {part(0, 0, heads), part(1, heads, shared), part(2, heads + shared, shared)};
}

// Where the new tokens stand, as i32 that broadcast against [batch, heads, tokens, 1].
struct Places {
  Value before, after;  // Each sample's length.
  Value positions;
  Value written;  // The same, but negative for padding that is dropped.

  Places(const Value& queries, const Value& lengths, const std::optional<Value>& counts)
      : after(by_sample(queries, lengths)) {
    before = maximum(counts ? after - by_sample(queries, *counts) : after - queries.shape()[2], 0);
    positions = before + coordinates(*queries.graph, queries.shape(), 2);
    written = counts ? where(positions < after, positions, -1) : positions;
  }
  Value causal_ends() const { return minimum(positions + 1, after); }

 private:
  static Value by_sample(const Value& queries, const Value& x) {
    require_integer(x, "a length");
    return reshape(cast(x, DType::i32), {queries.shape()[0], 1, 1, 1});
  }
};

void rotate_queries_and_keys(const Node& node, std::array<Value, 3>& parts, const Value& angles,
                             size_t cosines) {
  const std::array tables = {take(node.input(cosines), angles, 0),
                             take(node.input(cosines + 1), angles, 0)};
  for (Value& x : std::span(parts).first(2)) {
    if (x.count() > 0) x = rotate(x, tables[0], tables[1], node.flag("rotary_interleaved"));
  }
}

// How the cache of the keys, or of the values, holds them: as they are, or as i8 or 4-bit multiples
// of a scale.
class CacheCodec {
 public:
  CacheCodec(const Node& node, size_t part, const Value& added) : dtype_(added.dtype) {
    if (node.choice(part == 0 ? "k_quant_type" : "v_quant_type",
                    {"NONE", "PER_TENSOR", "PER_CHANNEL"}) == 0)
      return;
    require_float(node.input(kCacheScale + part), "the cache's scale");
    const Value scale = cast(node.input(kCacheScale + part), DType::f32);
    const Dims channels = {1, added.shape()[1], 1, added.shape()[3]};
    scale_ = scale.count() == channels.product() ? reshape(scale, channels)
                                                 : broadcast_to(scale, channels);
    is_packed_ = node.attribute<int64_t>("kv_cache_bit_width") == kPackedBits;
  }

  Value encode(const Value& x) const {
    if (!scale_) return x;
    return is_packed_ ? pack(quantise(x, *scale_, zero(), kPackedBits), kPackedBits)
                      : quantise(x, *scale_, zero(), 8);
  }
  Value decode(const Value& cache) const {
    if (!scale_) return cache;
    return dequantise(is_packed_ ? unpack(cache, kPackedBits) : cache, *scale_, zero(), dtype_);
  }

 private:
  static constexpr int kPackedBits = 4;
  Value zero() const {
    return scale_->graph->scalar(is_packed_ ? 8.0 : 0.0, is_packed_ ? DType::u8 : DType::i8);
  }

  DType dtype_;
  std::optional<Value> scale_;
  bool is_packed_ = false;
};

struct UpdatedCache {
  Value present;
  Value seen;                            // What the queries attend to.
  std::optional<Value> first_seen = {};  // The position of its first row, if that is not 0.
};

// It is viewed in halves as a rotation is, so that one fuses into the write.
Value written_in_place(const Value& cache, const Value& x, const Value& positions) {
  const auto halved = [](const Value& value) {
    const int64_t parts = value.shape()[3] % 2 == 0 ? 2 : 1;
    return reshape(value, value.shape().slice(0, 3) + Sizes{parts, value.shape()[3] / parts});
  };
  return overwrite_in_place(halved(cache), unsqueeze(positions, {4}), halved(x), 2)
      .viewed(cache.layout);
}

// A cache of fixed size holds the latest positions in order. When it is full, it drops all that
// are outside the window.
UpdatedCache slid(const Value& cache, const Value& x, const Places& places, int64_t window) {
  const Size capacity = cache.shape()[2];
  if (window < 1 || window > capacity)
    fail("local_window_size is {}; a sliding cache needs one from 1 to its own length, {}", window,
         capacity);
  const Size stride = capacity - window + 1;
  const auto dropped = [&](const Value& length) {
    return maximum(length - window, 0) / stride * stride;
  };
  const Value old_first = dropped(places.before);
  const Value first = dropped(places.after);
  const auto moved = [&](const Value& rows) {
    return gather_along(
        rows,
        clip(coordinates(*x.graph, cache.shape(), 2) + (first - old_first), 0, rows.shape()[2] - 1),
        2);
  };
  // A single token sees nothing that is dropped.
  if (x.shape()[2] == 1) {
    const Value present = overwrite(moved(cache), places.written - first, x, 2);
    return {present, present, first};
  }
  const Value all =
      overwrite(pad_to(cache, 2, capacity + x.shape()[2]), places.written - old_first, x, 2);
  return {moved(all), all, old_first};
}

UpdatedCache updated_cache(const Node& node, size_t part, const Value& x, const Places& places) {
  Value cache = node.given(kPast + part)
                    ? node.input(kPast + part)
                    : filled(x, 0.0, {x.shape()[0], x.shape()[1], 0, x.shape()[3]});
  require_rank(cache, 4, "the cache");
  require_shape(cache, {x.shape()[0], x.shape()[1], cache.shape()[2], x.shape()[3]}, "the cache");
  require_same_type(cache, x);
  if (node.flag("sliding_window_cache"))
    return slid(cache, x, places, node.integer("local_window_size", -1));
  const Size before = cache.shape()[2];
  const Size total = node.single_size(kTotalLength);
  const Size length = max(before, total);
  const bool is_full = node.single_size(kCacheSlack) == 0;
  if (x.count() == 0 || !node.graph.can_grow(cache, 2)) {
    cache = overwrite(pad_to(cache, 2, length), places.written, x, 2);
    return {cache, cache};
  }
  // Attention is over all the room, and stops where data says. So its step is the same at each
  // token.
  const graph::Growth growth{
      .axis = 2,
      .length = length,
      .only_appends = is_full && total == before + x.shape()[2] && !node.given(kQueryLengths),
      .reads_spare = true};
  cache = written_in_place(node.graph.grow(cache, growth), x, places.written);
  return {slice(cache, 2, 0, length), cache};
}

Outputs cache_slack(const Node& node) {
  require_integer(node.input(0), "seqlens_k");
  require_integer(node.input(1), "total_sequence_length");
  const Value lasts = reshape(cast(node.input(0), DType::i64), {-1});
  const Value total = reshape(cast(node.input(1), DType::i64), {});
  constexpr int64_t kPassed = graph::Check::kPassed;
  const Value offenders =
      where((lasts >= 0) & (lasts < total), kPassed, maximum(lasts, kPassed + 1));
  node.graph.require({reduce(Op::maximum, offenders, {0}, true), "seqlens_k holds ",
                      "; it must be at least 0, and less than total_sequence_length"});
  return minimum(reduce(Op::maximum, total - 1 - lasts, {0}, false), 1);
}

Value rotary_positions(const Node& node, const Places& places) {
  const Size length = places.positions.shape()[2];
  if (!node.given(kPositionIds)) return squeeze(places.positions, {1, 3});
  // For a first prompt, position_ids may be just the first one.
  const Value& ids = node.input(kPositionIds);
  return ids.count() == 1 ? reshape(ids, {1, 1}) + cast(arange(node.graph, length), ids.dtype)
                          : slice(ids, -1, 0, length);
}

AttentionOptions grouped_options(const Node& node, const Places& places, const UpdatedCache& keys) {
  const Size rows = keys.seen.shape()[2];
  const int64_t window = node.integer("local_window_size", -1);
  AttentionOptions options{.scale = scale_of(node),
                           .softcap = node.real("softcap", 0),
                           .ends = node.flag("causal", true) ? places.causal_ends() : places.after,
                           .sinks = node.optional_input(kSinks)};
  if (window == 0 || (window > 0 && !node.flag("causal", true)))
    fail("local_window_size is {}; it must be -1, or positive in causal attention", window);
  if (window > 0) options.window = std::min<int64_t>(window, INT32_MAX / 2);
  if (keys.first_seen) options.ends = *options.ends - *keys.first_seen;
  if (const auto bias = node.optional_input(kBias)) {
    require_rank(*bias, 4, "attention_bias");
    options.bias =
        !keys.first_seen
            ? pad_to(*bias, -1, rows)
            : gather_along(
                  *bias, clip(*keys.first_seen + arange(node.graph, rows), 0, bias->shape()[3] - 1),
                  3);
  }
  if (!options.sinks && node.integer("smooth_softmax", 0) > 0)
    options.sinks = node.graph.scalar(0.0, DType::f32);
  return options;
}

Outputs group_query_attention_operator(const Node& node) {
  std::array<Value, 3> parts = projections_of(node);
  const Value& queries = parts[0];
  const Size length = queries.shape()[2];
  if (!node.flag("sliding_window_cache") && node.single_size(kTotalLength) < length)
    fail("the query has {} positions, which is more than the total length", length);
  require_integer(node.input(kLastPositions), "seqlens_k");
  const Places places(queries, node.input(kLastPositions) + 1, node.optional_input(kQueryLengths));

  for (size_t i = 0; i < 2 && (node.given(kNormWeight) || node.given(kNormWeight + 1)); ++i) {
    const double epsilon = node.real(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon",
                                     node.attribute("qk_norm_epsilon", 1e-6F));
    parts[i] = layer_norm(parts[i], {node.input(kNormWeight + i), {}, -1, epsilon, false});
  }
  if (node.flag("do_rotary"))
    rotate_queries_and_keys(node, parts, rotary_positions(node, places), kCosines);

  std::vector<UpdatedCache> caches;
  for (size_t part = 0; part < 2; ++part) {
    const Value& added = parts[1 + part];
    // With no keys of its own, a layer reads the cache that another has just updated.
    const Size count = parts[1].shape()[2] == 0 ? Size(0) : length;
    require_shape(added, {queries.shape()[0], added.shape()[1], count, added.shape()[3]},
                  "the key or the value");
    const CacheCodec codec(node, part, added);
    caches.push_back(updated_cache(node, part, codec.encode(added), places));
    caches.back().seen = codec.decode(caches.back().seen);
  }
  // The two may have different amounts of room.
  const Size rows = min(caches[0].seen.shape()[2], caches[1].seen.shape()[2]);
  for (UpdatedCache& cache : caches) cache.seen = slice(cache.seen, 2, 0, rows);
  const AttentionOptions options = grouped_options(node, places, caches[0]);
  Values outputs = {join_heads(attention(queries, caches[0].seen, caches[1].seen, options)),
                    caches[0].present, caches[1].present};
  if (!node.wants(3)) return outputs;
  const int64_t stage = node.integer("qk_output", 0);
  if (stage == 0 || caches[0].first_seen)
    fail("output_qk needs qk_output, and a cache that does not slide");
  const Value scores = attention_scores(queries, caches[0].seen, options)[1 + stage];
  outputs.push_back(
      cast(slice(where(equal(scores, -INFINITY), 0, scores), 3, 0, node.single_size(kTotalLength)),
           queries.dtype));
  return outputs;
}

// Which keys each query may see, as [batch, heads, queries, keys]. Each head takes one of a few
// layouts of blocks in turn, and those are in compressed sparse row form.
Value sparse_mask(const Node& node, const Value& positions, int64_t heads, Size keys) {
  const int64_t block = node.attribute<int64_t>("sparse_block_size");
  const Value& row_starts = node.input(5);
  require_rank(row_starts, 2, "block_row_indices");
  require_rank(node.input(6), 2, "block_col_indices");
  const int64_t layouts = row_starts.shape()[0];
  const int64_t blocks = row_starts.shape()[1] - 1;
  if (block < 1 || block > INT32_MAX || layouts < 1 || blocks < 1 || (keys - 1) / block >= blocks)
    fail("{} layouts of {} blocks of {} positions do not cover the {} keys", layouts, blocks, block,
         keys);
  const Value columns = cast(node.input(6), DType::i32);
  require_shape(columns, {layouts, columns.shape()[1]}, "block_col_indices");
  const Value ends = unsqueeze(slice(cast(row_starts, DType::i32), 1, 1, INT64_MAX), {1});
  const Value rows = reduce(
      Op::add, cast(ends <= unsqueeze(arange(node.graph, columns.shape()[1]), {1}), DType::i32),
      {2}, false);
  const Value none = broadcast_to(node.graph.scalar(0.0, DType::i32), {layouts, blocks * blocks});
  const Value layout = overwrite(none, where(rows < blocks, rows * blocks + columns, -1),
                                 filled(none, 1.0, columns.shape()), 1);
  const Value head = reshape(arange(node.graph, heads), {heads, 1, 1});
  const Value first =
      ((head - head / layouts * layouts) * blocks + clip(positions / block, 0, blocks - 1)) *
      blocks;
  return gather(reshape(layout > 0, {-1}), first + arange(node.graph, keys) / block, 0);
}

Outputs sparse_attention_operator(const Node& node) {
  std::array<Value, 3> parts = projections_of(node);
  const Places places(parts[0], node.input(8), {});
  if (node.flag("do_rotary"))
    rotate_queries_and_keys(node, parts, squeeze(places.positions, {1, 3}), 9);
  const Size total = node.single_size(7);
  require_in_range(node.input(8) - 1, 2, total, 0);
  Values outputs(1);
  for (size_t part = 0; part < 2; ++part) {
    const Value& x = parts[1 + part];
    const Value& cache = node.input(kPast + part);
    require_rank(cache, 4, "the cache");
    require_shape(x, {parts[0].shape()[0], cache.shape()[1], parts[0].shape()[2], cache.shape()[3]},
                  "the key or the value");
    require_shape(cache, Sizes{x.shape()[0]} + cache.shape().slice(1, 4), "the cache");
    outputs.push_back(
        overwrite(pad_to(cache, 2, max(cache.shape()[2], total)), places.written, x, 2));
  }
  outputs[0] = join_heads(
      attention(parts[0], slice(outputs[1], 2, 0, total), slice(outputs[2], 2, 0, total),
                {.scale = scale_of(node),
                 .allowed = sparse_mask(node, places.positions, parts[0].shape()[1], total),
                 .ends = places.causal_ends()}));
  return outputs;
}

constexpr auto kDecoderAttentionOperators = std::to_array<Operator>({
    {"GroupQueryAttention", group_query_attention_operator, 17,
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width=0 kv_cache_bit_width=4 "
     "kv_cache_bit_width=8 "
     "kv_num_heads local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output=0 "
     "qk_output=1 qk_output=2 "
     "rotary_interleaved scale sliding_window_cache smooth_softmax softcap v_quant_type",
     4},
    {"SparseAttention", sparse_attention_operator, 11,
     "do_rotary kv_num_heads num_heads rotary_interleaved scale sparse_block_size", 3},
});

}  // namespace

const Operator& cache_slack_operator() {
  static constexpr Operator kRow = {"", cache_slack, 2};
  return kRow;
}

std::span<const Operator> decoder_attention_operators() { return kDecoderAttentionOperators; }

}  // namespace tilewright::onnx
