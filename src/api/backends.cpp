#include "api/backends.h"

#include "cpu/backend.h"
#include "gpu/hip/backend.h"
#include "gpu/webgpu/native/driver.h"

namespace tilewright::detail {

namespace {

template <gpu::Vendor kVendor>
constexpr BackendKind of_vendor(std::string_view name) {
  return {name, [] { return hip::list_devices(kVendor); },
          [](int index, const DeviceOptions& options) {
            return hip::open_device(kVendor, index, options);
          }};
}

[[maybe_unused]] constexpr BackendKind left_out(std::string_view name) {
  return {name, []() -> std::vector<DeviceInfo> { fail("this build of Tilewright leaves it out"); },
          nullptr};
}

}  // namespace

// HIP comes after WebGPU, since it has been compiled and never run.
std::span<const BackendKind> backend_kinds() {
  static constexpr auto kKinds = std::to_array<BackendKind>({
#if TILEWRIGHT_CUDA
      of_vendor<gpu::Vendor::cuda>("cuda"),
#else
      left_out("cuda"),
#endif
// In a browser, JavaScript opens the device.
#if TILEWRIGHT_WEBGPU && !defined(__EMSCRIPTEN__)
      {"webgpu", webgpu::list_devices, webgpu::open_device},
#else
      left_out("webgpu"),
#endif
#if TILEWRIGHT_HIP
      of_vendor<gpu::Vendor::hip>("hip"),
#else
      left_out("hip"),
#endif
      {"cpu", cpu::list_devices, cpu::open_device},
  });
  return kKinds;
}

}  // namespace tilewright::detail
