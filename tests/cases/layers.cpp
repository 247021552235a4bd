#include <cmath>
#include <numeric>

#include "api/call.h"
#include "cases/table.h"
#include "ops/attention.h"
#include "ops/experts.h"
#include "ops/functions.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/quantised.h"

namespace tilewright::testing {

namespace {

using graph::Value;

std::optional<Tensor> if_given(Inputs inputs, size_t place) {
  return place < inputs.size() ? std::optional(inputs[place]) : std::nullopt;
}

struct PoolSizes {
  int64_t size, stride, padding;
};

Case pooling(reference::Reduction reduction, DType dtype, const Shape& image, PoolSizes p,
             int skew) {
  const auto build = [](const Value& x, Pool::Kind kind, int64_t size, int64_t step, int64_t pad) {
    return ops::pool(kind, x, {{size, size}, {step, step}, {1, 1}, {pad, pad}, {pad, pad}}, false);
  };
  const auto kind = reduction == reference::Reduction::max ? Pool::Kind::maximum : Pool::Kind::mean;
  return {text("pool {} {} by {}", dtype, Dims(image), p.size),
          {Array::random(dtype, image)},
          [=](Inputs in, const Out& out) {
            return detail::eager("table pool", out, build, in[0], kind, p.size, p.stride,
                                 p.padding);
          },
          [=](const auto& in) {
            return reference::pool(reduction, in[0], p.size, p.stride, p.padding);
          },
          true,
          skew};
}

struct AttentionSizes {
  int64_t queries, keys, head, width = head;
  int64_t heads = 2, kv_heads = heads;
  DType dtype = DType::f32;
  bool is_causal = false, every_variant = false;
  int skew = 0;
  int64_t window = 0;  // These two are for causal attention.
  bool has_sinks = false;
};

Case attending(const AttentionSizes& s) {
  std::vector inputs = {Array::random(s.dtype, {2, s.heads, s.queries, s.head}),
                        Array::random(s.dtype, {2, s.kv_heads, s.keys, s.head}),
                        Array::random(s.dtype, {2, s.kv_heads, s.keys, s.width})};
  if (s.is_causal) {
    std::vector<Real> ends(s.queries);
    std::iota(ends.begin(), ends.end(), s.keys - s.queries + 1);
    inputs.push_back(Array::of(DType::i32, {s.queries, 1}, ends));
  }
  if (s.has_sinks) inputs.push_back(Array::random(DType::f32, {s.heads}));
  const auto build = [](const Value& q, const Value& k, const Value& v,
                        const std::optional<Value>& ends, const std::optional<Value>& sinks,
                        int64_t window) {
    return ops::attention(q, k, v, {.ends = ends, .window = window, .sinks = sinks});
  };
  return {text("attention {} of {} on {} by {}", s.dtype, s.queries, s.keys, s.head),
          inputs,
          [=](Inputs in, const Out& out) {
            return detail::eager("table attention", out, build, in[0], in[1], in[2],
                                 if_given(in, 3), if_given(in, 4), s.window);
          },
          [=](const auto& in) { return reference::attention(in, s.window); },
          s.every_variant,
          s.skew};
}

Case attending_linearly(DType dtype, int64_t steps, int64_t head, int64_t width, bool has_rates,
                        int skew = 0) {
  const Shape keys = {2, 3, steps, head};
  // With keys no longer than 1, the delta rule does not let the state grow.
  std::vector<Real> short_keys = Array::random(dtype, keys).values();
  for (Real& value : short_keys) value /= std::sqrt(static_cast<Real>(head));
  std::vector inputs = {Array::random(dtype, keys), Array::of(dtype, keys, short_keys),
                        Array::random(dtype, {2, 3, steps, width}),
                        Array::random(dtype, {2, 3, head, width}), Array::random(DType::f32, keys)};
  if (has_rates) inputs.push_back(Array::random(dtype, {2, 3, steps, 1}));
  const auto build = [](const std::vector<Value>& x) {
    const auto [output, states] = ops::linear_attention(
        {x[0], x[1], x[2], x[3], x[4], x.size() > 5 ? std::optional(x[5]) : std::nullopt}, 1);
    return ops::concatenate(std::vector{output, ops::reshape(states, x[3].shape())}, 2);
  };
  return {text("linear attention {} of {} by {} by {}", dtype, steps, head, width),
          inputs,
          [=](Inputs in, const Out& out) {
            return detail::eager("table linear", out, build, std::vector(in.begin(), in.end()));
          },
          reference::linear_attention,
          true,
          skew};
}

// Each token chooses two of five experts, and none the last.
Case multiplying_by_experts(DType dtype, int64_t tokens, int64_t n, int64_t k) {
  std::vector<Real> choices = Array::random_bits(DType::u8, {tokens, 2}).values();
  for (Real& choice : choices) choice = std::fmod(choice, 4);
  const auto build = [](const Value& x, const Value& weights, const Value& chosen) {
    const ops::Routing routing(chosen, weights.shape()[0]);
    return routing.collect(routing.multiply(routing.spread(x), {weights}));
  };
  return {text("grouped product {} {} by {} by {}", dtype, tokens, n, k),
          {Array::random(dtype, {tokens, k}), Array::random(dtype, {5, n, k}),
           Array::of(DType::i32, {tokens, 2}, choices)},
          [=](Inputs in, const Out& out) {
            return detail::eager("table grouped", out, build, in[0], in[1], in[2]);
          },
          reference::grouped_matmul,
          false};
}

struct PackedSizes {
  int64_t m, n, k;
  int bits = 4;
  int64_t block = 32;
  DType dtype = DType::f32;
  bool has_zeros = false, every_variant = false;
  int skew = 0;
  bool may_narrow = false;  // The rows are then such that int8 loses nothing.
};

Case multiplying_packed(const PackedSizes& s) {
  const Shape blocks = {s.n, s.k / s.block};
  std::vector inputs = {Array::random(s.dtype, {s.m, s.k}),
                        Array::random_bits(DType::u8, {s.n, blocks[1], s.block * s.bits / 8}),
                        Array::random(s.dtype, blocks)};
  if (s.has_zeros) {
    std::vector<Real> zeros = Array::random(DType::u8, blocks).values();
    for (Real& zero : zeros) zero = std::fmod(zero, 1 << s.bits);
    inputs.push_back(Array::of(DType::u8, blocks, zeros));
  }
  if (s.may_narrow) {
    std::vector<Real> levels = Array::random_bits(DType::i8, {s.m, s.k}).values();
    for (int64_t i = 0; Real& level : levels) {
      level = std::ldexp(i % s.block == 5 ? -127 : std::max<Real>(level, -127),
                         -7 - static_cast<int>(i / s.block % 3));
      ++i;
    }
    inputs[0] = Array::of(s.dtype, {s.m, s.k}, levels);
  }
  const auto build = [](const Value& x, const Value& weights, const Value& scales,
                        const std::optional<Value>& zeros, int bits, bool may_narrow) {
    return ops::quantised_matmul(x, weights, scales, zeros, bits, {}, may_narrow);
  };
  return {text("{}-bit product {} {} by {} by {}", s.bits, s.dtype, s.m, s.n, s.k),
          inputs,
          [=](Inputs in, const Out& out) {
            return detail::eager("table packed", out, build, in[0], in[1], in[2], if_given(in, 3),
                                 s.bits, s.may_narrow);
          },
          [=](const auto& in) { return reference::quantised_matmul(in, s.bits); },
          s.every_variant,
          s.skew};
}

// Its sums are past those that f32 holds exactly.
Case multiplying_bytes(int64_t m, int64_t n, int64_t k) {
  const auto build = [](const Value& a, const Value& b) { return ops::matmul_of_bytes(a, b); };
  return {text("byte product {} by {} by {}", m, n, k),
          {Array::random_bits(DType::u8, {m, k}), Array::random_bits(DType::u8, {k, n})},
          [=](Inputs in, const Out& out) {
            return detail::eager("table bytes", out, build, in[0], in[1]);
          },
          [](const auto& in) {
            Expected expected = reference::matmul(in, Activation::none);
            expected.dtype = DType::i32;
            std::ranges::fill(expected.tolerances, 0);
            return expected;
          },
          false};
}

// With a zero point for each row, and one for each column unless those are centred.
Case multiplying_integers(DType left, DType right, int64_t m, int64_t n, int64_t k, int skew = 0,
                          bool is_centred = false) {
  const auto build = [](const Value& a, const Value& a_zeros, const Value& b, const Value& b_zeros,
                        bool has_no_zeros) {
    return ops::integer_matmul(a, a_zeros, b, has_no_zeros ? ops::scalar(b, 0.0) : b_zeros);
  };
  return {text("{} by {}, {} by {} by {}", left, right, m, n, k),
          {Array::random_bits(left, {m, k}), Array::random_bits(left, {m, 1}),
           Array::random_bits(right, {k, n}), Array::random_bits(right, {n})},
          [=](Inputs in, const Out& out) {
            return detail::eager("table integers", out, build, in[0], in[1], in[2], in[3],
                                 is_centred);
          },
          [=](const auto& in) {
            Expected expected{DType::i32, {m, n}};
            for (int64_t place = 0; place < m * n; ++place) {
              Real sum = 0;
              for (int64_t i = 0, row = place / n, column = place % n; i < k; ++i)
                sum += (in[0][row * k + i] - in[1][row]) *
                       (in[2][i * n + column] - (is_centred ? 0 : in[3][column]));
              expected.values.push_back(sum);
              expected.tolerances.push_back(0);
            }
            return expected;
          },
          false,
          skew};
}

}  // namespace

void pools(const Visit& visit) {
  for (const auto kind : {reference::Reduction::max, reference::Reduction::mean}) {
    visit(pooling(kind, DType::f32, {2, 16, 13, 11}, {3, 2, 1}, 0));
    visit(pooling(kind, DType::f32, {1, 7, 9, 10}, {2, 2, 0}, 1));
    visit(pooling(kind, DType::f16, {1, 3, 7, 5}, {5, 1, 2}, 1));
    visit(pooling(kind, DType::f64, {3, 5, 7, 7}, {7, 1, 0}, 0));
  }
  visit(pooling(reference::Reduction::max, DType::i8, {1, 3, 9, 7}, {3, 2, 1}, 1));
}

void attentions(const Visit& visit) {
  visit(attending({.queries = 37, .keys = 67, .head = 32, .every_variant = true}));
  visit(attending({.queries = 1, .keys = 1031, .head = 64, .heads = 4, .kv_heads = 1}));
  visit(attending({.queries = 65, .keys = 65, .head = 64, .is_causal = true}));
  visit(attending({.queries = 3, .keys = 17, .head = 5, .width = 7, .skew = 1}));
  visit(attending({.queries = 9, .keys = 33, .head = 128, .width = 256, .heads = 1}));
  const AttentionSizes halves{.queries = 70, .keys = 75, .head = 64, .dtype = DType::f16};
  visit(forcing("pairs", attending(halves)));
  // Scores past 60,000.
  visit(forcing("pairs 64x32", scaling(0, 200, scaling(1, 200, attending(halves)))));
  visit(attending({.queries = 2, .keys = 1, .head = 16}));
  visit(attending({.queries = 19,
                   .keys = 131,
                   .head = 48,
                   .heads = 6,
                   .kv_heads = 2,
                   .dtype = DType::f16,
                   .is_causal = true}));
  visit(attending({.queries = 1, .keys = 35, .head = 9, .dtype = DType::f16, .skew = 1}));
  visit(attending({.queries = 70,
                   .keys = 200,
                   .head = 16,
                   .is_causal = true,
                   .every_variant = true,
                   .window = 37,
                   .has_sinks = true}));
  visit(attending({.queries = 1, .keys = 1100, .head = 16, .is_causal = true, .window = 530}));
  for (const DType dtype : {DType::f32, DType::f16}) {
    visit(attending({.queries = 1,
                     .keys = 301,
                     .head = 64,
                     .width = 40,
                     .heads = 54,
                     .kv_heads = 2,
                     .dtype = dtype,
                     .is_causal = true,
                     .window = 250,
                     .has_sinks = true}));
    visit(attending(
        {.queries = 4, .keys = 150, .head = 64, .dtype = dtype, .is_causal = true, .window = 70}));
  }
  // Heads that end inside a slice.
  visit(
      forcing("sliced tile",
              attending({.queries = 35, .keys = 70, .head = 138, .width = 84, .is_causal = true})));
  visit(forcing(
      "sliced pairs",
      attending({.queries = 35, .keys = 70, .head = 200, .dtype = DType::f16, .is_causal = true})));
  visit(attending_linearly(DType::f32, 9, 128, 72, true));
  visit(attending_linearly(DType::f16, 1, 64, 64, true));
  visit(attending_linearly(DType::f32, 5, 7, 3, false, 1));
}

void quantised_products(const Visit& visit) {
  visit(multiplying_packed({.m = 1, .n = 67, .k = 1056, .every_variant = true}));
  visit(multiplying_packed({.m = 35, .n = 40, .k = 96, .has_zeros = true, .every_variant = true}));
  visit(
      multiplying_packed({.m = 3, .n = 17, .k = 48, .block = 16, .dtype = DType::f16, .skew = 1}));
  visit(multiplying_packed({.m = 130, .n = 129, .k = 256, .block = 128, .dtype = DType::f16}));
  visit(multiplying_packed({.m = 40,
                            .n = 70,
                            .k = 80,
                            .bits = 2,
                            .block = 16,
                            .dtype = DType::f16,
                            .every_variant = true}));
  visit(multiplying_packed({.m = 33,
                            .n = 21,
                            .k = 320,
                            .bits = 8,
                            .block = 64,
                            .dtype = DType::f16,
                            .has_zeros = true,
                            .skew = 1}));
  visit(multiplying_packed({.m = 2, .n = 33, .k = 192, .bits = 8, .block = 64, .has_zeros = true}));
  visit(multiplying_packed({.m = 9, .n = 1, .k = 64, .bits = 2, .skew = 1}));
  visit(multiplying_packed({.m = 4, .n = 21, .k = 96, .bits = 2, .has_zeros = true}));
  visit(multiplying_packed({.m = 1, .n = 37, .k = 192, .may_narrow = true}));
  visit(multiplying_packed(
      {.m = 43, .n = 37, .k = 192, .block = 64, .has_zeros = true, .may_narrow = true}));
  visit(multiplying_by_experts(DType::f16, 1, 67, 256));
  visit(multiplying_by_experts(DType::f32, 37, 19, 40));
  visit(multiplying_bytes(1, 37, 2050));
  visit(multiplying_bytes(33, 35, 1300));
  visit(multiplying_integers(DType::u8, DType::i8, 1, 147, 2051));
  visit(multiplying_integers(DType::u8, DType::u8, 17, 80, 64, 1));
  visit(multiplying_integers(DType::i8, DType::i8, 430, 19, 33));
  visit(multiplying_integers(DType::i8, DType::u8, 4, 1, 1));
  visit(forcing("quads", multiplying_integers(DType::u8, DType::i8, 133, 72, 656)));
  visit(multiplying_integers(DType::u8, DType::i8, 140, 270, 400, 0, true));
  visit(multiplying_integers(DType::u8, DType::i8, 35, 37, 131, 1, true));
  // A pair of products may leave 16 bits past 64 with unsigned bytes, and past 127 with signed
  // ones.
  for (const int largest : {64, 65, 127, 128}) {
    Case test = multiplying_integers(DType::u8, DType::i8, 23, 37, 131, 0, true);
    std::vector<Real> bytes(size_t{23} * 131);
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = i / 7 % 2 == 0 ? 0 : 255;
    std::vector<Real> weights(size_t{131} * 37);
    for (size_t i = 0; i < weights.size(); ++i)
      weights[i] = std::min(largest * (static_cast<int>(i % 37 + i / 37 / 5) % 3 - 1), 127);
    test.name += text(", up to {}", largest);
    test.inputs[0] = Array::of(DType::u8, {23, 131}, bytes);
    test.inputs[2] = Array::of(DType::i8, {131, 37}, weights);
    visit(test);
  }
}

}  // namespace tilewright::testing
