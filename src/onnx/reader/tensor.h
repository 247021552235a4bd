// Tensors as an ONNX file stores them.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <variant>

#include "graph/constant.h"
#include "onnx/reader/wire.h"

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

// Where a model came from, which decides how its weights are taken.
struct Origin {
  // Makes the constant for a stretch of external data. Without this, such data is an error.
  std::function<std::shared_ptr<graph::Constant>(const std::string& location, int64_t offset,
                                                 int64_t bytes)>
      external = {};
  // Told of each stretch of the model's own bytes that has been copied.
  void (*copied)(Bytes) = nullptr;
  // By name, tensors that stand in for the file's own.
  std::map<std::string, StoredTensor> replacements = {};

  mutable int64_t sparse_bytes = 0;  // Filled out so far.

  // For a mapped file in this folder.
  static Origin in_folder(const std::filesystem::path& folder);
};

// Adds a StringStringEntryProto.
using Entries = std::map<std::string, std::string>;
void read_entry(Bytes message, Entries& entries);

NamedTensor read_tensor(Bytes message, const Origin& origin);
// It is filled out with zeros.
NamedTensor read_sparse_tensor(Bytes message, const Origin& origin);

// The type for a TensorProto.DataType code, and ONNX's name for any code.
std::optional<DType> dtype_for(int64_t code);
std::string type_name(int64_t code);
// For the code of an integer narrower than a byte, the type that holds it and its bits.
std::optional<std::pair<DType, int>> packed_type_for(int64_t code);

}  // namespace tilewright::onnx
