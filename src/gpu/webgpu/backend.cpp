#include "gpu/webgpu/backend.h"

namespace tilewright::webgpu {

std::unique_ptr<Backend> backend_on(std::unique_ptr<Driver> driver) {
  return std::make_unique<WebGpu>(std::move(driver));
}

Driver& driver_of(Backend& device) { return *static_cast<WebGpu&>(device).driver; }

}  // namespace tilewright::webgpu
