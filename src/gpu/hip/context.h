// An open CUDA or HIP device: its context, its stream, and its compiled kernels.
#pragma once

#include "core/kernel_cache.h"
#include "gpu/hip/api.h"
#include "gpu/kernels/planner.h"

namespace tilewright::hip {

class Context {
 public:
  Context(Vendor vendor, int index, const DeviceOptions& options);

  // Makes the device the thread's current one, and then restores the caller's.
  class Current {
   public:
    explicit Current(const Context& context);
    ~Current();
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

   private:
    const Driver& driver_;
    int callers_device_ = 0;  // On HIP, where popping a context does not bring it back.
  };

  // Those that are new are compiled side by side, or read from the cache on disk.
  std::vector<const Handle*> functions(std::span<const gpu::Kernel* const> kernels);
  int64_t function_count() const { return functions_.count(); }

  const Driver& driver;
  DeviceInfo info;
  gpu::Capabilities capabilities;
  Handle stream = nullptr;

 private:
  Handle load(const gpu::Kernel& kernel) const;

  int index_;
  Handle context_ = nullptr;
  std::string architecture_;
  KernelCache<const gpu::Kernel*, Handle> functions_;
};

}  // namespace tilewright::hip
