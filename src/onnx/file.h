// An ONNX model as its file states it. Nothing here refers to the file once it has been read.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/constant.h"
#include "onnx/wire.h"
#include "tilewright/model.h"

namespace tilewright::onnx {

// A part of the file that is well formed, but of a kind that cannot be run.
struct Unsupported {
  std::string what;
};

struct StoredTensor {
  DType dtype;
  Dims shape;
  std::shared_ptr<graph::Constant> contents;
};

using Attribute = std::variant<Unsupported, int64_t, float, std::string, std::vector<int64_t>,
                               std::vector<float>, StoredTensor>;

struct FileNode {
  std::string name, op_type, domain;
  std::vector<std::string> inputs, outputs;  // An empty name skips an optional one.
  std::map<std::string, Attribute, std::less<>> attributes;
};

struct File {
  int64_t opset = 0;  // Of the standard domain.
  std::vector<FileNode> nodes;
  std::map<std::string, StoredTensor> initializers;
  std::vector<ValueInfo> inputs, outputs;
  std::vector<std::string> refusals;  // Inputs, outputs and weights of unsupported kinds.
};

// External data is looked for under `folder`, and is an error without one.
File read_file(Bytes bytes, const std::optional<std::filesystem::path>& folder);

// The type for a TensorProto.DataType code, and ONNX's name for any code.
std::optional<DType> dtype_for(int64_t code);
std::string type_name(int64_t code);

}  // namespace tilewright::onnx
