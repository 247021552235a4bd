#include "ops/winograd.h"

#include "core/arithmetic.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/shape.h"

namespace tilewright::ops {

namespace {

constexpr int kTaps = 3;

Size tiles_of(const Sizes& shape) {
  return shape[0] * ceil_div(shape[1], Winograd::kTile) * ceil_div(shape[2], Winograd::kTile);
}

// G ⊗ G, where G takes a row of the window to the points 0, 1, -1, 2, -2 and infinity.
std::vector<float> weight_transform() {
  constexpr std::array<std::array<double, kTaps>, Winograd::kSide> kG = {
      {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 24}}};
  constexpr double kDivisor = 24 * 24;
  std::vector<float> matrix;
  for (int point = 0; point < Winograd::kPoints; ++point) {
    for (const double down : kG[point / Winograd::kSide]) {
      for (const double across : kG[point % Winograd::kSide])
        matrix.push_back(static_cast<float>(down * across / kDivisor));
    }
  }
  return matrix;
}

}  // namespace

bool winograd_pays(const Value& image, const Value& weights, const Window& window,
                   const Sizes& shape, const WinogradLimits& limits) {
  // With fewer channels, moving the transforms costs what they save.
  const bool is_half = limits.takes_f16 && image.dtype == DType::f16;
  const int64_t least_channels = is_half ? 128 : 64;
  constexpr int64_t kMostBytes = 128 * kMiB;  // Of a transform. One binding holds it on any device.
  const Dims ones = {1, 1};
  const graph::Graph& graph = *image.graph;
  if (limits.least_tiles == INT64_MAX || (image.dtype != DType::f32 && !is_half) ||
      window.size != Dims{kTaps, kTaps} || window.stride != ones || window.dilation != ones ||
      !graph.is_constant(weights) || graph.is_constant(image) || graph.nodes[image.node].is_known)
    return false;
  const auto [narrow, wide] = std::minmax({int64_t{image.shape()[3]}, int64_t{shape[3]}});
  if (narrow < least_channels) return false;
  const Size tiles = tiles_of(shape);
  return tiles >= std::max(limits.least_tiles, limits.least_multiplies / (narrow * wide)) &&
         tiles <= kMostBytes / (wide * Winograd::kPoints * size_of(DType::f32));
}

Value winograd_product(const Value& image, const Value& weights, const Window& window,
                       const Sizes& shape) {
  graph::Graph& graph = *image.graph;
  const Size channels = image.shape()[3];
  const Value points =
      graph.emit(DType::f32, Layout::row_major({Winograd::kPoints, tiles_of(shape), channels}),
                 Step{.primitive = Winograd{window}, .inputs = {image.operand()}});
  const Value transform = reshape(graph.literal(weight_transform()), {Winograd::kPoints, -1});
  const Value transformed =
      matmul(transform, cast(reshape(weights, {kTaps * kTaps, -1}), DType::f32));
  return matmul(points, reshape(transformed, {Winograd::kPoints, channels, shape[3]}));
}

}  // namespace tilewright::ops
