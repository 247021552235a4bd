// A WebGPU device that is not present. Models can be loaded and explained for it, and nothing runs.
#pragma once

#include "gpu/capabilities.h"
#include "primitive/backend.h"

namespace tilewright::gpu {

std::unique_ptr<Backend> absent_device(const KnownGpu& known);

}  // namespace tilewright::gpu
