#include "cases/table.h"

namespace tilewright::testing {

namespace {

struct Extras {
  DType dtype = DType::f32;
  bool has_bias = false;
  Activation activation = Activation::none;
  bool every_variant = false;
  int skew = 0;
};

std::optional<Tensor> bias_of(Inputs inputs) {
  return inputs.size() > 2 ? std::optional(inputs[2]) : std::nullopt;
}

std::vector<Array> factors(const Shape& a, const Shape& b, int64_t outputs, const Extras& extras) {
  std::vector inputs = {Array::random(extras.dtype, a), Array::random(extras.dtype, b)};
  if (extras.has_bias) inputs.push_back(Array::random(extras.dtype, {outputs}));
  return inputs;
}

Case multiplying(const Shape& a, const Shape& b, const Extras& extras = {}) {
  return {text("matmul {} {} by {}", extras.dtype, Dims(a), Dims(b)),
          factors(a, b, b.back(), extras),
          [=](Inputs inputs, const Out& out) {
            return matmul(inputs[0], inputs[1], {bias_of(inputs), extras.activation}, out);
          },
          [=](const auto& inputs) { return reference::matmul(inputs, extras.activation); },
          extras.every_variant,
          extras.skew};
}

Case convolving(const Shape& image, const Shape& weights, Conv2dOptions options = {},
                const Extras& extras = {}) {
  options.activation = extras.activation;
  return {text("conv2d {} {} with {}", extras.dtype, Dims(image), Dims(weights)),
          factors(image, weights, weights[0], extras),
          [=](Inputs inputs, const Out& out) {
            Conv2dOptions given = options;
            given.bias = bias_of(inputs);
            return conv2d(inputs[0], inputs[1], given, out);
          },
          [=](const auto& inputs) { return reference::conv2d(inputs, options); },
          extras.every_variant,
          extras.skew};
}

// Each row of A has a stretch near 60,000 and one near -60,000, and the rows of B that meet them
// are the same. So runs in f16 overflow, and the sums do not.
Case cancelling(int64_t m, int64_t n, int64_t k) {
  constexpr int64_t kStretch = 24;
  Case test = multiplying({m, k}, {k, n}, {.dtype = DType::f16});
  std::vector<Real> a = test.inputs[0].values();
  std::vector<Real> b = test.inputs[1].values();
  for (int64_t row = 0; row < m; row += 3) {
    std::fill_n(&a[row * k], kStretch, 60000);
    std::fill_n(&a[row * k + k - kStretch], kStretch, -60000);
  }
  std::copy_n(b.begin(), kStretch * n, b.end() - kStretch * n);
  test.inputs = {Array::of(DType::f16, {m, k}, a), Array::of(DType::f16, {k, n}, b)};
  return test;
}

}  // namespace

void matmuls(const Visit& visit) {
  visit(multiplying({2, 133, 200}, {2, 200, 136},
                    {.has_bias = true, .activation = Activation::relu, .every_variant = true}));
  visit(multiplying({25, 2049}, {2049, 33}, {.every_variant = true}));
  for (const int64_t edge : {31, 32, 33, 63, 64, 66, 127, 128, 129})
    visit(multiplying({edge, 193 - edge}, {193 - edge, edge + 64}));
  visit(multiplying({25, 2048}, {2048, 32}));
  visit(multiplying({64, 20000}, {20000, 64}, {.has_bias = true}));
  visit(multiplying({1100, 40}, {40, 1100}));
  visit(multiplying({70, 800}, {800, 700}, {.has_bias = true}));
  visit(multiplying({1, 1000}, {1000, 300}, {.has_bias = true}));
  visit(multiplying({300, 1000}, {1000, 1}));
  visit(multiplying({1, 5000}, {5000, 1}));
  visit(multiplying({90, 1}, {1, 70}));
  visit(multiplying({2, 0}, {0, 3}));
  visit(multiplying({500, 3, 4}, {500, 4, 3}));
  visit(multiplying({3, 1, 40, 48}, {2, 48, 52}));
  visit(multiplying({3, 40, 96}, {96, 80}, {.skew = 1}));
  for (const Activation activation : {Activation::sigmoid, Activation::tanh, Activation::gelu}) {
    visit(multiplying({70, 40}, {40, 72}, {.has_bias = true, .activation = activation}));
  }
  for (const DType dtype : {DType::f16, DType::bf16, DType::f64, DType::i32}) {
    visit(multiplying({136, 200}, {200, 144}, {.dtype = dtype, .has_bias = true}));
    visit(multiplying({67, 131}, {131, 69}, {.dtype = dtype}));
  }
  visit(forcing("pairs", cancelling(133, 136, 328)));
  visit(forcing("pairs 64x64x32", multiplying({67, 131}, {131, 69}, {.dtype = DType::f16})));
}

void convolutions(const Visit& visit) {
  const Conv2dOptions padded{.padding = {1, 1, 1, 1}};
  visit(convolving({2, 24, 13, 11}, {40, 24, 3, 3}, padded,
                   {.has_bias = true, .activation = Activation::relu, .every_variant = true}));
  visit(convolving({2, 24, 13, 11}, {40, 24, 3, 3}, padded,
                   {.has_bias = true, .activation = Activation::sigmoid}));
  visit(convolving({1, 3, 37, 41}, {16, 3, 7, 7}, {.stride = {2, 2}, .padding = {3, 3, 3, 3}}));
  visit(convolving({1, 5, 17, 19}, {7, 5, 2, 3},
                   {.stride = {3, 1}, .padding = {0, 4, 2, 1}, .dilation = {2, 3}},
                   {.has_bias = true, .skew = 1}));
  visit(convolving({2, 12, 9, 9}, {18, 4, 3, 3}, {.padding = {1, 0, 1, 0}, .groups = 3},
                   {.has_bias = true}));
  visit(convolving({2, 16, 13, 11}, {40, 8, 3, 3}, {.padding = {1, 1, 1, 1}, .groups = 2},
                   {.every_variant = true}));
  visit(convolving({1, 256, 7, 7}, {64, 256, 3, 3}, padded));
  visit(convolving({1, 2048, 5, 5}, {32, 2048, 1, 1}, {}, {.has_bias = true}));
  visit(convolving({2, 16, 10, 9}, {24, 16, 1, 1}, {.stride = {2, 2}}));
  visit(convolving({1, 4, 3, 3}, {4, 4, 1, 1}, padded));
  visit(convolving({0, 4, 5, 5}, {4, 4, 3, 3}));
  for (const DType dtype : {DType::f32, DType::f16, DType::f64}) {
    const Extras extras{
        .dtype = dtype, .has_bias = true, .activation = Activation::relu, .every_variant = true};
    visit(convolving({2, 20, 14, 15}, {20, 1, 3, 3}, {.padding = {1, 1, 1, 1}, .groups = 20},
                     extras));
    visit(convolving({1, 7, 16, 16}, {7, 1, 7, 7},
                     {.stride = {2, 2}, .padding = {3, 3, 3, 3}, .groups = 7}, extras));
    visit(convolving({1, 4, 9, 9}, {12, 1, 3, 2}, {.dilation = {2, 2}, .groups = 4}, extras));
    visit(convolving({1, 16, 12, 12}, {32, 16, 3, 3}, padded, {.dtype = dtype}));
  }
  for (const int64_t channels : {3, 24}) {
    visit(forcing("pairs 64x64x32", convolving({2, channels, 13, 11}, {40, channels, 3, 3}, padded,
                                               {.dtype = DType::f16, .has_bias = true})));
  }
}

}  // namespace tilewright::testing
