// The WebGPU device of a page. JavaScript makes the calls, in web/src/bridge.ts.
#pragma once

#include "gpu/webgpu/driver.h"

namespace tilewright::webgpu {

// `device` is the number that JavaScript knows it by.
std::unique_ptr<Backend> open_in_browser(int device, DeviceInfo info,
                                         const gpu::Capabilities& capabilities);

}  // namespace tilewright::webgpu
