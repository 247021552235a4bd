// The CPU device.
#pragma once

#include "primitive/backend.h"

namespace tilewright::cpu {

std::vector<DeviceInfo> list_devices();
std::unique_ptr<Backend> open_device(int index, const DeviceOptions& options);

}  // namespace tilewright::cpu
