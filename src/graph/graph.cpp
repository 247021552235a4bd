#include "graph/graph.h"

#include "core/arithmetic.h"
#include "core/limits.h"
#include "graph/size_lists.h"

namespace tilewright::graph {

namespace {

// Each new capacity costs a copy, so small caches start large and double. Large ones spare memory.
int64_t capacity_for(int64_t length, int64_t position_bytes, int /*parameter*/) {
  constexpr int64_t kLeastPositions = 256;
  const int64_t cheap = power_below(16 * kMiB / std::max<int64_t>(position_bytes, 1));
  if (length > cheap) return round_up(length, std::max(cheap, power_below(length) / 4));
  return std::max(power_above(length), std::min(kLeastPositions, cheap));
}

bool has_open_sizes(const Step& step) {
  bool found = false;
  for_each_size(step, [&](Size size) { found |= size.settled().is_open(); });
  return found;
}

}  // namespace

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

Value Graph::size(Size size, DType dtype) {
  if (!size.settled().is_open()) return scalar(int64_t{size}, dtype);
  Step step{.primitive = Map{}};
  step.epilogue.convert(step.epilogue.size(size, DType::i64), dtype);
  return emit(dtype, {}, std::move(step));
}

Value Graph::list(std::vector<Size> elements, DType dtype, const Dims& shape) {
  const Layout layout = Layout::row_major(shape);
  if (std::ranges::none_of(elements, [](Size size) { return size.settled().is_open(); }))
    return literal(bytes_of(std::vector<int64_t>(elements.begin(), elements.end()), dtype), dtype,
                   shape);
  std::vector<Step> steps;
  for (const Size element : elements) {
    Step step{.primitive = Map{}, .output = {0, dtype, {{1}, {1}, steps.size()}}};
    step.epilogue.size(element, dtype);
    steps.push_back(std::move(step));
  }
  return add({.bytes = elements.size() * size_of(dtype),
              .steps = std::move(steps),
              .is_known = true,
              .listed = std::move(elements),
              .listed_type = dtype},
             dtype, layout);
}

std::shared_ptr<Constant> Graph::pinned(const Table& table) {
  return constants_.literal(
      table.contents(std::vector<int64_t>(table.sizes.begin(), table.sizes.end())));
}

Value Graph::table(Table table, DType dtype, const Sizes& shape) {
  const Size bytes = checked_bytes(shape, size_of(dtype));
  if (std::ranges::none_of(table.sizes, [](Size size) { return size.settled().is_open(); }))
    return constant(pinned(table), dtype, shape);
  return add({.bytes = bytes, .is_known = true, .table = std::make_shared<Table>(std::move(table))},
             dtype, Layout::row_major(shape));
}

Value Graph::literal(std::span<const std::byte> contents, DType dtype, const Dims& shape) {
  return constant(constants_.literal(contents), dtype, shape);
}

Value Graph::emit(DType dtype, const Layout& layout, std::vector<Step> steps) {
  checked_bytes(layout.shape, size_of(dtype));
  const Size bytes = layout.end() * size_of(dtype);
  std::erase_if(steps, [](const Step& step) { return step.output.layout.count() == 0; });
  bool is_known = true;
  bool is_constant = !bytes.settled().is_open();
  for (Step& step : steps) {
    step.output.dtype = dtype;
    for_each_input(step, [&](const Operand& input) {
      is_constant &= nodes[input.slot].constant != nullptr;
      is_known &= nodes[input.slot].constant || nodes[input.slot].is_known;
    });
  }
  if (!is_known) return add({.bytes = bytes, .steps = std::move(steps)}, dtype, layout);
  if (is_constant && std::ranges::none_of(steps, has_open_sizes))
    return constant(fold(bytes, std::move(steps)), dtype, {}).viewed(layout);

  const Size count = layout.end().settled();
  auto listed = !count.is_open() && count > 0 && count <= kMaxListed
                    ? interpret(*this, steps, count)
                    : std::nullopt;
  if (listed && (count == 1 || std::ranges::none_of(*listed, &Size::is_open)))
    return list(std::move(*listed), dtype, {count}).viewed(layout);
  // Not every device could compute it.
  const bool needs_host =
      !listed && std::ranges::any_of(steps, [](const Step& step) { return step.uses(DType::f64); });
  const Value value = add({.bytes = bytes,
                           .steps = std::move(steps),
                           .is_known = true,
                           .listed = std::move(listed).value_or(std::vector<Size>()),
                           .listed_type = dtype},
                          dtype, layout);
  if (needs_host) pin(value.node);
  return value;
}

Value Graph::emit(DType dtype, const Layout& layout, Step step) {
  step.output.layout = layout;
  std::vector<Step> steps;
  steps.push_back(std::move(step));
  return emit(dtype, layout, std::move(steps));
}

bool Graph::can_grow(const Value& value, int axis) const {
  const auto found = growable_.find(value.node);
  return may_grow && found != growable_.end() && (found->second.axes >> axis & 1) != 0 &&
         std::is_eq(found->second.layout <=> value.layout);
}

Value Graph::grow(const Value& past, Growth growth) {
  Sizes shape = past.shape();
  shape[growth.axis] = 1;
  shape[growth.axis] =
      growable_.at(past.node).is_fed_back
          ? Size::call(capacity_for, growth.length, checked_bytes(shape, size_of(past.dtype)))
          : growth.length;
  const auto is_input = [](const Node& node) { return node.kind == Node::Kind::input; };
  growth.input =
      static_cast<int>(std::count_if(nodes.begin(), nodes.begin() + past.node, is_input));
  growth.whole = Layout::row_major(shape);
  const Value whole =
      add({.kind = Node::Kind::grown, .bytes = checked_bytes(shape, size_of(past.dtype))},
          past.dtype, growth.whole);
  growth.node = whole.node;
  growths.push_back(growth);
  return whole;
}

Value Graph::update(const Value& target, std::vector<Step> steps) {
  expect(nodes[target.node].kind == Node::Kind::grown, "an update of an input that has grown");
  std::erase_if(steps, [](const Step& step) { return step.output.layout.count() == 0; });
  for (Step& step : steps) step.output.dtype = target.dtype;
  return add({.steps = std::move(steps), .is_result = true, .updates = target.node}, target.dtype,
             target.layout);
}

// Makes constants of a known node and of those behind it, for the sizes at hand alone.
void Graph::pin(int node) {
  std::vector<bool> is_needed(node + 1);
  is_needed[node] = true;
  for (int number = node; number >= 0; --number) {
    for (size_t i = 0; is_needed[number] && i < nodes[number].steps.size(); ++i)
      for_each_input(nodes[number].steps[i],
                     [&](const Operand& input) { is_needed[input.slot] = true; });
  }
  for (int number = 0; number <= node; ++number) {
    Node& known = nodes[number];
    if (!is_needed[number] || known.constant) continue;
    known = {
        .kind = Node::Kind::constant,
        .bytes = known.bytes,
        .constant = known.table ? pinned(*known.table) : fold(known.bytes, std::move(known.steps))};
  }
}

std::shared_ptr<Constant> Graph::fold(int64_t bytes, std::vector<Step> steps) {
  Constant::Recipe recipe{std::move(steps), {}};
  for (Step& step : recipe.steps) {
    close_sizes(step, [](int64_t pinned) { return pinned; });
    for_each_input(step, [&](Operand& input) {
      recipe.inputs.push_back(nodes[input.slot].constant);
      input.slot = static_cast<int>(recipe.inputs.size()) - 1;
    });
  }
  for (Step& step : recipe.steps) step.output.slot = static_cast<int>(recipe.inputs.size());
  return constants_.derive(bytes, std::move(recipe));
}

Value Graph::next_answer(const Value& value) {
  if (answers.empty()) throw ContentsNeeded{value};  // NOLINT(*-exception-baseclass)
  const Value answer = answers.front();
  answers.erase(answers.begin());
  return answer;
}

std::optional<std::vector<Size>> Graph::sizes_in(const Value& value) const {
  const Node& node = nodes[value.node];
  const bool is_short = node.constant ? node.constant->is_small()
                                      : !node.listed.empty() && node.listed_type == value.dtype;
  if (!is_short || value.layout.is_open() || value.count() > kMaxListed) return std::nullopt;
  std::vector<Size> elements;
  if (!node.constant) {
    for (const int64_t place : places_of(value.layout))
      elements.push_back(node.listed[place].settled());
    return elements;
  }
  for (const Number& number : node.constant->numbers(value.dtype, value.layout)) {
    if (!Size::holds(element_for(number))) return std::nullopt;
    elements.emplace_back(element_for(number));
  }
  return elements;
}

std::vector<Number> Graph::read(const Value& value) {
  if (value.count() == 0) return {};
  if (const auto elements = is_constant(value) ? std::nullopt : sizes_in(value)) {
    std::vector<Number> numbers;
    for (const int64_t element : *elements) numbers.push_back(number_in(element, value.dtype));
    return numbers;
  }
  if (nodes[value.node].is_known) pin(value.node);
  if (is_constant(value)) return nodes[value.node].constant->numbers(value.dtype, value.layout);
  return read(next_answer(value));
}

std::vector<Size> Graph::read_sizes(const Value& value) {
  if (auto elements = sizes_in(value)) return std::move(*elements);
  if (value.count() > 0 && !is_constant(value) && !nodes[value.node].is_known)
    return read_sizes(next_answer(value));
  std::vector<Size> elements;
  for (const Number& number : read(value)) elements.emplace_back(std::get<int64_t>(number));
  return elements;
}

void Graph::require(Check check) {
  if (is_constant(check.offender) || !nodes[check.offender.node].listed.empty()) {
    const Size offender = read_sizes(check.offender)[0];
    if (offender != Check::kPassed)
      fail("{}{}{}{}", check.before, offender, check.after,
           check.size ? text("{}", *check.size) : "");
    return;
  }
  check.before = label_name_.empty() ? check.before : text("{}: {}", label_name_, check.before);
  nodes[check.offender.node].is_result = true;
  nodes[check.offender.node].is_known = false;  // So that it never becomes a constant.
  checks.push_back(std::move(check));
}

int Graph::keep(const Value& value) {
  const auto found = nodes[value.node].is_result
                         ? std::ranges::find(outputs, value.node, &Value::node)
                         : outputs.end();
  if (found != outputs.end()) return static_cast<int>(found - outputs.begin());
  nodes[value.node].is_result = true;
  nodes[value.node].is_known = false;
  outputs.push_back(value);
  return static_cast<int>(outputs.size()) - 1;
}

void Graph::output(const Value& value, const Layout& target) {
  Node& source = nodes[value.node];
  const bool is_laid_out =
      value.layout == target || (value.layout.is_row_major() && target.is_row_major() &&
                                 value.layout.offset == target.offset);
  const Size bytes = target.end() * size_of(value.dtype);
  if (source.kind == Node::Kind::computed && !source.table && !source.is_result && is_laid_out &&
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
