// Says what a file seems to be, for the message when it is not what was wanted.
#pragma once

#include <optional>
#include <span>
#include <string_view>

namespace tilewright {

// Such as "a gzip archive; unpack it first". Nothing for what may be an ONNX file or a .npy one.
std::optional<std::string_view> guess_file_kind(std::span<const std::byte> bytes);

inline constexpr std::string_view kLfsPointer =
    "a Git LFS pointer; run `git lfs pull` to fetch the file";

}  // namespace tilewright
