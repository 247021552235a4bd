// Compiled kernels, kept for the life of the device.
#pragma once

#include <map>

#include "gpu/webgpu/context.h"

namespace tilewright::webgpu {

struct Pipeline {
  Owned<WGPUBindGroupLayout> layout;
  Owned<WGPUComputePipeline> pipeline;
};

// Thread-safe.
class Pipelines {
 public:
  struct Key {
    const gpu::Kernel* kernel;
    std::vector<int> windows = {};  // As in WgslOptions.
    auto operator<=>(const Key&) const = default;
  };

  explicit Pipelines(const Context& context) : context_(context) {}

  // Those that are new are compiled side by side.
  std::vector<const Pipeline*> find(std::span<const Key> keys);
  int64_t count() const;

  // The length of each binding of a buffer that takes several.
  int64_t window_bytes() const;

 private:
  Pipeline compile(const Key& key) const;

  const Context& context_;
  mutable std::mutex mutex_;
  std::map<Key, Pipeline> pipelines_;
};

}  // namespace tilewright::webgpu
