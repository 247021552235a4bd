// Fourier transforms, their windows, and random numbers.
#include <bit>
#include <cmath>
#include <numbers>

#include "onnx/operators/registry.h"
#include "ops/functions.h"
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

constexpr double kTwoPi = 2 * std::numbers::pi;

Value counting(graph::Graph& graph, int64_t count) {
  return cast(arange(graph, count), DType::f64);
}

// The real and imaginary parts of the roots of unity to the powers row * column. As constants, they
// are computed in f64.
std::array<Value, 2> roots(const Value& like, int64_t rows, int64_t columns, int64_t order,
                           double sign) {
  const Value powers = unsqueeze(counting(*like.graph, rows), {1}) * counting(*like.graph, columns);
  const Value quarters = remainder(powers, scalar(powers, order)) * 4 / order;
  const auto exact = [&](const Value& value) {
    return where(equal(quarters, floor(quarters)), round(value), value);
  };
  const Value real = exact(cos(quarters * (kTwoPi / 4)));
  // Exporters spell atan2 with `imaginary > 0`, so a negative real bin would have a phase of -pi,
  // where PyTorch gives pi. A rotation far below the rounding error puts it on that side.
  constexpr double kLean = 0x1p-60;
  return {cast(real, like.dtype),
          cast((exact(sin(quarters * (kTwoPi / 4))) + real * kLean) * sign, like.dtype)};
}

Value transform(const Value& x, int64_t bins, double sign);

// Of values whose last axis holds a real part and an imaginary one.
Value complex_product(const Value& x, const Value& real, const Value& imaginary) {
  const Value a = pick(x, -1, 0);
  const Value b = pick(x, -1, 1);
  return stack(std::array{a * real - b * imaginary, a * imaginary + b * real}, -1);
}

// Bluestein's: between two chirps, a transform of any length is a convolution, which transforms of
// a power of two compute.
Value chirp_transform(const Value& x, int64_t bins, double sign) {
  const int64_t length = x.shape()[x.rank() - 2];
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length)));
  const Value places = counting(*x.graph, padded);
  const Value distances = minimum(places, padded - places);
  const Value angles = remainder(distances * distances, scalar(places, 2 * length)) *
                       (sign * kTwoPi / 2 / static_cast<double>(length));
  const auto chirped = [&](const Value& values) {
    const Value first = slice(angles, 0, 0, values.shape()[values.rank() - 2]);
    return complex_product(values, cast(cos(first), x.dtype), cast(sin(first), x.dtype));
  };
  const Value filter = cast(
      transform(stack(std::array{cos(angles), -sin(angles)}, -1), padded, -1) / padded, x.dtype);
  const Value spectrum = transform(pad_to(chirped(pad_to(x, -1, 2)), -2, padded), padded, -1);
  return chirped(
      transform(complex_product(spectrum, pick(filter, -1, 0), pick(filter, -1, 1)), bins, 1));
}

// The first `bins` of the transform of [..., length, 1 or 2]. A long one is split in two factors,
// as Cooley and Tukey did.
Value transform(const Value& x, int64_t bins, double sign) {
  constexpr int64_t kDirectLength = 512;
  const Sizes leading = x.shape().slice(0, x.rank() - 2);
  const int64_t length = x.shape()[x.rank() - 2];
  const int64_t parts = x.shape().back();
  auto factor = static_cast<int64_t>(std::sqrt(length));
  while (length % factor != 0) --factor;
  if (length > kDirectLength && factor == 1) return chirp_transform(x, bins, sign);
  if (length <= kDirectLength) {
    const auto [real, imaginary] = roots(x, length, bins, length, sign);
    const Value matrix = stack(
        std::array{stack(std::array{real, imaginary}, 2), stack(std::array{-imaginary, real}, 2)},
        1);
    return reshape(matmul(reshape(x, leading + Dims{length * parts}),
                          reshape(slice(matrix, 1, 0, parts), {length * parts, 2 * bins})),
                   leading + Dims{bins, 2});
  }
  const int64_t other = length / factor;
  const Value inner = transform(
      move_axis(reshape(x, {leading.product(), other, factor, parts}), 1, 2), other, sign);
  const auto [real, imaginary] = roots(x, factor, other, length, sign);
  const Value outer =
      transform(move_axis(complex_product(inner, real, imaginary), 1, 2), factor, sign);
  return slice(reshape(move_axis(outer, 1, 2), leading + Dims{length, 2}), -2, 0, bins);
}

