// Constants, shapes, and operators that only rearrange elements.
#include "core/arithmetic.h"
#include "onnx/registry.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

Value stored(const Node& node, std::string_view name) {
  const auto& tensor = node.attribute<StoredTensor>(name);
  return node.graph.constant(tensor.contents, tensor.dtype, tensor.shape);
}

template <class T>
Value listed(const Node& node, std::string_view name) {
  const auto& values = node.attribute<std::vector<T>>(name);
  return node.graph.literal(std::as_bytes(std::span(values)), dtype_of<T>(), {std::ssize(values)});
}

Outputs constant_operator(const Node& node) {
  if (node.has("value_int"))
    return node.graph.scalar(node.attribute<int64_t>("value_int"), DType::i64);
  if (node.has("value_float"))
    return node.graph.scalar(node.attribute<float>("value_float"), DType::f32);
  if (node.has("value_ints")) return listed<int64_t>(node, "value_ints");
  if (node.has("value_floats")) return listed<float>(node, "value_floats");
  return stored(node, "value");
}

Outputs constant_of_shape_operator(const Node& node) {
  const Value value =
      node.has("value") ? reshape(stored(node, "value"), {}) : node.graph.scalar(0.0, DType::f32);
  return broadcast_to(value, node.integers(0));
}

Outputs identity_operator(const Node& node) { return node.input(0); }

Outputs shape_operator(const Node& node) {
  const Dims& shape = node.input(0).shape();
  const Value all = node.graph.literal(std::as_bytes(std::span(shape.begin(), shape.end())),
                                       DType::i64, {shape.size()});
  return slice(all, 0, node.integer("start", 0), node.integer("end", shape.size()));
}

Outputs reshape_operator(const Node& node) {
  const Value& x = node.input(0);
  Dims shape = node.integers(1);
  for (int axis = 0; axis < shape.size() && node.integer("allowzero", 0) == 0; ++axis) {
    if (shape[axis] == 0) shape[axis] = x.shape()[checked_axis(axis, x.rank())];
  }
  return reshape(x, shape);
}

Outputs flatten_operator(const Node& node) {
  const Value& x = node.input(0);
  const int64_t given = node.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : checked_axis(given, x.rank());
  return reshape(x,
                 {x.shape().slice(0, axis).product(), x.shape().slice(axis, x.rank()).product()});
}

Outputs squeeze_operator(const Node& node) {
  const Value& x = node.input(0);
  Dims axes = node.integers("axes", 1).value_or(std::vector<int64_t>());
  if (!axes.empty()) return squeeze(x, axes);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] == 1) axes.push_back(axis);
  }
  return squeeze(x, axes);
}

std::vector<int64_t> required_integers(const Node& node, std::string_view name, size_t index) {
  auto values = node.integers(name, index);
  if (!values) fail("{} must be given", name);
  return std::move(*values);
}

Outputs unsqueeze_operator(const Node& node) {
  return unsqueeze(node.input(0), required_integers(node, "axes", 1));
}

Outputs transpose_operator(const Node& node) {
  Dims reversed = Dims::iota(node.input(0).rank());
  std::ranges::reverse(reversed);
  return transpose(node.input(0), node.dims("perm", reversed));
}

Outputs expand_operator(const Node& node) {
  return broadcast_to(node.input(0), broadcast_shapes(node.input(0).shape(), node.integers(1)));
}

Outputs slice_operator(const Node& node) {
  Value x = node.input(0);
  const Dims starts = required_integers(node, "starts", 1);
  const Dims ends = required_integers(node, "ends", 2);
  const Dims axes = checked_axes(
      node.integers("axes", 3).value_or(Dims::iota(starts.size()).to_vector()), x.rank());
  const Dims steps = node.integers("steps", 4).value_or(std::vector<int64_t>(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail("starts {}, ends {}, axes {} and steps {} must be equally long", starts, ends, axes,
         steps);
  }
  for (int i = 0; i < axes.size(); ++i) {
    // Unlike Python, ONNX clamps a backward start to the first element.
    x = slice(x, axes[i], std::max(starts[i], -x.shape()[axes[i]]), ends[i], steps[i]);
  }
  return x;
}

Outputs concat_operator(const Node& node) {
  return concatenate(node.all_inputs(), node.attribute<int64_t>("axis"));
}

Outputs split_operator(const Node& node) {
  const Value& x = node.input(0);
  const int axis = checked_axis(node.integer("axis", 0), x.rank());
  const int64_t size = x.shape()[axis];
  const int64_t count = std::ssize(node.file.outputs);
  auto sizes = node.integers("split", 1).value_or(std::vector<int64_t>());
  if (sizes.empty()) {
    // Only with num_outputs may the last part be shorter.
    const int64_t parts = node.integer("num_outputs", count);
    if (parts != count) fail("num_outputs is {}, but the node has {} outputs", parts, count);
    sizes.assign(count, ceil_div(size, count));
    if (node.has("num_outputs")) sizes.back() = size - sizes[0] * (count - 1);
  }
  std::vector<Value> parts;
  int64_t start = 0;
  for (const int64_t part : sizes) {
    if (part < 0 || part > size - start) break;
    parts.push_back(slice(x, axis, start, start + part));
    start += part;
  }
  if (start != size || parts.size() != sizes.size() || std::ssize(parts) != count) {
    fail("parts [{}] must be one for each of the {} outputs, and add up to {}", join(sizes), count,
         size);
  }
  return parts;
}

Outputs gather_operator(const Node& node) {
  return take(node.input(0), node.input(1), node.integer("axis", 0));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Concat", concat_operator, Operator::kAny, "axis"},
    {"Constant", constant_operator, 0, "value value_int value_ints value_float value_floats"},
    {"ConstantOfShape", constant_of_shape_operator, 1, "value"},
    {"Expand", expand_operator, 2},
    {"Flatten", flatten_operator, 1, "axis"},
    {"Gather", gather_operator, 2, "axis"},
    {"Identity", identity_operator, 1},
    {"Reshape", reshape_operator, 2, "allowzero"},
    {"Shape", shape_operator, 1, "start end"},
    {"Slice", slice_operator, 5, "starts ends axes"},
    {"Split", split_operator, 2, "axis split num_outputs", Operator::kAny},
    {"Squeeze", squeeze_operator, 2, "axes"},
    {"Transpose", transpose_operator, 1, "perm"},
    {"Unsqueeze", unsqueeze_operator, 2, "axes"},
});

}  // namespace

std::span<const Operator> shape_operators() { return kOperators; }

}  // namespace tilewright::onnx
