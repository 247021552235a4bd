// Adapters, and a device opened on one with the features and limits that it offers.
#pragma once

#include <mutex>

#include "gpu/kernels/planner.h"
#include "gpu/webgpu/handles.h"

namespace tilewright::webgpu {

class Context {
 public:
  Context(int index, const DeviceOptions& options);

  WGPUDevice device() const { return device_.get(); }

  // WebGPU reports errors through a callback, on the thread of the call that failed.
  // This returns and forgets the calling thread's, or an empty string.
  static std::string take_error();
  // Throws if the thread has an error, or the device has been lost.
  void check(std::string_view action) const;

  // Null if memory has run out.
  Owned<WGPUBuffer> try_create_buffer(int64_t bytes, WGPUBufferUsage usage,
                                      bool is_mapped = false) const;
  Owned<WGPUBuffer> create_buffer(int64_t bytes, WGPUBufferUsage usage,
                                  bool is_mapped = false) const;

  DeviceInfo info;
  WGPULimits limits;
  gpu::Capabilities capabilities;

 private:
  mutable std::mutex mutex_;
  std::string loss_;  // Why the device was lost.
  Owned<WGPUDevice> device_;
};

}  // namespace tilewright::webgpu
