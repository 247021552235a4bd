// A computation, as nodes that each fill one buffer. Its sizes may be open: see core/size.h.
//
// A value is a view of a node, so transposing, slicing and broadcasting add no node and cost
// nothing: the kernel that reads the value takes the strides. A node whose inputs are all constant
// becomes a constant itself, and one that follows from open sizes alone lists its elements if it is
// short. That is how shape arithmetic stays on the host.
#pragma once

#include <map>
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

  const Sizes& shape() const { return layout.shape; }
  int rank() const { return layout.rank(); }
  Size count() const { return layout.count(); }
  Value viewed(const Layout& other) const { return {graph, node, dtype, other}; }
  Operand operand() const { return {node, dtype, layout}; }
};

// Elements that the host works out from a few open sizes, once for each set of those.
struct Table {
  std::vector<Size> sizes;
  std::function<std::vector<std::byte>(std::span<const int64_t> sizes)> contents;
};

struct Node {
  enum class Kind : uint8_t { input, grown, constant, computed };
  Kind kind = Kind::computed;
  Size bytes = 0;
  // Their operands' slots are node numbers. Several steps fill disjoint parts of the buffer.
  std::vector<Step> steps = {};
  std::shared_ptr<Constant> constant = {};
  std::vector<int> labels = {};  // What the front end calls the things that it covers.
  bool is_result = false;        // An output, a check or an update: it must exist as it is.
  int updates = -1;              // The input whose buffer it writes to, if it has none of its own.
  bool is_known = false;         // It depends on no input, though it may on open sizes.
  // Its elements, if the host can follow them. See graph/size_lists.h.
  std::vector<Size> listed = {};
  DType listed_type = DType::i64;
  std::shared_ptr<const Table> table = {};
};

// An input that grows along one axis, as a KV cache does. Before a run, the caller finds it a
// buffer with room, which is a further input, after all the others.
struct Growth {
  int axis;
  Size length;  // Of what it grows to.
  // Otherwise the run also writes to what was there, so it needs a buffer of its own.
  bool only_appends = true;
  bool reads_spare = false;  // What lies past the length must then be zeros.
  // The graph fills these in.
  int input = 0, node = 0;  // The first is the place among the inputs of the one that grows.
  Layout whole = {};
};

// A condition on data, tested on the device and reported when a result is read.
struct Check {
  static constexpr int64_t kPassed = INT64_MIN;
  Value offender;                 // One i64: kPassed, or a value that breaks the rule.
  std::string before, after;      // The message, on either side of that value.
  std::optional<Size> size = {};  // It ends the message.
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
  // A size as a scalar; and a short tensor of elements, as graph/size_lists.h has them.
  Value size(Size size, DType dtype);
  Value list(std::vector<Size> elements, DType dtype, const Dims& shape);
  Value table(Table table, DType dtype, const Sizes& shape);

  // A new node of this layout. Each step's output layout says which part of it it fills.
  Value emit(DType dtype, const Layout& layout, std::vector<Step> steps);
  Value emit(DType dtype, const Layout& layout, Step step);

  // Lets an input grow along these axes, which are bits. Only one that has been fed back is given
  // room to spare.
  void allow_growth(const Value& input, uint32_t axes, bool is_fed_back) {
    growable_[input.node] = {input.layout, axes, is_fed_back};
  }
  bool can_grow(const Value& value, int axis) const;
  // The whole of a buffer with room, whose start holds `past`.
  Value grow(const Value& past, Growth growth);
  // `target`, which `grow` gave, once `steps` have written to its buffer.
  Value update(const Value& target, std::vector<Step> steps);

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
  // The same for integers, which stay open.
  std::vector<Size> read_sizes(const Value& value);
  // The elements, if they are few and need no work.
  std::optional<std::vector<Size>> sizes_in(const Value& value) const;

  void require(Check check);
  // Makes `value` a result, laid out as `target`.
  void output(const Value& value, const Layout& target);
  // Makes the whole of a computed value's buffer a result, and gives its place among the outputs.
  int keep(const Value& value);

  ConstantStore& constants() const { return constants_; }

  // Nodes and checks added from here on belong to this part of the caller's work.
  void set_label(int label, std::string_view name) {
    label_ = label;
    label_name_ = name;
  }

  std::vector<Node> nodes;  // Each reads only constants and earlier ones.
  std::vector<Value> outputs;
  std::vector<Check> checks;
  std::vector<Growth> growths;
  std::vector<Value> answers;  // Constants or lists, which `read` takes from the front.
  // Whether what reads it is sure to run on a GPU, which takes some steps in more forms.
  bool runs_on_gpu(const Value& x) const {
    return is_for_gpu && !is_constant(x) && !nodes[x.node].is_known;
  }
  bool is_for_gpu = false;
  bool may_grow = false;  // Whether what is being built is worth growing an input for.

 private:
  struct Growable {
    Layout layout;
    uint32_t axes;
    bool is_fed_back;
  };

  Value add(Node node, DType dtype, const Layout& layout);
  std::shared_ptr<Constant> fold(int64_t bytes, std::vector<Step> steps);
  void pin(int node);
  std::shared_ptr<Constant> pinned(const Table& table);
  Value next_answer(const Value& value);

  ConstantStore& constants_;
  std::map<int, Growable> growable_;  // By node.
  int label_ = -1;
  std::string_view label_name_;
};

}  // namespace tilewright::graph
