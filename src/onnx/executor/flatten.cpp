#include <utility>

#include "core/limits.h"
#include "onnx/executor/flattener.h"

namespace tilewright::onnx {

namespace {

// Broadcasting had other rules before this.
constexpr int64_t kOldestOpset = 7;
// A later one may give an operator another meaning.
constexpr int64_t kNewestOpset = 29;

std::string describe(const FileNode& node) {
  return text("{} \"{}\"", node.op_type,
              node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
}

template <class T>
int64_t bytes_of(const T& value) {
  int64_t bytes = sizeof value;
  if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    for (const std::string& element : value) bytes += bytes_of(element);
  } else if constexpr (std::ranges::range<T>) {
    bytes += std::ssize(std::as_bytes(std::span(value)));
  }
  return bytes;
}

int64_t bytes_of(const FileNode& node) {
  int64_t bytes = bytes_of(node.inputs) + bytes_of(node.outputs) +
                  std::ssize(node.name + node.op_type + node.domain + node.overload);
  for (const auto& [name, value] : node.attributes)
    bytes += bytes_of(name) + std::visit([](const auto& held) { return bytes_of(held); }, value);
  return bytes;
}

int find(const Scope& innermost, std::string_view name) {
  for (const Scope* scope = &innermost; scope; scope = scope->outer) {
    if (const auto found = scope->names.find(name); found != scope->names.end())
      return found->second;
  }
  return -2;
}

// A line for each operator and reason, under the name of its first node.
std::string summary_of(const std::vector<Refusal>& refusals) {
  std::map<std::pair<std::string_view, std::string_view>, int> counts;
  const auto count_of = [&](const Refusal& refusal) -> int& {
    const std::string_view subject = refusal.subject;
    return counts[{subject.substr(0, subject.find('"')), refusal.reason}];
  };
  for (const Refusal& refusal : refusals) ++count_of(refusal);
  std::string lines;
  for (const Refusal& refusal : refusals) {
    if (const int count = std::exchange(count_of(refusal), 0); count > 0)
      lines += text("\n  {}{}: {}", refusal.subject,
                    count > 1 ? text(" and {} more", count - 1) : "", refusal.reason);
  }
  return lines;
}

}  // namespace

void Flattener::spend(int64_t nodes, int64_t bytes) {
  nodes_ += nodes;
  bytes_ += bytes;
  if (nodes_ > kMaxNodes)
    fail("the model has more than {} nodes, with its functions written out", kMaxNodes);
  if (bytes_ > kMaxNodeBytes)
    fail("the model's names and attributes take more than {} bytes, with its functions written out",
         kMaxNodeBytes);
}

Registers Flattener::fresh(size_t count) {
  Registers numbers;
  while (numbers.size() < count) {
    numbers.push_back(static_cast<int>(routine_.registers.size()));
    routine_.registers.emplace_back();
  }
  return numbers;
}

int Flattener::constant(const StoredTensor& tensor) {
  routine_.registers.push_back({tensor});
  return static_cast<int>(routine_.registers.size()) - 1;
}

int Flattener::constant(int64_t value, DType dtype) {
  return constant({dtype,
                   {},
                   std::make_shared<graph::Constant>(
                       std::as_bytes(std::span(&value, 1)).first(size_of(dtype)))});
}

size_t Flattener::add(Line::Kind kind, Registers inputs, Registers outputs) {
  routine_.lines.push_back({kind, name_, std::move(inputs), std::move(outputs)});
  return routine_.lines.size() - 1;
}

int Flattener::apply(std::string op_type, Registers inputs, Attributes attributes) {
  Line& line = routine_.lines[add(Line::Kind::apply, std::move(inputs), fresh(1))];
  line.node = {{}, std::move(op_type), {}, {}, {"result"}, std::move(attributes)};
  line.row = find_operator(line.node);
  line.opset = INT64_MAX;
  return line.outputs[0];
}

void Flattener::check_type(const std::string& holder, DType dtype) {
  if (!device_.supports(dtype))
    refusals_.push_back({holder, text("{} has no {}", device_.info().id, dtype)});
}

void Flattener::check(const FileNode& node, int64_t opset) {
  if (const auto refusal = refusal_for(node)) {
    refuse(*refusal);
  } else if (node.domain.empty() && opset < kOldestOpset) {
    refuse(text("opset {} is not supported; it must be {} or later", opset, kOldestOpset));
  } else if (const int64_t newest = node.domain.empty() ? kNewestOpset : 1; opset > newest) {
    refuse(text("opset {} is not known; it must be at most {}", opset, newest));
  }
  for (const auto& [name, value] : node.attributes) {
    if (const auto* tensor = std::get_if<StoredTensor>(&value)) check_type(name_, tensor->dtype);
    if (const auto dtype = dtype_for(type_code(name, value).value_or(0))) check_type(name_, *dtype);
  }
}

Registers Flattener::add_node(FileNode node, const Scope& scope, Registers inputs) {
  for (auto attribute = node.attributes.begin(); attribute != node.attributes.end();) {
    const auto* reference = std::get_if<Reference>(&attribute->second);
    const auto given = reference ? scope.arguments.find(reference->name) : scope.arguments.end();
    if (given != scope.arguments.end()) attribute->second = given->second;
    attribute = reference && given == scope.arguments.end() ? node.attributes.erase(attribute)
                                                            : std::next(attribute);
  }
  spend(1, bytes_of(node));
  if (const auto called = file_.functions.find({node.domain, node.op_type, node.overload});
      called != file_.functions.end()) {
    const Function& function = called->second;
    node.attributes.insert(function.defaults.begin(), function.defaults.end());
    spend(0, bytes_of(node));
    inputs.resize(std::max(inputs.size(), function.body.inputs.size()), -1);
    return add_graph(function.body, {nullptr, function.opsets, node.attributes}, inputs);
  }

  const int64_t opset = scope.opsets.contains(node.domain) ? scope.opsets.at(node.domain) : 0;
  const size_t refused = refusals_.size();
  check(node, opset);
  if (refusals_.size() > refused) return fresh(node.outputs.size());
  const Operator* row = find_operator(node);
  if (row->kind == Operator::Kind::control) return add_control(node, scope, inputs);
  if (node.op_type == "Constant" && node.attributes.size() == 1) {
    if (const auto* tensor = std::get_if<StoredTensor>(&node.attributes.begin()->second))
      return {constant(*tensor)};
  }
  if (row->kind == Operator::Kind::random) {
    // As a float, 24 bits are exact.
    node.attributes.try_emplace("seed", static_cast<float>(seed_ % (1 << 24)));
    seed_ += 0x9E3779;  // Odd, so that no two of a model's nodes draw alike.
    if (routine_.entropy < 0) routine_.entropy = fresh(1)[0];
    add(Line::Kind::move, {apply("Add", {routine_.entropy, constant(1, DType::u32)})},
        {routine_.entropy});
    inputs.push_back(routine_.entropy);
  }
  if (node.op_type == "GroupQueryAttention" && !Settings{node}.flag("sliding_window_cache"))
    add_cache_slack(inputs);
  Line& line =
      routine_.lines[add(Line::Kind::apply, std::move(inputs), fresh(node.outputs.size()))];
  for (size_t i = 0; i < node.outputs.size(); ++i)
    line.outputs[i] = node.outputs[i].empty() ? -1 : line.outputs[i];
  line.row = row;
  line.node = std::move(node);
  line.opset = opset;
  return line.outputs;
}

Registers Flattener::add_graph(const FileGraph& graph, Scope scope, const Registers& inputs) {
  const std::string caller = name_;
  auto outer_slacks = slacks_;
  spend(0, bytes_of(caller));
  if (++nesting_ > kMaxCallDepth)
    fail("the model is malformed: at {}, graphs and functions nest more than {} deep", caller,
         kMaxCallDepth);
  if (inputs.size() != graph.inputs.size())
    fail("the model is malformed: {} gives {} inputs to a graph that takes {}", caller,
         inputs.size(), graph.inputs.size());
  const auto define = [&](const std::string& name, int number) {
    spend(0, bytes_of(name));
    if (!scope.names.emplace(name, number).second)
      fail("the model is malformed: it defines \"{}\" twice", name);
  };
  for (size_t i = 0; i < inputs.size(); ++i) define(graph.inputs[i].name, inputs[i]);
  for (const auto& [name, tensor] : graph.initializers) {
    check_type(text("initializer \"{}\"", name), tensor.dtype);
    define(name, constant(tensor));
  }
  for (const ValueInfo& input : nesting_ == 1 ? graph.optional_inputs : std::vector<ValueInfo>()) {
    const int number = find(scope, input.name);
    if (routine_.registers[number].constant->bits > 0) continue;
    routine_.registers[number].is_default = true;
    routine_.registers[number].first = 0;
    if (std::ranges::count(routine_.optional_registers, number) > 0) continue;
    routine_.optional_inputs.emplace_back(input).dtype = routine_.registers[number].constant->dtype;
    routine_.optional_registers.push_back(number);
  }
  for (const FileNode& node : graph.nodes) {
    name_ = describe(node);
    Registers arguments;
    for (const std::string& name : node.inputs) {
      if (arguments.emplace_back(name.empty() ? -1 : find(scope, name)) < -1)
        fail("the model is malformed: {} reads \"{}\", which nothing before it defines", name_,
             name);
    }
    const Registers results = add_node(node, scope, std::move(arguments));
    if (results.size() < node.outputs.size())
      fail("the model is malformed: {} has {} outputs, but its graph gives {}", name_,
           node.outputs.size(), results.size());
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty()) define(node.outputs[i], results[i]);
    }
  }
  Registers outputs;
  for (const ValueInfo& output : graph.outputs) {
    spend(0, bytes_of(output.name));
    if (outputs.emplace_back(find(scope, output.name)) < 0)
      fail("the model is malformed: nothing defines its output \"{}\"", output.name);
  }
  --nesting_;
  name_ = caller;
  slacks_ = std::move(outer_slacks);
  return outputs;
}

