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
  std::optional<Value> sinks =
      {};  // For each head, a further score that only takes weight from the others.
};

Value attention(const Value& queries, const Value& keys, const Value& values,
                const AttentionOptions& options);

// The scores once scaled, once capped, and once masked, and then the weights, in a compute type.
std::array<Value, 4> attention_scores(const Value& queries, const Value& keys,
                                      const AttentionOptions& options);
Value weigh_values(const Value& weights, const Value& values);

// Rotates pairs of the first features, as many as the last axis of `cosines` has: neighbours, or
// those half of that span apart. `cosines` and `sines` are [batch or 1, positions, pairs].
Value rotate(const Value& x, const Value& cosines, const Value& sines, bool interleaved);

}  // namespace tilewright::ops
