// The ONNX operators. Each is a function from a node to its outputs, written with the operations in
// ops/, and a row in its family's table.
#pragma once

#include <span>
#include <string_view>

#include "graph/graph.h"
#include "onnx/reader/file.h"
#include "ops/winograd.h"

namespace tilewright::onnx {

using graph::Value;

// What a name in a model stands for: a tensor, a sequence of them, or an optional one.
using Values = std::vector<Value>;

// Narrow integers are unpacked.
Value value_of(const StoredTensor& tensor, graph::Graph& graph);

// For an operator that lowers each place along an axis by itself.
void require_few_steps(int64_t steps);

// The attributes of a node.
struct Settings {
  const FileNode& file;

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
  bool flag(std::string_view name, bool otherwise = false) const {
    return integer(name, otherwise) != 0;
  }
  double real(std::string_view name, float otherwise) const { return attribute(name, otherwise); }
  DType type(std::string_view name, DType otherwise) const {
    return dtype_for(integer(name, 0)).value_or(otherwise);
  }
  // The place of a string attribute among its possible values, the first of which is the default.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> values) const;
  Dims dims(std::string_view name, const Dims& otherwise) const {
    return attribute(name, otherwise.to_vector());
  }
};

// What lowering may know of the device.
struct Target {
  DType widest_float;
  ops::WinogradLimits winograd;
};

// What a DequantizeLinear was given, by the node of its result. A product of that result can take
// the integers in its place.
struct Dequantised {
  Value result, values, scale, zero;  // The last two are as in the file.
  int64_t axis, block;
  int bits;
};
using Origins = std::map<int, Dequantised>;

// A node of the file, with the values of its inputs.
struct Node : Settings {
  int64_t opset;
  graph::Graph& graph;
  Target target;
  Origins& origins;
  std::vector<const Values*> inputs = {};  // Null for one that is left out.
  std::vector<int> packed_bits = {};       // Of each input, as in StoredTensor.

  const Values& list(size_t index) const;
  const Value& input(size_t index) const;
  bool given(size_t index) const { return index < inputs.size() && inputs[index]; }
  std::optional<Value> optional_input(size_t index) const {
    return given(index) ? std::optional(input(index)) : std::nullopt;
  }
  std::vector<Value> all_inputs() const;
  bool wants(size_t output) const {
    return output < file.outputs.size() && !file.outputs[output].empty();
  }

  // The contents of an input that decides a shape. If they depend on data, the run waits for them.
  std::vector<int64_t> integers(size_t index) const;
  std::vector<double> reals(size_t index) const;
  int64_t single_integer(size_t index) const;
  // The same as `integers` and `single_integer`, but that they stay open.
  std::vector<Size> sizes(size_t index) const;
  Size single_size(size_t index) const;
  double single_real(size_t index) const;
  // Axes, and the like, moved from attributes to inputs over the opsets. This takes either.
  std::optional<std::vector<int64_t>> integers(std::string_view name, size_t index) const;
  std::vector<Size> required_sizes(std::string_view name, size_t index) const;
  // `axes`, or input 1, without repeats.
  Dims axis_set(int rank) const;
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
  // Separated by spaces. A node with any other is refused, so that none is ever ignored. An entry
  // `name=value` allows that value alone.
  std::string_view attributes = {};
  size_t max_outputs = 1;
  // A `list` operator's values are all its one output. A `random` one gets a further, last input: a
  // u32 that differs each time. `control` has no function, since it becomes jumps.
  enum class Kind : uint8_t { plain, list, random, control } kind = Kind::plain;
};

std::span<const Operator> elementwise_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> norm_operators();
std::span<const Operator> linear_operators();
std::span<const Operator> pool_operators();
std::span<const Operator> image_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> quantised_operators();
std::span<const Operator> packing_operators();
std::span<const Operator> stateful_operators();
std::span<const Operator> expert_operators();
std::span<const Operator> control_operators();
std::span<const Operator> preview_operators();
std::span<const Operator> fused_operators();
std::span<const Operator> fused_attention_operators();
std::span<const Operator> decoder_attention_operators();
std::span<const Operator> fused_stateful_operators();
std::span<const Operator> fused_expert_operators();
std::span<const Operator> fused_quantised_operators();
std::span<const Operator> qlinear_operators();

// These two are in no model, and flattening adds them. The first joins the parts of a loop's scan
// output, and moves the axis of its rounds to `axis`.
const Operator& stack_operator();
// From GroupQueryAttention's seqlens_k and total_sequence_length, which it checks, 1 if a
// sample is shorter than the total, and else 0.
const Operator& cache_slack_operator();

struct Family {
  std::string_view title, domain;
  std::span<const Operator> rows;
};
std::span<const Family> families();

// Null if there is none.
const Operator* find_operator(const FileNode& node);

// If the attribute gives the type of a result, its code.
std::optional<int64_t> type_code(std::string_view name, const Attribute& value);

// Why the node cannot be run on any device, if it cannot.
std::optional<std::string> refusal_for(const FileNode& node);

}  // namespace tilewright::onnx
