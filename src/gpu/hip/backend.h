// The CUDA and HIP devices.
#pragma once

#include "gpu/builder/cpp.h"
#include "primitive/backend.h"

namespace tilewright::hip {

// Throws the reason if there is none.
std::vector<DeviceInfo> list_devices(gpu::Vendor vendor);
std::unique_ptr<Backend> open_device(gpu::Vendor vendor, int index, const DeviceOptions& options);

}  // namespace tilewright::hip
