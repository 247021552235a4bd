// The source of a plan's kernels, for reading or for compiling elsewhere.
#pragma once

#include <map>
#include <string>

#include "gpu/kernels/planner.h"

namespace tilewright::gpu {

// By file name. The kernels are those for a typical device of that dialect.
std::map<std::string, std::string> emit_sources(std::span<const Step> steps, const std::string& dialect);

}  // namespace tilewright::gpu
