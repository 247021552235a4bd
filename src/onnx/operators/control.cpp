// Sequences and optional values, which are lists of tensors, and the rows of control flow.
#include "core/limits.h"
#include "onnx/operators/registry.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

Outputs identity_operator(const Node& node) {
  return node.given(0) || node.file.op_type != "Optional" ? node.list(0) : Values();
}
Outputs empty_operator(const Node&) { return Values(); }
Outputs construct_operator(const Node& node) { return node.all_inputs(); }
Outputs length_operator(const Node& node) {
  return node.graph.scalar(std::ssize(node.list(0)), DType::i64);
}
Outputs has_element_operator(const Node& node) {
  return node.graph.scalar(int64_t{node.given(0) && !node.list(0).empty()}, DType::boolean);
}

// From an input that may count from the end. By default, the last of the places.
int64_t place_in(const Node& node, size_t index, int64_t spare) {
  const int64_t size = std::ssize(node.list(0));
  const int64_t place = node.given(index) ? node.single_integer(index) : size + spare - 1;
  if (place < -size || place >= size + spare)
    fail("position {} is out of range for a sequence of {}", place, size);
  return place < 0 ? place + size : place;
}

Outputs at_operator(const Node& node) { return node.list(0)[place_in(node, 1, 0)]; }

Outputs insert_operator(const Node& node) {
  Values list = node.list(0);
  list.insert(list.begin() + place_in(node, 2, 1), node.input(1));
  return list;
}

Outputs erase_operator(const Node& node) {
  Values list = node.list(0);
  list.erase(list.begin() + place_in(node, 1, 0));
  return list;
}

Outputs concat_sequence_operator(const Node& node) {
  const int64_t axis = node.attribute<int64_t>("axis");
  return node.flag("new_axis") ? stack(node.list(0), axis) : concatenate(node.list(0), axis);
}

Outputs split_sequence_operator(const Node& node) {
  const Value& x = node.input(0);
  const int axis = checked_axis(node.integer("axis", 0), x.rank());
  const int64_t size = x.shape()[axis];
  const std::vector<int64_t> sizes = node.given(1) ? node.integers(1) : std::vector<int64_t>{1};
  const bool is_even = !node.given(1) || node.input(1).rank() == 0;
  if (is_even && sizes[0] > 0 && size / sizes[0] > kMaxValues)
    fail("it would give {} parts; a sequence holds at most {}", size / sizes[0], kMaxValues);
  Values parts;
  int64_t start = 0;
  while (is_even ? start < size : parts.size() < sizes.size()) {
    const int64_t part = is_even ? std::min(sizes[0], size - start) : sizes[parts.size()];
    if (part < is_even || part > size - start) break;
    parts.push_back(node.given(1) || node.flag("keepdims", true)
                        ? slice(x, axis, start, start + part)
                        : pick(x, axis, start));
    start += part;
  }
  if (start != size || (!is_even && parts.size() < sizes.size()))
    fail("parts [{}] must be one positive size, or sizes that add up to {}", join(sizes), size);
  return parts;
}

constexpr size_t kAny = Operator::kAny;
constexpr auto kList = Operator::Kind::list;
constexpr auto kControl = Operator::Kind::control;

constexpr auto kControlOperators = std::to_array<Operator>({
    {"ConcatFromSequence", concat_sequence_operator, 1, "axis new_axis"},
    {"Identity", identity_operator, 1, "", 1, kList},
    {"If", nullptr, 1, "else_branch then_branch", kAny, kControl},
    {"Loop", nullptr, kAny, "body", kAny, kControl},
    {"Optional", identity_operator, 1, "type", 1, kList},
    {"OptionalGetElement", identity_operator, 1, "", 1, kList},
    {"OptionalHasElement", has_element_operator, 1},
    {"Scan", nullptr, kAny,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     kAny, kControl},
    {"SequenceAt", at_operator, 2},
    {"SequenceConstruct", construct_operator, kAny, "", 1, kList},
    {"SequenceEmpty", empty_operator, 0, "dtype", 1, kList},
    {"SequenceErase", erase_operator, 2, "", 1, kList},
    {"SequenceInsert", insert_operator, 3, "", 1, kList},
    {"SequenceLength", length_operator, 1},
    {"SequenceMap", nullptr, kAny, "body", kAny, kControl},
    {"SplitToSequence", split_sequence_operator, 2, "axis keepdims", 1, kList},
});

}  // namespace

const Operator& stack_operator() {
  static constexpr Operator kRow = {"",
                                    [](const Node& node) -> Outputs {
                                      return move_axis(concatenate(node.list(0), 0), 0,
                                                       node.attribute<int64_t>("axis"));
                                    },
                                    1};
  return kRow;
}

std::span<const Operator> control_operators() { return kControlOperators; }

}  // namespace tilewright::onnx
