// The CPU device.
#pragma once

#include "cpu/thread_pool.h"
#include "primitive/backend.h"

namespace tilewright::cpu {

std::vector<DeviceInfo> list_devices();
std::unique_ptr<Backend> open_device(int index, const DeviceOptions& options);
ThreadPool& threads_of(Backend& cpu);

}  // namespace tilewright::cpu
