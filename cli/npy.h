// NumPy's .npy files.
#pragma once

#include <filesystem>

#include "tilewright/tensor.h"

namespace tilewright::cli {

// Versions 1 to 3, in either memory order and either byte order. The tensor is on the CPU.
Tensor parse_npy(std::string_view file);
Tensor read_npy(const std::filesystem::path& path);

// The format has no bf16, so that is written as f32.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace tilewright::cli
