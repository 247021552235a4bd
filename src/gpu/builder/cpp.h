// Prints a kernel as C++ for CUDA or HIP. It takes its arguments as one struct, and then its
// buffers. Its workgroup memory is given at launch.
#pragma once

#include "gpu/builder/printer.h"

namespace tilewright::gpu {

enum class Vendor : uint8_t { cuda, hip };

std::string print_cpp(const Kernel& kernel, Vendor vendor);

}  // namespace tilewright::gpu
