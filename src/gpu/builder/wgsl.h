// Prints a kernel as WGSL. The arguments are binding 0, and the buffers follow.
#pragma once

#include <span>
#include <string>

#include "gpu/builder/printer.h"

namespace tilewright::gpu {

struct WgslOptions {
  // The standard wants `enable` directives that wgpu's compiler rejects.
  bool directives = true;
  // A buffer too large for one binding takes several, each `window_bytes` long. This holds their
  // number for each buffer, and may be empty if all take one.
  std::vector<int> windows = {};
  int64_t window_bytes = 0;
};

std::string print_wgsl(const Kernel& kernel, const WgslOptions& options = {});

// The size of the elements that a buffer is declared with. A binding's size is a multiple of it.
constexpr int kWgslWidestElement = 16;

// What WGSL lacks or leaves undefined: 64-bit integers, NaN, and functions at their extremes.
std::span<const Helper> wgsl_helpers();

}  // namespace tilewright::gpu
