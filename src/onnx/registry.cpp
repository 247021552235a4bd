#include "onnx/registry.h"

#include "core/arithmetic.h"

namespace tilewright::onnx {

const Value& Node::input(size_t index) const {
  if (index < inputs.size()) {
    if (const auto& value = inputs[index]) return *value;
  }
  fail("input {} is required", index);
}

std::vector<Value> Node::all_inputs() const {
  std::vector<Value> values = {input(0)};
  for (size_t i = 1; i < inputs.size(); ++i) values.push_back(input(i));
  return values;
}

std::vector<int64_t> Node::integers(size_t index) const {
  const Value& value = input(index);
  if (is_float(value.dtype) || value.rank() > 1 || value.count() > 64 * kKiB) {
    fail("input {} is {} of shape {}; it must be a short list of integers", index, value.dtype,
         value.shape());
  }
  std::vector<int64_t> values;
  for (const Number& number : graph.read(value)) values.push_back(std::get<int64_t>(number));
  return values;
}

std::optional<std::vector<int64_t>> Node::integers(std::string_view name, size_t index) const {
  if (has(name)) return attribute<std::vector<int64_t>>(name);
  return optional_input(index) ? std::optional(integers(index)) : std::nullopt;
}

const Operator* find_operator(const FileNode& node) {
  static const auto operators = [] {
    std::map<std::string_view, const Operator*> by_name;
    for (const auto family :
         {elementwise_operators(), shape_operators(), reduction_operators(), linear_operators()}) {
      for (const Operator& row : family) by_name[row.name] = &row;
    }
    return by_name;
  }();
  const auto found = operators.find(node.op_type);
  return node.domain.empty() && found != operators.end() ? found->second : nullptr;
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
    if (known.find(" " + name + " ") == std::string::npos)
      return text("the attribute {} is not supported", name);
    if (const auto* refused = std::get_if<Unsupported>(&value))
      return text("{}, in the attribute {}, is not supported", refused->what, name);
    const auto* integer = std::get_if<int64_t>(&value);
    if (integer && name == "to" && !dtype_for(*integer))
      return text("the element type {} is not supported", type_name(*integer));
    if (integer && name == "training_mode" && *integer != 0) return "training is not supported";
  }
  return std::nullopt;
}

}  // namespace tilewright::onnx
