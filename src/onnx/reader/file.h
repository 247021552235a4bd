// An ONNX model as its file states it. Nothing here refers to the file once it has been read.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "onnx/reader/tensor.h"
#include "tilewright/model.h"

namespace tilewright::onnx {

// In a function, an attribute that takes its value from the caller's attribute of this name.
struct Reference {
  std::string name;
};

struct FileGraph;
using Subgraph = std::shared_ptr<const FileGraph>;
using Attribute =
    std::variant<Unsupported, Reference, int64_t, float, std::string, std::vector<int64_t>,
                 std::vector<float>, std::vector<std::string>, StoredTensor, Subgraph>;
using Attributes = std::map<std::string, Attribute, std::less<>>;
using Opsets = std::map<std::string, int64_t>;  // By domain. The standard one has an empty name.

struct FileNode {
  std::string name, op_type, domain;
  std::vector<std::string> inputs, outputs;  // An empty name skips an optional one.
  Attributes attributes;
  std::string overload = {};
};

struct FileGraph {
  std::vector<FileNode> nodes;
  std::map<std::string, StoredTensor> initializers;
  std::vector<ValueInfo> inputs, outputs;
  std::vector<ValueInfo> optional_inputs;  // Those that have an initializer.
};

struct Function {
  FileGraph body;
  Opsets opsets;
  Attributes defaults;
};

struct Refusal {
  std::string subject, reason;
};

// For each of a model's inputs and outputs that has any, what its axes mean, such as "DATA_BATCH".
using Denotations = std::map<std::string, std::map<size_t, std::string>>;

struct File {
  ModelMetadata metadata;
  Denotations denotations;
  Opsets opsets;
  FileGraph graph;
  std::map<std::array<std::string, 3>, Function> functions;  // By domain, name and overload.
  std::set<std::string> external_files;
  std::set<std::string> untyped_outputs;
  std::vector<Refusal> refusals;  // Inputs, outputs and weights of unsupported kinds.
};

File read_file(Bytes bytes, const Origin& origin);

// Lists each node after those that it reads, unless they form a cycle.
void put_in_order(FileGraph& graph);

}  // namespace tilewright::onnx
