// Attention over tensors of [batch, heads, positions, features], and rotary embedding.
#pragma once

#include "graph/graph.h"

namespace tilewright::ops {

using graph::Value;

// [batch, positions, heads * features] as heads, and back.
Value split_heads(const Value& x, int64_t heads);
Value join_heads(const Value& x);

// A query with no key to attend to gives zeros. Keys and values may have fewer heads, each shared
// by several of the queries'.
struct AttentionOptions {
  std::optional<double> scale = {};  // By default, one over the root of the features.
  double softcap = 0;
  // These two broadcast to the scores, [batch, heads, queries, keys].
  std::optional<Value> bias = {};
  std::optional<Value> allowed = {};
  // Broadcasts to [batch, heads, queries, 1], and does not fall from one query to the next. Keys
  // from it on are left out.
  std::optional<Value> ends = {};
  // If this is not 0, a query sees only so many keys before its end. The ends then rise by at most
  // one from a query to the next.
  int64_t window = 0;
  std::optional<Value> sinks =
      {};  // For each head, a further score that only takes weight from the others.
};

Value attention(const Value& queries, const Value& keys, const Value& values,
                const AttentionOptions& options);

// The scores once scaled, once capped, and once masked, and then the weights, in a compute type.
std::array<Value, 4> attention_scores(const Value& queries, const Value& keys,
                                      const AttentionOptions& options);
Value weigh_values(const Value& weights, const Value& values);

// The recurrence of the primitive LinearAttention. All but the state are [batch, heads, steps,
// features]. Each may have fewer heads than the most, and neighbouring heads then share one.
struct LinearAttentionInputs {
  Value queries, keys, values;
  Value state;  // [batch, the values' heads, the keys' features, the values' features].
  std::optional<Value> gains, rates;  // They broadcast along their features.
};
struct LinearAttentionResults {
  Value output;
  Value states;  // [batch, heads, steps, ...], after each of the last steps.
};
// Both results are f32. It takes at least one step, and keeps from one state to all of them.
LinearAttentionResults linear_attention(const LinearAttentionInputs& inputs, int64_t states);

// Rotates pairs of the first features, as many as the last axis of `cosines` has: neighbours, or
// those half of that span apart. `cosines` and `sines` are [batch or 1, positions, pairs].
Value rotate(const Value& x, const Value& cosines, const Value& sines, bool interleaved);

}  // namespace tilewright::ops
