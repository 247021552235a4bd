#include "ops/attention.h"

#include <cmath>

#include "ops/functions.h"
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace tilewright::ops {

namespace {

// [batch, shared heads, heads that share each, ...].
Value grouped(const Value& x, int64_t shared) {
  return reshape(x, {x.shape()[0], shared, x.shape()[1] / shared, x.shape()[2], x.shape()[3]});
}
Value ungrouped(const Value& x) {
  return reshape(x, {x.shape()[0], x.shape()[1] * x.shape()[2], x.shape()[3], x.shape()[4]});
}

// Gives the shape of the scores.
Sizes check(const Value& queries, const Value& keys) {
  require_float(queries, "the query");
  require_same_type(queries, keys);
  const Sizes& q = queries.shape();
  const Sizes& k = keys.shape();
  if (q.size() != 4 || k.size() != 4 || q[0] != k[0] || q[3] != k[3] || k[1] == 0 ||
      q[1] % k[1] != 0)
    fail(
        "the queries {} do not suit the keys {}; both must be [batch, heads, positions, features] "
        "with the same batch and features, and the keys' heads must divide the queries'",
        q, k);
  return {q[0], q[1], q[2], k[2]};
}

double scale_of(const Value& queries, const AttentionOptions& options) {
  return options.scale.value_or(1 / std::sqrt(static_cast<double>(queries.shape()[3])));
}

}  // namespace

Value split_heads(const Value& x, int64_t heads) {
  if (x.rank() != 3 || heads < 1 || x.shape()[2] % heads != 0)
    fail(
        "shape {} cannot be split into {} heads; it must have 3 axes, and they must divide the "
        "last",
        x.shape(), heads);
  return transpose(reshape(x, {x.shape()[0], x.shape()[1], heads, x.shape()[2] / heads}),
                   {0, 2, 1, 3});
}

Value join_heads(const Value& x) {
  return reshape(transpose(x, {0, 2, 1, 3}),
                 {x.shape()[0], x.shape()[2], x.shape()[1] * x.shape()[3]});
}

std::array<Value, 4> attention_scores(const Value& queries, const Value& keys,
                                      const AttentionOptions& options) {
  const Sizes shape = check(queries, keys);
  const int64_t shared = keys.shape()[1];
  const Value scaled = ungrouped(matmul(grouped(widened(queries), shared),
                                        move_axis(grouped(widened(keys), shared), -1, -2))) *
                       scale_of(queries, options);
  const Value capped =
      options.softcap > 0 ? tanh(scaled / options.softcap) * options.softcap : scaled;
  Value masked =
      options.bias ? capped + broadcast_to(cast(*options.bias, capped.dtype), shape) : capped;
  if (options.allowed) masked = where(broadcast_to(*options.allowed, shape), masked, -INFINITY);
  if (options.ends) {
    const Value ahead = cast(*options.ends, DType::i32) - coordinates(*queries.graph, shape, 3);
    masked = where(options.window > 0 ? (ahead > 0) & (ahead <= options.window) : ahead > 0, masked,
                   -INFINITY);
  }
  Value rivals = masked;
  if (options.sinks)
    rivals = concatenate(
        std::array{masked, broadcast_to(reshape(cast(*options.sinks, masked.dtype), {-1, 1, 1}),
                                        shape.slice(0, 3) + Dims{1})},
        3);
  const Value weights =
      where(equal(reduce(Op::maximum, rivals, {3}, true), -INFINITY), 0, softmax(rivals, {3}));
  return {scaled, capped, masked, slice(weights, 3, 0, shape[3])};
}

Value weigh_values(const Value& weights, const Value& values) {
  const Sizes& w = weights.shape();
  if (w.size() != 4 || values.rank() != 4 || values.shape()[1] == 0 ||
      w[1] % values.shape()[1] != 0)
    fail("the values {} do not suit the weights {}", values.shape(), w);
  return ungrouped(matmul(grouped(weights, values.shape()[1]),
                          grouped(cast(values, weights.dtype), values.shape()[1])));
}

Value attention(const Value& queries, const Value& keys, const Value& values,
                const AttentionOptions& options) {
  const Sizes shape = check(queries, keys);
  require_float(values, "the value");
  require_rank(values, 4, "the value");
  const int64_t width = values.shape()[3];
  require_shape(values, keys.shape().slice(0, 3) + Dims{width}, "the value");
  if ((options.sinks && (!options.ends || (options.bias && options.allowed))) ||
      queries.dtype == DType::f64 || values.dtype == DType::f64 || keys.count() == 0 ||
      max(width, keys.shape()[3]) > Attention::kMaxHead)
    return cast(weigh_values(attention_scores(queries, keys, options)[3], values), queries.dtype);

  const int64_t shared = keys.shape()[1];
  const auto for_queries = [&](const Value& x, Size columns) {
    return grouped(broadcast_to(x, shape.slice(0, 3) + Sizes{columns}), shared).operand();
  };
  const auto for_keys = [&](const Value& x) {
    return broadcast_to(grouped(x, shared),
                        {shape[0], shared, shape[1] / shared, shape[3], x.shape()[3]})
        .operand();
  };
  Step step{.primitive = Attention{Attention::Masked::zeros, options.window},
            .inputs = {for_queries(queries, queries.shape()[3]), for_keys(keys), for_keys(values)},
            .prologue = Formula::of_result(DType::f32),
            .epilogue = Formula::of_result(DType::f32)};
  if (options.ends) step.inputs.push_back(for_queries(cast(*options.ends, DType::i32), 1));
  if (options.sinks)
    step.inputs.push_back(for_queries(reshape(cast(*options.sinks, DType::f32), {-1, 1, 1}), 1));
  Formula& scores = step.prologue;
  const auto number = [&](double value) { return scores.constant(value, DType::f32); };
  int score = scores.apply(
      Op::multiply, 0,
      number(scale_of(queries, options) / (options.softcap > 0 ? options.softcap : 1)));
  if (options.softcap > 0) {
    score = scores.apply(Op::tanh, score);
    score = scores.apply(Op::multiply, score, number(options.softcap));
  }
  if (options.bias)
    score = scores.apply(
        Op::add, score,
        scores.convert(scores.input(for_queries(*options.bias, shape[3])), DType::f32));
  if (options.allowed) {
    const int allowed = scores.input(for_queries(*options.allowed, shape[3]));
    scores.apply(Op::select, allowed, score, number(-INFINITY));
  }
  // The heads of a position lie together, as the next matmul reads them.
  return ungrouped(queries.graph->emit(
      queries.dtype,
      Layout::dense({shape[0], shared, shape[1] / shared, shape[2], width}, {0, 3, 1, 2, 4}),
      std::move(step)));
}

LinearAttentionResults linear_attention(const LinearAttentionInputs& inputs, int64_t states) {
  const Sizes& q = inputs.queries.shape();
  const Sizes& v = inputs.values.shape();
  const Size steps = q[2];
  if (q[3] < 1 || q[3] > LinearAttention::kMaxHead || v[3] < 1)
    fail("the heads have {} and {} features; both must be positive, and the keys' at most {}", q[3],
         v[3], LinearAttention::kMaxHead);
  // Two axes of heads, so that sharing one is a stride of zero.
  const auto [outer, heads] = std::minmax<int64_t>({q[1], inputs.keys.shape()[1], v[1]});
  const auto shared = [&](const Value& x, const Sizes& rest, std::string_view role) {
    require_float(x, role);
    const int64_t own = x.shape()[1];
    if (x.dtype == DType::f64 || own < 1 || heads % own != 0 || heads % outer != 0)
      fail("{} is {} with {} heads; it must have at most 32 bits, and they must divide {}", role,
           x.dtype, own, heads);
    require_shape(x, Sizes{q[0], own} + rest, role);
    const Value spread = broadcast_to(unsqueeze(x, {2}), Sizes{q[0], own, heads / own} + rest);
    return reshape(spread, Sizes{q[0], outer, heads / outer} + rest).operand();
  };
  Value gains = inputs.gains.value_or(filled(inputs.queries, 1.0, {q[0], 1, steps, 1}));
  gains = broadcast_to(gains, gains.shape().slice(0, 3) + Sizes{q[3]});
  Step step{.primitive = LinearAttention{states},
            .inputs = {shared(inputs.queries, {steps, q[3]}, "the query"),
                       shared(inputs.keys, {steps, q[3]}, "the key"),
                       shared(inputs.values, {steps, v[3]}, "the value"),
                       shared(inputs.state, {q[3], v[3]}, "the state"),
                       shared(gains, {steps, q[3]}, "the decay")}};
  if (inputs.rates) step.inputs.push_back(shared(*inputs.rates, {steps, 1}, "beta"));
  const Sizes rows = {steps + checked_bytes({states, q[3]}, 1), v[3]};
  const Value both = reshape(
      inputs.queries.graph->emit(
          DType::f32, Layout::row_major(Sizes{q[0], outer, heads / outer} + rows), std::move(step)),
      Sizes{q[0], heads} + rows);
  return {slice(both, 2, 0, steps),
          reshape(slice(slice(both, 2, steps, INT64_MAX), 1, 0, heads, heads / v[1]),
                  {q[0], v[1], states, q[3], v[3]})};
}

Value rotate(const Value& x, const Value& cosines, const Value& sines, bool interleaved) {
  require_float(x);
  require_rank(x, 4);
  require_rank(cosines, 3, "the table of cosines");
  require_shape(sines, cosines.shape(), "the table of sines");
  const int64_t pairs = cosines.shape()[2];
  if (2 * pairs > x.shape()[3])
    fail("{} pairs cannot be rotated in heads of {} features", pairs, x.shape()[3]);
  const int side = interleaved ? 4 : 3;
  const Value paired =
      reshape(slice(x, 3, 0, 2 * pairs),
              x.shape().slice(0, 3) + (interleaved ? Dims{pairs, 2} : Dims{2, pairs}));
  const DType wide = compute_type(x.dtype);
  const auto spread = [&](const Value& table) {
    return cast(broadcast_to(unsqueeze(table, {1, side}), paired.shape()), wide);
  };
  const Value signs = cast(coordinates(*x.graph, paired.shape(), side) * 2 - 1, wide);
  const Value result =
      cast(widened(paired) * spread(cosines) + widened(flip(paired, side)) * signs * spread(sines),
           x.dtype);
  return concatenate(std::array{reshape(result, x.shape().slice(0, 3) + Dims{2 * pairs}),
                                slice(x, 3, 2 * pairs, INT64_MAX)},
                     3);
}

}  // namespace tilewright::ops
