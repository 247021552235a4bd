// The source of a plan's kernels, for reading or for compiling elsewhere.
#pragma once

#include <map>
#include <string>

#include "gpu/kernels/planner.h"

namespace tilewright::gpu {

struct Dialect {
  // "wgsl", "cuda" or "hip".
  static Dialect named(const std::string& name);

  std::string_view extension;
  Capabilities device;  // A typical one. For WGSL, the least that WebGPU promises.
  std::string (*print)(const Kernel&);
};

// By file name.
std::map<std::string, std::string> emit_sources(std::span<const Step> steps,
                                                const Dialect& dialect);

// The steps' shaders for WebGPU devices with and without each optional feature. A shader is given
// only once in a process.
std::vector<std::string> standard_wgsl(std::span<const Step> steps, bool every_variant);

}  // namespace tilewright::gpu
