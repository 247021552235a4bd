#include "gpu/webgpu/pipelines.h"

#include "core/arithmetic.h"
#include "core/parallel.h"
#include "core/text.h"
#include "gpu/builder/wgsl.h"

namespace tilewright::webgpu {

int64_t Pipelines::window_bytes() const {
  return power_below(static_cast<int64_t>(context_.limits.maxStorageBufferBindingSize));
}

Pipeline Pipelines::compile(const Key& key) const {
  using Role = gpu::MemoryUse::Role;
  std::vector<WGPUBindGroupLayoutEntry> entries;
  const auto bind = [&](WGPUBufferBindingType type) {
    WGPUBindGroupLayoutEntry& entry = entries.emplace_back();
    entry.binding = entries.size() - 1;
    entry.visibility = WGPUShaderStage_Compute;
    entry.buffer.type = type;
  };
  bind(WGPUBufferBindingType_Uniform);
  for (size_t buffer = 0; const gpu::MemoryUse& memory : key.kernel->memories) {
    if (memory.role == Role::shared) continue;
    for (int windows = key.windows.empty() ? 1 : key.windows[buffer++]; windows > 0; --windows) {
      bind(memory.role == Role::output ? WGPUBufferBindingType_Storage
                                       : WGPUBufferBindingType_ReadOnlyStorage);
    }
  }
  if (entries.size() - 1 > context_.limits.maxStorageBuffersPerShaderStage) {
    fail("the tensors of a {} kernel need {} bindings of {} bytes; {} allows {}", key.kernel->name,
         entries.size() - 1, window_bytes(), context_.info.id,
         context_.limits.maxStorageBuffersPerShaderStage);
  }

  Pipeline result;
  WGPUBindGroupLayoutDescriptor group{};
  group.entryCount = entries.size();
  group.entries = entries.data();
  result.layout.reset(wgpuDeviceCreateBindGroupLayout(context_.device(), &group));
  WGPUBindGroupLayout group_layout = result.layout.get();
  WGPUPipelineLayoutDescriptor groups{};
  groups.bindGroupLayoutCount = 1;
  groups.bindGroupLayouts = &group_layout;
  const Owned<WGPUPipelineLayout> layout(
      wgpuDeviceCreatePipelineLayout(context_.device(), &groups));

  const std::string code = gpu::print_wgsl(*key.kernel, {false, key.windows, window_bytes()});
  WGPUShaderSourceWGSL source{{nullptr, WGPUSType_ShaderSourceWGSL}, view_of(code)};
  const WGPUShaderModuleDescriptor shader{&source.chain, view_of(key.kernel->name)};
  // The kernels bound their own loops and indices, including those that come from data.
  const Owned<WGPUShaderModule> module(wgpuDeviceCreateShaderModuleTrusted(
      context_.device(), &shader, WGPUShaderRuntimeChecks_None));
  context_.check(text("compile a {} kernel", key.kernel->name));

  WGPUComputePipelineDescriptor descriptor{};
  descriptor.layout = layout.get();
  descriptor.compute.module = module.get();
  descriptor.compute.entryPoint = view_of("main");
  result.pipeline.reset(wgpuDeviceCreateComputePipeline(context_.device(), &descriptor));
  context_.check(text("compile a {} kernel", key.kernel->name));
  return result;
}

std::vector<const Pipeline*> Pipelines::find(std::span<const Key> keys) {
  const std::scoped_lock lock(mutex_);
  return find_or_make(pipelines_, keys, [&](const Key& key) { return compile(key); });
}

int64_t Pipelines::count() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(pipelines_);
}

}  // namespace tilewright::webgpu
