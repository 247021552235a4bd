#include "gpu/webgpu/pipelines.h"

#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/builder/wgsl.h"

namespace tilewright::webgpu {

Pipelines::Pipelines(Driver& driver)
    : window_bytes(power_below(driver.info().limits.at("max_binding_bytes"))), driver_(driver) {}

Object Pipelines::compile(const Key& key) const {
  using Role = gpu::MemoryUse::Role;
  std::vector<Access> bindings = {Access::uniform};
  for (size_t buffer = 0; const gpu::MemoryUse& memory : key.kernel->memories) {
    if (memory.role == Role::shared) continue;
    bindings.insert(bindings.end(), key.windows.empty() ? 1 : key.windows[buffer++],
                    memory.role == Role::output ? Access::write : Access::read);
  }
  const DeviceInfo& device = driver_.info();
  if (std::ssize(bindings) - 1 > device.limits.at("max_bindings")) {
    fail(ErrorCode::unsupported,
         "the tensors of a {} kernel need {} bindings of {} bytes; {} allows {}", key.kernel->name,
         bindings.size() - 1, window_bytes, device.id, device.limits.at("max_bindings"));
  }
  return driver_.compile(
      key.kernel->name,
      gpu::print_wgsl(*key.kernel, {driver_.is_browser(), key.windows, window_bytes}), bindings);
}

std::vector<const Object*> Pipelines::find(std::span<const Key> keys) {
  return pipelines_.find(keys, [&](const Key& key) {
    Object pipeline = compile(key);
    ++(key.kernel->loop_length > 0 ? hot_forms : first_forms);
    return pipeline;
  });
}

}  // namespace tilewright::webgpu
