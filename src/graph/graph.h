// A computation for one set of input shapes, as nodes that each fill one buffer.
//
// A value is a view of a node, so transposing, slicing and broadcasting add no node and cost
// nothing: the kernel that reads the value takes the strides. A node whose inputs are all constant
// becomes a constant itself, which is how shape arithmetic stays on the host.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/text.h"
#include "graph/constant.h"

namespace tilewright::graph {

class Graph;

struct Value {
  Graph* graph = nullptr;
  int node = 0;
  DType dtype = DType::f32;
  Layout layout;

  const Dims& shape() const { return layout.shape; }
  int rank() const { return layout.rank(); }
  int64_t count() const { return layout.count(); }
  Value viewed(const Layout& other) const { return {graph, node, dtype, other}; }
  Operand operand() const { return {node, dtype, layout}; }
};

struct Node {
  enum class Kind : uint8_t { input, constant, computed };
  Kind kind = Kind::computed;
  int64_t bytes = 0;
  // Their operands' slots are node numbers. Several steps fill disjoint parts of the buffer.
  std::vector<Step> steps = {};
  std::shared_ptr<Constant> constant = {};
  std::vector<int> labels = {};  // What the front end calls the things that it covers.
  bool is_result = false;        // An output, a check or an update: it must exist as it is.
  int updates = -1;              // The input whose buffer it writes to, if it has none of its own.
};

// A condition on data, tested on the device and reported when a result is read.
struct Check {
  static constexpr int64_t kPassed = INT64_MIN;
  Value offender;             // One i64: kPassed, or a value that breaks the rule.
  std::string before, after;  // The message, on either side of that value.
};

// Thrown by Graph::read for a value that depends on data. The caller runs the graph so far, and
// builds the rest with that value among its `answers`.
struct ContentsNeeded {
  Value value;
};

class Graph {
 public:
  explicit Graph(ConstantStore& constants) : constants_(constants) {}

  // A run takes the inputs in the order that they are added.
  Value input(DType dtype, const Layout& layout);
  Value constant(std::shared_ptr<Constant> contents, DType dtype, const Dims& shape);
  Value literal(std::span<const std::byte> contents, DType dtype, const Dims& shape);
  template <class T>
  Value literal(const std::vector<T>& values) {
    return literal(std::as_bytes(std::span(values)), dtype_of<T>(), {std::ssize(values)});
  }
  Value scalar(const Number& number, DType dtype);

  // A new node of this layout. Each step's output layout says which part of it it fills.
  Value emit(DType dtype, const Layout& layout, std::vector<Step> steps);
  Value emit(DType dtype, const Layout& layout, Step step);

  // The input `target`, once `step` has written to its buffer.
  Value update(const Value& target, Step step);

  // A node that no step writes to.
  Value untouched(DType dtype, const Layout& layout) {
    return add({.bytes = layout.end() * size_of(dtype)}, dtype, layout);
  }

  bool is_constant(const Value& value) const {
    return nodes[value.node].kind == Node::Kind::constant;
  }
  // The elements, now. For shapes, axes and the like. Those of a computed value are the next
  // answer.
  std::vector<Number> read(const Value& value);

  void require(Check check);
  // Makes `value` a result, laid out as `target`.
  void output(const Value& value, const Layout& target);
  // Makes the whole of a computed value's buffer a result, and gives its place among the outputs.
  int keep(const Value& value);

  // Nodes and checks added from here on belong to this part of the caller's work.
  void set_label(int label, std::string_view name) {
    label_ = label;
    label_name_ = name;
  }

  std::vector<Node> nodes;  // Each reads only constants and earlier ones.
  std::vector<Value> outputs;
  std::vector<Check> checks;
  std::vector<Value> answers;  // Constants, which `read` takes from the front.

 private:
  Value add(Node node, DType dtype, const Layout& layout);
  std::shared_ptr<Constant> fold(int64_t bytes, std::vector<Step> steps);

  ConstantStore& constants_;
  int label_ = -1;
  std::string_view label_name_;
};

}  // namespace tilewright::graph
