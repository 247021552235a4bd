// Compiled kernels, kept for the life of the device.
#pragma once

#include "core/kernel_cache.h"
#include "gpu/webgpu/driver.h"

namespace tilewright::webgpu {

// Thread-safe.
class Pipelines {
 public:
  struct Key {
    const gpu::Kernel* kernel;
    std::vector<int> windows = {};  // As in WgslOptions.
    auto operator<=>(const Key&) const = default;
  };

  explicit Pipelines(Driver& driver);

  // Those that are new are compiled side by side.
  std::vector<const Object*> find(std::span<const Key> keys);
  std::atomic<int64_t> first_forms = 0, hot_forms = 0;  // That have been compiled.

  // The length of each binding of a buffer that takes several.
  const int64_t window_bytes;

 private:
  Object compile(const Key& key) const;

  Driver& driver_;
  KernelCache<Key, Object> pipelines_;
};

}  // namespace tilewright::webgpu
