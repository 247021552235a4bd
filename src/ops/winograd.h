// A 3 by 3 convolution in a quarter of the multiplications. See Winograd in primitive/step.h.
#pragma once

#include "graph/graph.h"

namespace tilewright::ops {

// Where it pays. With fewer tiles, reading the transformed weights costs what it saves, since they
// are four times as large. The multiplications of each point must repay two further kernels.
struct WinogradLimits {
  int64_t least_tiles = INT64_MAX, least_multiplies = 0;
  bool takes_f16 = false;  // It works in f32, so it does not pay beside matrix units.
};
constexpr WinogradLimits kCpuWinograd = {32, int64_t{1} << 18};
constexpr WinogradLimits kGpuWinograd = {128, int64_t{1} << 23};

// The image and the weights are as a Conv takes them, and `shape` is that of its result.
bool winograd_pays(const graph::Value& image, const graph::Value& weights, const Window& window,
                   const Sizes& shape, const WinogradLimits& limits);
graph::Value winograd_product(const graph::Value& image, const graph::Value& weights,
                              const Window& window, const Sizes& shape);

}  // namespace tilewright::ops
