// The native WebGPU device, on wgpu.
#pragma once

#include "gpu/webgpu/driver.h"

namespace tilewright::webgpu {

// Discrete GPUs first, and software adapters last. Throws the reason if there is none.
std::vector<DeviceInfo> list_devices();
std::unique_ptr<Driver> open_driver(int index, const DeviceOptions& options);
inline std::unique_ptr<Backend> open_device(int index, const DeviceOptions& options) {
  return backend_on(open_driver(index, options));
}

// For tests, a value of DeviceOptions::limits under which small tensors take several bindings,
// grids wrap, transfers and launches go in pieces, and work is split as for a large GPU.
constexpr const char* kCrampedLimits = "cramped";
// For tests, the WGPUDevice of a device that was opened here.
void* handle_of(Backend& device);

}  // namespace tilewright::webgpu
