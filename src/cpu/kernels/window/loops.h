// The inner loop of pools and depthwise convolutions.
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
};
using WindowLoop = void (*)(const WindowRun& run);
WindowLoop window_loop(std::optional<Pool::Kind> pool, DType type);

}  // namespace tilewright::cpu