Value checked_signal(const Value& x) {
  require_float(x);
  if (x.rank() < 2 || x.shape().back() < 1 || x.shape().back() > 2)
    fail(
        "the signal has shape {}; its last axis must hold a real part, or that and an imaginary "
        "one",
        x.shape());
  return widened(x);
}

Outputs dft_operator(const Node& node) {
  Value x = checked_signal(node.input(0));
  const int axis = checked_axis(
      node.given(2) ? node.single_integer(2) : node.integer("axis", node.opset < 20 ? 1 : -2),
      x.rank());
  if (axis == x.rank() - 1) fail("the axis is {}; it must not be the last", axis);
  x = move_axis(x, axis, -2);
  const bool is_inverse = node.flag("inverse");
  const bool gives_reals = is_inverse && node.flag("onesided");
  const int64_t given = x.shape()[x.rank() - 2];
  const int64_t length =
      node.given(1) ? node.single_integer(1) : (gives_reals ? 2 * (given - 1) : given);
  if (length < 1) fail("the length is {}; it must be positive", length);
  if (gives_reals) {
    // Each bin stands for its mirror image too.
    x = pad_to(x, -2, length / 2 + 1);
    const Value bins = coordinates(node.graph, x.shape(), -2);
    x = where(equal(bins, 0) | equal(bins * 2, length), x, x * 2);
  }
  Value y = transform(pad_to(x, -2, length),
                      node.flag("onesided") && !is_inverse ? length / 2 + 1 : length,
                      is_inverse ? 1 : -1);
  if (gives_reals) y = slice(y, -1, 0, 1);
  return cast(move_axis(is_inverse ? y / length : y, -2, axis), node.input(0).dtype);
}

Outputs stft_operator(const Node& node) {
  const Value& signal = node.input(0);
  const Value x = checked_signal(signal.rank() == 2 ? unsqueeze(signal, {2}) : signal);
  require_rank(x, 3, "the signal");
  const int64_t length = node.given(3) ? node.single_size(3) : node.input(2).count();
  Value frames = move_axis(windows(x, 1, length, node.single_integer(1)), -1, -2);
  if (node.given(2)) frames = frames * reshape(cast(node.input(2), x.dtype), {length, 1});
  return cast(transform(frames, node.flag("onesided", true) ? length / 2 + 1 : length, -1),
              signal.dtype);
}

Value cosine_window(const Node& node, std::array<double, 3> terms) {
  const int64_t size = node.single_integer(0);
  const Value angles =
      counting(node.graph, size) * kTwoPi / (node.flag("periodic", true) ? size : size - 1);
  return cast(terms[0] - terms[1] * cos(angles) + terms[2] * cos(angles * 2),
              node.type("output_datatype", DType::f32));
}

Outputs hann_window_operator(const Node& node) { return cosine_window(node, {0.5, 0.5, 0}); }
Outputs hamming_window_operator(const Node& node) {
  if (node.opset < 29) return cosine_window(node, {25.0 / 46, 21.0 / 46, 0});
  return cosine_window(node, {node.real("alpha", 0.54F), node.real("beta", 0.46F), 0});
}
Outputs blackman_window_operator(const Node& node) {
  return cosine_window(node, {0.42, 0.5, 0.08});
}

Outputs mel_weight_matrix_operator(const Node& node) {
  const int64_t bands = node.single_integer(0);
  const int64_t length = node.single_integer(1);
  const auto mel = [&](size_t index) {
    return 2595 * std::log10(1 + node.single_real(index) / 700);
  };
  const Value mels = mel(3) + counting(node.graph, bands + 2) *
                                  ((mel(4) - mel(3)) / static_cast<double>(bands + 2));
  const Value edges =
      floor((length + 1) * 700 * (binary(Op::power, 10, mels / 2595) - 1) / node.single_real(2));
  const Value low = slice(edges, 0, 0, bands);
  const Value centre = slice(edges, 0, 1, bands + 1);
  const Value high = slice(edges, 0, 2, bands + 2);
  const Value bins = unsqueeze(counting(node.graph, length / 2 + 1), {1});
  const Value weights = where(equal(bins, centre), 1,
                              maximum(where(bins < centre, (bins - low) / maximum(centre - low, 1),
                                            (high - bins) / maximum(high - centre, 1)),
                                      0));
  return cast(weights, node.type("output_datatype", DType::f32));
}

