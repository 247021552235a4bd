#include "graph/graph.h"

#include "core/limits.h"

namespace tilewright::graph {

Value Graph::add(Node node, DType dtype, const Layout& layout) {
  const int number = static_cast<int>(nodes.size());
  if (number == kMaxValues) fail("its plan needs more than {} values", kMaxValues);
  for (Step& step : node.steps) step.output.slot = number;
  if (node.kind == Node::Kind::computed && label_ >= 0) node.labels = {label_};
  nodes.push_back(std::move(node));
  return {this, number, dtype, layout};
}

Value Graph::input(DType dtype, const Layout& layout) {
  return add({.kind = Node::Kind::input, .bytes = layout.end() * size_of(dtype)}, dtype, layout);
}

Value Graph::constant(std::shared_ptr<Constant> contents, DType dtype, const Dims& shape) {
  return add(
      {.kind = Node::Kind::constant, .bytes = contents->bytes(), .constant = std::move(contents)},
      dtype, Layout::row_major(shape));
}

Value Graph::scalar(const Number& number, DType dtype) {
  const uint64_t bits = number_bits(number, dtype);
  return literal(std::as_bytes(std::span(&bits, 1)).first(size_of(dtype)), dtype, {});
}

Value Graph::literal(std::span<const std::byte> contents, DType dtype, const Dims& shape) {
  return constant(constants_.literal(contents), dtype, shape);
}

Value Graph::emit(DType dtype, const Layout& layout, std::vector<Step> steps) {
  checked_bytes(layout.shape, size_of(dtype));
  const int64_t bytes = layout.end() * size_of(dtype);
  std::erase_if(steps, [](const Step& step) { return step.output.layout.count() == 0; });
  bool all_constant = true;
  for (Step& step : steps) {
    step.output.dtype = dtype;
    for_each_input(step, [&](const Operand& input) {
      all_constant &= nodes[input.slot].kind == Node::Kind::constant;
    });
  }
  if (!all_constant) return add({.bytes = bytes, .steps = std::move(steps)}, dtype, layout);
  return constant(fold(bytes, std::move(steps)), dtype, layout.shape).viewed(layout);
}

Value Graph::emit(DType dtype, const Layout& layout, Step step) {
  step.output.layout = layout;
  std::vector<Step> steps;
  steps.push_back(std::move(step));
  return emit(dtype, layout, std::move(steps));
}

Value Graph::update(const Value& target, Step step) {
  expect(nodes[target.node].kind == Node::Kind::input, "an update of an input");
  step.output = target.operand();
  return add({.steps = {std::move(step)}, .is_result = true, .updates = target.node}, target.dtype,
             target.layout);
}

std::shared_ptr<Constant> Graph::fold(int64_t bytes, std::vector<Step> steps) {
  Constant::Recipe recipe{std::move(steps), {}};
  for (Step& step : recipe.steps) {
    for_each_input(step, [&](Operand& input) {
      recipe.inputs.push_back(nodes[input.slot].constant);
      input.slot = static_cast<int>(recipe.inputs.size()) - 1;
    });
  }
  for (Step& step : recipe.steps) step.output.slot = static_cast<int>(recipe.inputs.size());
  return constants_.derive(bytes, std::move(recipe));
}

std::vector<Number> Graph::read(const Value& value) {
  if (value.count() == 0) return {};
  if (is_constant(value)) return nodes[value.node].constant->numbers(value.dtype, value.layout);
  if (answers.empty()) throw ContentsNeeded{value};  // NOLINT(*-exception-baseclass)
  const Value answer = answers.front();
  answers.erase(answers.begin());
  return read(answer);
}

void Graph::require(Check check) {
  if (is_constant(check.offender)) {
    const int64_t offender = std::get<int64_t>(read(check.offender)[0]);
    if (offender != Check::kPassed) fail("{}{}{}", check.before, offender, check.after);
    return;
  }
  check.before = label_name_.empty() ? check.before : text("{}: {}", label_name_, check.before);
  nodes[check.offender.node].is_result = true;
  checks.push_back(std::move(check));
}

int Graph::keep(const Value& value) {
  const auto found = nodes[value.node].is_result
                         ? std::ranges::find(outputs, value.node, &Value::node)
                         : outputs.end();
  if (found != outputs.end()) return static_cast<int>(found - outputs.begin());
  nodes[value.node].is_result = true;
  outputs.push_back(value);
  return static_cast<int>(outputs.size()) - 1;
}

void Graph::output(const Value& value, const Layout& target) {
  Node& source = nodes[value.node];
  const bool is_laid_out =
      value.layout == target || (value.layout.is_row_major() && target.is_row_major() &&
                                 value.layout.offset == target.offset);
  const int64_t bytes = target.end() * size_of(value.dtype);
  if (source.kind == Node::Kind::computed && !source.is_result && is_laid_out &&
      source.bytes == bytes) {
    source.is_result = true;
    outputs.push_back(value.viewed(target));
    return;
  }
  Node copy{.bytes = bytes, .is_result = true};
  if (value.count() > 0) {
    copy.steps.push_back(
        {.primitive = Copy{}, .inputs = {value.operand()}, .output = {0, value.dtype, target}});
  }
  outputs.push_back(add(std::move(copy), value.dtype, target));
}

}  // namespace tilewright::graph
