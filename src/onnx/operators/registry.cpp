#include "onnx/operators/registry.h"

#include "core/arithmetic.h"
#include "core/limits.h"
#include "ops/quantised.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

const Value& list_in(const Node& node, size_t index, bool are_whole, bool is_single) {
  const Value& value = node.input(index);
  if ((are_whole && is_float(value.dtype)) ||
      (is_single ? value.count() != 1 : value.rank() > 1 || value.count() > 64 * kKiB)) {
    fail("input {} is {} of shape {}; it must be {} {}{}", index, value.dtype, value.shape(),
         is_single ? "one" : "a short list of", are_whole ? "integer" : "number",
         is_single ? "" : "s");
  }
  return value;
}

std::vector<Number> numbers_of(const Node& node, size_t index, bool are_whole, bool is_single) {
  return node.graph.read(list_in(node, index, are_whole, is_single));
}

std::string shown(const Attribute& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return text("{}", *integer);
  if (const auto* real = std::get_if<float>(&value)) return text("{}", *real);
  const auto* string = std::get_if<std::string>(&value);
  return string ? *string : "...";
}

}  // namespace

Value value_of(const StoredTensor& tensor, graph::Graph& graph) {
  if (tensor.bits == 0) return graph.constant(tensor.contents, tensor.dtype, tensor.shape);
  const Value values =
      ops::unpack(graph.constant(tensor.contents, DType::u8, {tensor.contents->bytes()}),
                  tensor.bits, tensor.dtype == DType::i8);
  return ops::reshape(ops::slice(values, 0, 0, tensor.shape.product()), tensor.shape);
}

void require_few_steps(int64_t steps) {
  if (steps > kMaxSteps)
    fail("it takes {} steps, and is unrolled over at most {}", steps, kMaxSteps);
}

const Values& Node::list(size_t index) const {
  if (!given(index)) fail("input {} is required", index);
  return *inputs[index];
}

const Value& Node::input(size_t index) const {
  if (list(index).size() != 1)
    fail("input {} holds {} tensors; it must be a single one", index, list(index).size());
  return list(index)[0];
}

std::vector<Value> Node::all_inputs() const {
  std::vector<Value> values = {input(0)};
  for (size_t i = 1; i < inputs.size(); ++i) values.push_back(input(i));
  return values;
}

std::vector<int64_t> Node::integers(size_t index) const {
  std::vector<int64_t> values;
  for (const Number& number : numbers_of(*this, index, true, false))
    values.push_back(std::get<int64_t>(number));
  return values;
}

std::vector<double> Node::reals(size_t index) const {
  std::vector<double> values;
  for (const Number& number : numbers_of(*this, index, false, false))
    values.push_back(real_of(number));
  return values;
}

int64_t Node::single_integer(size_t index) const {
  return std::get<int64_t>(numbers_of(*this, index, true, true)[0]);
}
std::vector<Size> Node::sizes(size_t index) const {
  return graph.read_sizes(list_in(*this, index, true, false));
}
Size Node::single_size(size_t index) const {
  return graph.read_sizes(list_in(*this, index, true, true))[0];
}
double Node::single_real(size_t index) const {
  return real_of(numbers_of(*this, index, false, true)[0]);
}

std::optional<std::vector<int64_t>> Node::integers(std::string_view name, size_t index) const {
  if (has(name)) return attribute<std::vector<int64_t>>(name);
  return given(index) ? std::optional(integers(index)) : std::nullopt;
}

std::vector<Size> Node::required_sizes(std::string_view name, size_t index) const {
  if (!has(name) && !given(index)) fail("{} must be given", name);
  if (!has(name)) return sizes(index);
  const auto& values = attribute<std::vector<int64_t>>(name);
  return {values.begin(), values.end()};
}

Dims Node::axis_set(int rank) const {
  Dims axes;
  for (const int64_t given : integers("axes", 1).value_or(std::vector<int64_t>())) {
    if (const int axis = checked_axis(given, rank); !axes.contains(axis)) axes.push_back(axis);
  }
  return axes;
}

