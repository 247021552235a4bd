#include "api/backends.h"

#include "cpu/backend.h"
#include "gpu/hip/backend.h"
#include "gpu/webgpu/backend.h"

namespace tilewright::detail {

namespace {

template <gpu::Vendor kVendor>
constexpr BackendKind of_vendor(std::string_view name) {
  return {name, [] { return hip::list_devices(kVendor); },
          [](int index, const DeviceOptions& options) {
            return hip::open_device(kVendor, index, options);
          }};
}

}  // namespace

// HIP comes after WebGPU, since it has been compiled and never run.
std::span<const BackendKind> backend_kinds() {
  static constexpr auto kKinds = std::to_array<BackendKind>({
      of_vendor<gpu::Vendor::cuda>("cuda"),
      {"webgpu", webgpu::list_devices, webgpu::open_device},
      of_vendor<gpu::Vendor::hip>("hip"),
      {"cpu", cpu::list_devices, cpu::open_device},
  });
  return kKinds;
}

}  // namespace tilewright::detail