// The finaliser of MurmurHash3.
Value scramble(Value bits) {
  for (const auto& [amount, factor] : {std::pair(16, 0x85EBCA6BU), {13, 0xC2B2AE35U}})
    bits = (bits ^ binary(Op::shift_right, bits, amount)) * factor;
  return bits ^ binary(Op::shift_right, bits, 16);
}

// Of f32, between 0 and 1 and at neither. Each stream is independent.
Value uniform(const Node& node, const Sizes& shape, int stream = 0) {
  const Value key = scramble(scramble(node.input(node.inputs.size() - 1) * 2 + stream) ^
                             number_bits(node.real("seed", 0), DType::f32));
  const Value places =
      bitcast(cast(arange(node.graph, checked_bytes(shape, 1)), DType::i32), DType::u32);
  return reshape(
      (cast(binary(Op::shift_right, scramble((places * 0x9E3779B1U) ^ key), 9), DType::f32) + 0.5) *
          0x1p-23,
      shape);
}

template <bool kNormal>
Outputs random_operator(const Node& node) {
  const bool is_like = node.inputs.size() > 1;
  const Sizes shape =
      is_like ? node.input(0).shape() : Sizes(node.attribute<std::vector<int64_t>>("shape"));
  // The method of Box and Muller.
  const Value values = kNormal
                           ? sqrt(log(uniform(node, shape)) * -2) *
                                     cos(uniform(node, shape, 1) * kTwoPi) * node.real("scale", 1) +
                                 node.real("mean", 0)
                           : uniform(node, shape) * (node.real("high", 1) - node.real("low", 0)) +
                                 node.real("low", 0);
  return cast(values, node.type("dtype", is_like ? node.input(0).dtype : DType::f32));
}

Outputs bernoulli_operator(const Node& node) {
  const Value& x = node.input(0);
  return cast(uniform(node, x.shape()) < cast(x, DType::f32), node.type("dtype", x.dtype));
}

// With Gumbel noise, the largest is a draw from the softmax.
Outputs multinomial_operator(const Node& node) {
  require_rank(node.input(0), 2);
  const Value logits = unsqueeze(cast(node.input(0), DType::f32), {1});
  const Value noise =
      uniform(node, {logits.shape()[0], node.integer("sample_size", 1), logits.shape()[2]});
  return cast(arg_reduce(Op::maximum, logits - log(-log(noise)), 2, false),
              node.type("dtype", DType::i32));
}

constexpr auto kRandom = Operator::Kind::random;

constexpr auto kSignalOperators = std::to_array<Operator>({
    {"Bernoulli", bernoulli_operator, 1, "dtype seed", 1, kRandom},
    {"BlackmanWindow", blackman_window_operator, 1, "output_datatype periodic"},
    {"DFT", dft_operator, 3, "axis inverse onesided"},
    {"HammingWindow", hamming_window_operator, 1, "alpha beta output_datatype periodic"},
    {"HannWindow", hann_window_operator, 1, "output_datatype periodic"},
    {"MelWeightMatrix", mel_weight_matrix_operator, 5, "output_datatype"},
    {"Multinomial", multinomial_operator, 1, "dtype sample_size seed", 1, kRandom},
    {"RandomNormal", random_operator<true>, 0, "dtype mean scale seed shape", 1, kRandom},
    {"RandomNormalLike", random_operator<true>, 1, "dtype mean scale seed", 1, kRandom},
    {"RandomUniform", random_operator<false>, 0, "dtype high low seed shape", 1, kRandom},
    {"RandomUniformLike", random_operator<false>, 1, "dtype high low seed", 1, kRandom},
    {"STFT", stft_operator, 4, "onesided"},
});

}  // namespace

std::span<const Operator> signal_operators() { return kSignalOperators; }

}  // namespace tilewright::onnx
