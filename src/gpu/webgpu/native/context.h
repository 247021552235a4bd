// Adapters, and a device opened on one with the features and limits that it offers.
#pragma once

#include <mutex>

#include "core/arithmetic.h"
#include "gpu/webgpu/driver.h"
#include "gpu/webgpu/native/handles.h"

namespace tilewright::webgpu {

class Context {
 public:
  Context(int index, const DeviceOptions& options);

  WGPUDevice device() const { return device_.get(); }

  // The caller's own device has the caller's error callback. While one of these lives, errors come
  // here instead, and other threads wait.
  class Watch {
   public:
    explicit Watch(const Context& context);
    Watch(const Watch&) = delete;
    ~Watch();

   private:
    const Context& context_;
  };

  // WebGPU reports errors through a callback, on the thread of the call that failed.
  // This returns and forgets the calling thread's, or an empty string.
  std::string take_error() const;
  // Throws if the thread has an error, or the device has been lost.
  void check(std::string_view action) const;

  bool is_lost() const;
  // Every later check fails with this reason.
  void lose(const std::string& reason) const;

  // Null if memory has run out.
  Owned<WGPUBuffer> try_create_buffer(int64_t bytes, WGPUBufferUsage usage,
                                      bool is_mapped = false) const;
  Owned<WGPUBuffer> create_buffer(int64_t bytes, WGPUBufferUsage usage,
                                  bool is_mapped = false) const;

  DeviceInfo info;
  WGPULimits limits;
  gpu::Capabilities capabilities;
  int64_t grid_side = gpu::kMaxGridSide;
  int64_t upload_bytes = 2 * kMiB, download_bytes = 32 * kMiB;  // The most in one piece.

 private:
  void open(int index, const DeviceOptions& options);
  void push_scopes() const;
  void pop_scopes() const;

  const bool is_borrowed_;
  mutable std::recursive_mutex watch_mutex_;
  mutable std::mutex mutex_;
  mutable std::string loss_;  // Why the device was lost.
  Owned<WGPUDevice> device_;
};

}  // namespace tilewright::webgpu
