#include "onnx/importer.h"

#include <unordered_map>

namespace tilewright::onnx {

namespace {

// Broadcasting had other rules before this.
constexpr int64_t kOldestOpset = 7;

}  // namespace

Importer::Importer(File file, const Backend& device) : file_(std::move(file)) {
  refuse_unsupported(device);
  wire();
}

std::string Importer::describe(int node) const {
  const FileNode& described = file_.nodes[node];
  const bool named_by_output = described.name.empty() && !described.outputs.empty();
  return text("{} \"{}\"", described.op_type,
              named_by_output ? described.outputs[0] : described.name);
}

void Importer::refuse_unsupported(const Backend& device) const {
  std::vector<std::string> refusals = file_.refusals;
  const auto check_type = [&](const std::string& holder, DType dtype) {
    if (!device.supports(dtype))
      refusals.push_back(text("{}: {} has no {}", holder, device.info().id, dtype));
  };
  for (const ValueInfo& input : file_.inputs)
    check_type(text("input \"{}\"", input.name), input.dtype);
  for (const auto& [name, tensor] : file_.initializers)
    check_type(text("initializer \"{}\"", name), tensor.dtype);

  for (int i = 0; i < std::ssize(file_.nodes); ++i) {
    const FileNode& node = file_.nodes[i];
    if (const auto refusal = refusal_for(node)) {
      refusals.push_back(text("{}: {}", describe(i), *refusal));
      continue;
    }
    if (file_.opset < kOldestOpset) {
      refusals.push_back(text("{}: opset {} is not supported; it must be {} or later", describe(i),
                              file_.opset, kOldestOpset));
    }
    for (const auto& [name, value] : node.attributes) {
      if (const auto* tensor = std::get_if<StoredTensor>(&value))
        check_type(describe(i), tensor->dtype);
      const auto* code = std::get_if<int64_t>(&value);
      if (const auto dtype = code && name == "to" ? dtype_for(*code) : std::nullopt)
        check_type(describe(i), *dtype);
    }
  }
  if (!refusals.empty())
    fail("the model cannot run on {}:\n  {}", device.info().id, join(refusals, "\n  "));
}

void Importer::wire() {
  std::unordered_map<std::string_view, int> numbers;
  const auto define = [&](const std::string& name) {
    if (!numbers.emplace(name, value_count_).second)
      fail("the model is malformed: it defines \"{}\" twice", name);
    return value_count_++;
  };
  for (const ValueInfo& input : file_.inputs) define(input.name);
  for (const auto& entry : file_.initializers) define(entry.first);
  for (int i = 0; i < std::ssize(file_.nodes); ++i) {
    const FileNode& node = file_.nodes[i];
    Wiring& wiring = wiring_.emplace_back();
    wiring.row = find_operator(node);
    for (const std::string& name : node.inputs) {
      if (!name.empty() && !numbers.contains(name))
        fail("the model is malformed: {} reads \"{}\", which nothing before it defines",
             describe(i), name);
      wiring.inputs.push_back(name.empty() ? -1 : numbers[name]);
    }
    for (const std::string& name : node.outputs)
      wiring.outputs.push_back(name.empty() ? -1 : define(name));
  }
  for (const ValueInfo& output : file_.outputs) {
    if (!numbers.contains(output.name))
      fail("the model is malformed: nothing defines its output \"{}\"", output.name);
    output_values_.push_back(numbers[output.name]);
  }
}

void Importer::lower(graph::Graph& graph, std::span<const Value> inputs) const {
  std::vector<Value> values(inputs.begin(), inputs.end());
  values.reserve(value_count_);
  for (const auto& [name, tensor] : file_.initializers)
    values.push_back(graph.constant(tensor.contents, tensor.dtype, tensor.shape));

  for (int i = 0; i < std::ssize(wiring_); ++i) {
    const Wiring& wiring = wiring_[i];
    Node node{file_.nodes[i], file_.opset, graph, {}};
    for (const int input : wiring.inputs)
      node.inputs.push_back(input < 0 ? std::nullopt : std::optional(values[input]));
    graph.set_label(i, describe(i));
    try {
      const Outputs results = wiring.row->lower(node);
      for (size_t j = 0; j < wiring.outputs.size(); ++j) {
        if (wiring.outputs[j] >= 0) values.push_back(results.values.at(j));
      }
    } catch (const Error& error) {
      fail("{}: {}", describe(i), error.what());
    }
  }

  graph.set_label(-1, {});
  for (const int output : output_values_)
    graph.output(values[output], Layout::row_major(values[output].shape()));
}

}  // namespace tilewright::onnx
