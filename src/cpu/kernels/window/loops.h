// The inner loops of pools, and of depthwise and Winograd convolutions.
#pragma once

#include "cpu/kernels/common/loops.h"

namespace tilewright::cpu {

// The windows of evenly spaced pixels, which all have the same taps inside the image.
struct WindowRun {
  const std::byte* image;
  const std::byte* weights;                      // Null for a pool.
  std::span<const std::array<int64_t, 2>> taps;  // Offsets in the image and the weights.
  int64_t pixels, pixel_stride, channels;
  double scale;
  std::byte* target;  // [pixels, channels].
  // For a convolution of f32, if it has one with no addend. It is at the first channel.
  const TileEpilogue* epilogue = nullptr;
};
using WindowLoop = void (*)(const WindowRun& run);
WindowLoop window_loop(std::optional<Pool::Kind> pool, DType type);

// Winograd's transforms of one tile, for all its channels.
struct WinogradLoops {
  using Pixels = std::array<const float*, Winograd::kPoints>;
  // `pitch` is the distance between points.
  void (*to_points)(const Pixels& pixels, int64_t channels, float* points, int64_t pitch);
  // Gives [kTile, kTile, channels], and whether all of that is finite.
  bool (*to_pixels)(const float* points, int64_t pitch, int64_t channels, float* pixels);
};
WinogradLoops winograd_loops();

}  // namespace tilewright::cpu
