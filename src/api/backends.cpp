#include "api/backends.h"

#include "cpu/backend.h"
#include "gpu/webgpu/backend.h"

namespace tilewright::detail {

std::span<const BackendKind> backend_kinds() {
  static constexpr auto kKinds = std::to_array<BackendKind>({
      {"webgpu", webgpu::list_devices, webgpu::open_device},
      {"cpu", cpu::list_devices, cpu::open_device},
  });
  return kKinds;
}

}  // namespace tilewright::detail
