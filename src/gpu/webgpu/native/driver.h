// The native WebGPU device, on wgpu.
#pragma once

#include "primitive/backend.h"

namespace tilewright::webgpu {

// Discrete GPUs first, and software adapters last. Throws the reason if there is none.
std::vector<DeviceInfo> list_devices();
std::unique_ptr<Backend> open_device(int index, const DeviceOptions& options);

}  // namespace tilewright::webgpu
