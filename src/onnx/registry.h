// The ONNX operators. Each is a function from a node to its outputs, written with the operations in
// ops/, and a row in its family's table.
#pragma once

#include <span>
#include <string_view>

#include "graph/graph.h"
#include "onnx/file.h"

namespace tilewright::onnx {

using graph::Value;

// A node of the file, with the values of its inputs.
struct Node {
  const FileNode& file;
  int64_t opset;
  graph::Graph& graph;
  std::vector<std::optional<Value>> inputs;

  const Value& input(size_t index) const;
  std::optional<Value> optional_input(size_t index) const {
    return index < inputs.size() ? inputs[index] : std::nullopt;
  }
  std::vector<Value> all_inputs() const;

  // The contents of an input that holds sizes or axes.
  std::vector<int64_t> integers(size_t index) const;
  // Axes, and the like, moved from attributes to inputs over the opsets. This takes either.
  std::optional<std::vector<int64_t>> integers(std::string_view name, size_t index) const;

  bool has(std::string_view name) const { return file.attributes.contains(name); }

  template <class T>
  const T& attribute(std::string_view name) const {
    const auto found = file.attributes.find(name);
    if (found == file.attributes.end()) fail("the attribute {} is required", name);
    if (!std::holds_alternative<T>(found->second))
      fail("the attribute {} has the wrong type", name);
    return std::get<T>(found->second);
  }
  template <class T>
  T attribute(std::string_view name, const T& otherwise) const {
    return has(name) ? attribute<T>(name) : otherwise;
  }
  int64_t integer(std::string_view name, int64_t otherwise) const {
    return attribute(name, otherwise);
  }
  Dims dims(std::string_view name, const Dims& otherwise) const {
    return attribute(name, otherwise.to_vector());
  }
};

// One value, or several.
struct Outputs {
  Outputs(const Value& value) : values{value} {}
  Outputs(std::vector<Value> list) : values(std::move(list)) {}
  std::vector<Value> values;
};

struct Operator {
  static constexpr size_t kAny = SIZE_MAX;

  std::string_view name;
  Outputs (*lower)(const Node&);
  size_t max_inputs;
  // Separated by spaces. A node with any other is refused, so that none is ever ignored.
  std::string_view attributes = {};
  size_t max_outputs = 1;
};

std::span<const Operator> elementwise_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> linear_operators();

// Null if there is none.
const Operator* find_operator(const FileNode& node);

// Why the node cannot be run on any device, if it cannot.
std::optional<std::string> refusal_for(const FileNode& node);

}  // namespace tilewright::onnx