size_t Settings::choice(std::string_view name,
                        std::initializer_list<std::string_view> values) const {
  if (!has(name)) return 0;
  const auto& given = attribute<std::string>(name);
  const auto* found = std::ranges::find(values, given);
  if (found == values.end()) fail("{} is \"{}\"; it must be one of {}", name, given, join(values));
  return found - values.begin();
}

std::span<const Family> families() {
  static const auto kFamilies = std::to_array<Family>({
      {"Elementwise", "", elementwise_operators()},
      {"Shapes", "", shape_operators()},
      {"Indexing and order", "", indexing_operators()},
      {"Reductions and losses", "", reduction_operators()},
      {"Norms", "", norm_operators()},
      {"Products and convolutions", "", linear_operators()},
      {"Pools", "", pool_operators()},
      {"Sampling and detection", "", image_operators()},
      {"Signals and noise", "", signal_operators()},
      {"Recurrent", "", recurrent_operators()},
      {"Attention", "", attention_operators()},
      {"Layers with a state", "", stateful_operators()},
      {"Mixtures of experts", "", expert_operators()},
      {"Quantisation", "", quantised_operators()},
      {"Packed codes", "", packing_operators()},
      {"Control and sequences", "", control_operators()},
      {"Preview", "ai.onnx.preview", preview_operators()},
      {"Fused layers", "com.microsoft", fused_operators()},
      {"Attention", "com.microsoft", fused_attention_operators()},
      {"Attention over a KV cache", "com.microsoft", decoder_attention_operators()},
      {"Layers with a state", "com.microsoft", fused_stateful_operators()},
      {"Mixtures of experts", "com.microsoft", fused_expert_operators()},
      {"Quantisation", "com.microsoft", fused_quantised_operators()},
      {"Layers on 8-bit tensors", "com.microsoft", qlinear_operators()},
  });
  return kFamilies;
}

const Operator* find_operator(const FileNode& node) {
  static const auto operators = [] {
    std::map<std::pair<std::string_view, std::string_view>, const Operator*> by_name;
    for (const Family& family : families()) {
      for (const Operator& row : family.rows) by_name[{family.domain, row.name}] = &row;
    }
    return by_name;
  }();
  const auto found = operators.find({node.domain, node.op_type});
  return found != operators.end() ? found->second : nullptr;
}

std::optional<int64_t> type_code(std::string_view name, const Attribute& value) {
  const auto* code = std::get_if<int64_t>(&value);
  const bool names_type =
      name == "to" || name == "dtype" || name == "output_dtype" || name == "output_datatype";
  return code && names_type && (*code != 0 || name == "to") ? std::optional(*code) : std::nullopt;
}

std::optional<std::string> refusal_for(const FileNode& node) {
  const Operator* row = find_operator(node);
  if (!row)
    return node.domain.empty()
               ? "the operator is not supported"
               : text("the operator, of the domain {}, is not supported", node.domain);
  if (node.inputs.size() > row->max_inputs)
    return text("it has {} inputs; at most {} are supported", node.inputs.size(), row->max_inputs);
  if (node.outputs.empty()) return "it has no outputs";
  if (node.outputs.size() > row->max_outputs)
    return text("it has {} outputs; at most {} are supported", node.outputs.size(),
                row->max_outputs);
  const std::string known = text(" {} ", row->attributes);
  for (const auto& [name, value] : node.attributes) {
    if (const auto* refused = std::get_if<Unsupported>(&value))
      return text("{}, in the attribute {}, is not supported", refused->what, name);
    if (known.find(text(" {} ", name)) == std::string::npos &&
        known.find(text(" {}={} ", name, shown(value))) == std::string::npos)
      return text("the attribute {}={} is not supported", name, shown(value));
    const auto code = type_code(name, value);
    if (code && !dtype_for(*code) && !(node.op_type == "QuantizeLinear" && packed_type_for(*code)))
      return text("the element type {} is not supported", type_name(*code));
  }
  return std::nullopt;
}

}  // namespace tilewright::onnx