void Flattener::find_lifetimes() {
  std::vector<Register>& registers = routine_.registers;
  for (size_t i = 0; i < routine_.inputs.size(); ++i) registers[i].first = 0;
  if (routine_.entropy >= 0) registers[routine_.entropy].first = 0;
  for (size_t number = 0; const Line& line : routine_.lines) {
    for (const int input : line.inputs) {
      if (input >= 0) registers[input].last = number;
    }
    for (const int output : line.outputs) {
      if (output >= 0) registers[output].first = std::min(registers[output].first, number + 1);
    }
    // What a loop takes from before it lasts to its end.
    for (size_t inner = line.target; line.kind == Line::Kind::jump && inner < number; ++inner) {
      for (const int input : routine_.lines[inner].inputs) {
        if (input >= 0 && registers[input].first <= line.target) registers[input].last = number;
      }
    }
    ++number;
  }
  for (const int output : routine_.output_registers) {
    if (output >= 0) registers[output].last = routine_.lines.size();
  }
}

Routine Flattener::finish() && {
  routine_.inputs = file_.graph.inputs;
  routine_.outputs = file_.graph.outputs;
  for (const ValueInfo& input : routine_.inputs)
    check_type(text("input \"{}\"", input.name), input.dtype);
  routine_.output_registers =
      add_graph(file_.graph, {nullptr, file_.opsets, {}}, fresh(routine_.inputs.size()));
  if (!refusals_.empty())
    fail(ErrorCode::unsupported, "the model cannot run on {}:{}", device_.info().id,
         summary_of(refusals_));
  find_kv_caches();
  find_lifetimes();
  return std::move(routine_);
}

uint32_t open_axes(const ValueInfo& declared) {
  if (!declared.shape) return (uint32_t{1} << kMaxRank) - 1;
  uint32_t axes = 0;
  for (size_t axis = 0; axis < std::min<size_t>(declared.shape->size(), kMaxRank); ++axis)
    axes |= uint32_t{std::holds_alternative<std::string>((*declared.shape)[axis])} << axis;
  return axes;
}

Routine flatten(const File& file, const Backend& device, uint32_t seed) {
  return failing_as(ErrorCode::invalid_model,
                    [&] { return Flattener(file, device, seed).finish(); });
}

}  // namespace tilewright::onnx
