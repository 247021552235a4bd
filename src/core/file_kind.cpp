#include "core/file_kind.h"

#include <algorithm>
#include <array>

namespace tilewright {

namespace {

struct Signature {
  size_t offset;
  std::string_view mark, kind;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "version https://git-lfs", kLfsPointer},
    {0, "\x1f\x8b", "a gzip archive; unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "a Zstandard archive; unpack it first"},
    {1, "7zXZ", "an xz archive; unpack it first"},
    {0, "BZh", "a bzip2 archive; unpack it first"},
    {257, "ustar", "a tar archive; unpack it first"},
    {4, "ORTM", "a model in ONNX Runtime's own .ort format; use the .onnx file that it came from"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
    {0, "GGUF", "a GGUF model; export the model to ONNX"},
    {1, "HDF", "an HDF5 file, as Keras saves; export the model to ONNX"},
    {0, "\x80\x02", "a pickle, as PyTorch saves; export the model to ONNX"},
    {0, "\x80\x04", "a pickle; export the model to ONNX"},
    {5, std::string_view("\0\0\0{\"", 5), "a safetensors file; export the model to ONNX"},
});

}  // namespace

std::optional<std::string_view> guess_file_kind(std::span<const std::byte> bytes) {
  std::string_view start(reinterpret_cast<const char*>(bytes.data()),
                         std::min<size_t>(bytes.size(), 512));
  if (start.empty()) return "empty";
  for (const auto& [offset, mark, kind] : kSignatures) {
    if (start.substr(std::min(offset, start.size())).starts_with(mark)) return kind;
  }
  if (start.starts_with("PK\x03\x04")) {
    if (start.find(".pkl") != std::string_view::npos)
      return "a PyTorch checkpoint; export the model to ONNX";
    return start.find(".npy") != std::string_view::npos
               ? "a NumPy .npz archive; save each array by itself, with numpy.save"
               : "a zip archive; unpack it first";
  }
  const auto is_control = [](unsigned char c) { return c < ' ' && (c < '\t' || c > '\r'); };
  if (std::ranges::any_of(start, is_control)) return std::nullopt;
  start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
  if (start.starts_with('<')) return "an HTML page; download the raw file instead";
  return start.starts_with('{') || start.starts_with('[') ? "JSON" : "text";
}

}  // namespace tilewright
