// Tensors as an ONNX file stores them.
#pragma once

#include <filesystem>
#include <optional>
#include <variant>

#include "graph/constant.h"
#include "onnx/wire.h"

namespace tilewright::onnx {

// A part of the file that is well formed, but of a kind that cannot be run.
struct Unsupported {
  std::string what;
};

struct StoredTensor {
  DType dtype;
  Dims shape;
  std::shared_ptr<graph::Constant> contents;
  int bits = 0;  // If this is not 0, the values are integers this narrow, packed in one row.
                 // `dtype` holds them.
};

struct NamedTensor {
  std::string name;
  std::variant<StoredTensor, Unsupported> tensor;
};

// `folder` is as for read_file.
NamedTensor read_tensor(Bytes message, const std::optional<std::filesystem::path>& folder);
// It is filled out with zeros.
NamedTensor read_sparse_tensor(Bytes message, const std::optional<std::filesystem::path>& folder);

// The type for a TensorProto.DataType code, and ONNX's name for any code.
std::optional<DType> dtype_for(int64_t code);
std::string type_name(int64_t code);
// For the code of an integer narrower than a byte, the type that holds it and its bits.
std::optional<std::pair<DType, int>> packed_type_for(int64_t code);

}  // namespace tilewright::onnx
