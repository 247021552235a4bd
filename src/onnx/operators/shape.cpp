// Constants, shapes, and operators that only rearrange elements.
#include <cmath>

#include "core/arithmetic.h"
#include "graph/size_lists.h"
#include "onnx/operators/registry.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

Outputs constant_operator(const Node& node) {
  if (node.has("value_int"))
    return node.graph.scalar(node.attribute<int64_t>("value_int"), DType::i64);
  if (node.has("value_float"))
    return node.graph.scalar(node.attribute<float>("value_float"), DType::f32);
  if (node.has("value_ints"))
    return node.graph.literal(node.attribute<std::vector<int64_t>>("value_ints"));
  if (node.has("value_floats"))
    return node.graph.literal(node.attribute<std::vector<float>>("value_floats"));
  return value_of(node.attribute<StoredTensor>("value"), node.graph);
}

Outputs constant_of_shape_operator(const Node& node) {
  const Value value = node.has("value")
                          ? reshape(value_of(node.attribute<StoredTensor>("value"), node.graph), {})
                          : node.graph.scalar(0.0, DType::f32);
  return broadcast_to(value, node.sizes(0));
}

Outputs shape_operator(const Node& node) {
  const Sizes& shape = node.input(0).shape();
  const Value all = node.graph.list({shape.begin(), shape.end()}, DType::i64, {shape.size()});
  return slice(all, 0, node.integer("start", 0), node.integer("end", shape.size()));
}

Outputs reshape_operator(const Node& node) {
  const Value& x = node.input(0);
  Sizes shape = node.sizes(1);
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
  Dims axes = node.axis_set(x.rank());
  if (!axes.empty()) return squeeze(x, axes);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] == 1) axes.push_back(axis);
  }
  return squeeze(x, axes);
}

Outputs unsqueeze_operator(const Node& node) {
  return unsqueeze(node.input(0), node.required_sizes("axes", 1));
}

Outputs transpose_operator(const Node& node) {
  Dims reversed = Dims::iota(node.input(0).rank());
  std::ranges::reverse(reversed);
  return transpose(node.input(0), node.dims("perm", reversed));
}

Outputs expand_operator(const Node& node) {
  return broadcast_to(node.input(0), broadcast_shapes(node.input(0).shape(), node.sizes(1)));
}

Outputs slice_operator(const Node& node) {
  Value x = node.input(0);
  const Sizes starts = node.required_sizes("starts", 1);
  const Sizes ends = node.required_sizes("ends", 2);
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
    x = slice(x, axes[i], max(starts[i], -x.shape()[axes[i]]), ends[i], steps[i]);
  }
  return x;
}

Outputs concat_operator(const Node& node) {
  const int64_t axis = node.attribute<int64_t>("axis");
  Values parts = node.all_inputs();
  // An empty tensor of other sizes stands for no tensor, as an empty cache often does.
  const auto found = std::ranges::find_if(parts, [](const Value& x) { return x.count() > 0; });
  const Value full = found == parts.end() ? parts[0] : *found;
  const auto others = [&](const Value& x) {
    Sizes shape = x.shape();
    if (x.rank() == full.rank()) shape[checked_axis(axis, x.rank())] = 0;
    return shape;
  };
  std::erase_if(parts, [&](const Value& part) {
    require_same_type(part, full);
    return part.count() == 0 && full.count() > 0 && others(part) != others(full);
  });
  return append(parts, axis);
}

Outputs split_operator(const Node& node) {
  const Value& x = node.input(0);
  const int axis = checked_axis(node.integer("axis", 0), x.rank());
  const Size size = x.shape()[axis];
  const int64_t count = std::ssize(node.file.outputs);
  std::vector<Size> sizes;
  if (node.has("split") || node.given(1)) sizes = node.required_sizes("split", 1);
  if (sizes.empty()) {
    // Only with num_outputs may the last part be shorter.
    const int64_t parts = node.integer("num_outputs", count);
    if (parts != count) fail("num_outputs is {}, but the node has {} outputs", parts, count);
    sizes.assign(count, ceil_div(size, count));
    if (node.has("num_outputs")) sizes.back() = size - sizes[0] * (count - 1);
  }
  std::vector<Value> parts;
  Size start = 0;
  for (const Size part : sizes) {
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

Outputs size_operator(const Node& node) {
  return node.graph.size(node.input(0).count(), DType::i64);
}

Outputs tile_operator(const Node& node) { return tile(node.input(0), node.sizes(1)); }

// The whole number of times that `b` goes into `a`, rounded up, and from 0 to 2^48. Both are the
// bits of doubles, as is the difference below.
int64_t steps_within(int64_t a, int64_t b, int /*parameter*/) {
  const double steps = std::ceil(std::bit_cast<double>(a) / std::bit_cast<double>(b));
  return static_cast<int64_t>(steps < 0x1p48 ? std::max(steps, 0.0) : 0x1p48);
}
int64_t real_difference(int64_t a, int64_t b, int /*parameter*/) {
  return std::bit_cast<int64_t>(std::bit_cast<double>(a) - std::bit_cast<double>(b));
}

Size range_length(const Node& node) {
  const double delta = node.single_real(2);
  if (delta == 0) fail("delta is 0; it must not be");
  const auto step = std::bit_cast<int64_t>(delta);
  if (is_float(node.input(0).dtype)) {
    const auto bits = [&](size_t index) {
      const Value& end = node.input(index);
      const auto known =
          is_float(end.dtype) && end.count() == 1 ? node.graph.sizes_in(end) : std::nullopt;
      return known ? known->front() : Size(std::bit_cast<int64_t>(node.single_real(index)));
    };
    return Size::call(steps_within, Size::call(real_difference, bits(1), bits(0)), step);
  }
  const Size limit = node.single_size(1);
  const Size start = node.single_size(0);
  if (delta == 1 && (limit.is_open() || start.is_open())) return max(limit - start, 0);
  // Large ends would lose their difference as doubles.
  const Size distance = limit - start;
  return Size::call(steps_within, graph::real_bits(distance), step);
}

Outputs range_operator(const Node& node) {
  const Value& first = node.input(0);
  const Size steps = range_length(node);
  if (steps >= int64_t{1} << 48) fail("the range must have fewer than 2^48 elements");
  const Value start = widened(reshape(first, {}));
  return cast(
      start + cast(arange(node.graph, steps), start.dtype) * widened(reshape(node.input(2), {})),
      first.dtype);
}

Outputs pad_operator(const Node& node) {
  const Value& x = node.input(0);
  const std::vector<Size> pads = node.required_sizes("pads", 1);
  const Dims axes = node.given(3) ? checked_axes(node.integers(3), x.rank()) : Dims::iota(x.rank());
  if (std::ssize(pads) != 2 * axes.size())
    fail("pads [{}] must have two entries for each of the {} axes", join(pads), axes.size());
  Sizes before = Dims::filled(x.rank(), 0);
  Sizes after = before;
  for (int i = 0; i < axes.size(); ++i)
    std::tie(before[axes[i]], after[axes[i]]) = std::pair(pads[i], pads[i + axes.size()]);
  return pad(x, before, after,
             static_cast<Edge>(node.choice("mode", {"constant", "edge", "reflect", "wrap"})),
             node.given(2) && node.input(2).count() > 0 ? node.input(2)
                                                        : scalar(x, node.real("value", 0)));
}

Outputs center_crop_pad_operator(const Node& node) {
  const Value& x = node.input(0);
  const Dims sizes = node.integers(1);
  const Dims axes = checked_axes(node.dims("axes", Dims::iota(x.rank())), x.rank());
  if (sizes.size() != axes.size())
    fail("the shape {} must have one size for each of the axes {}", sizes, axes);
  checked_bytes(sizes, 1);
  Sizes before = Dims::filled(x.rank(), 0);
  Sizes after = before;
  for (int i = 0; i < axes.size(); ++i) {
    const int64_t growth = sizes[i] - x.shape()[axes[i]];
    after[axes[i]] = growth - (before[axes[i]] = growth / 2);
  }
  return pad(x, before, after);
}

// The axes [batch, channels, height, block, width, block] in the order that they have when the
// blocks are among the channels.
Dims depth_order(const Node& node) {
  require_rank(node.input(0), 4);
  const int64_t block = node.attribute<int64_t>("blocksize");
  if (block < 1 || block > INT16_MAX)
    fail("blocksize is {}; it must be between 1 and {}", block, INT16_MAX);
  return node.choice("mode", {"DCR", "CRD"}) == 0 ? Dims{0, 3, 5, 1, 2, 4} : Dims{0, 1, 3, 5, 2, 4};
}

Outputs depth_to_space_operator(const Node& node) {
  const Dims order = depth_order(node);
  const Sizes& shape = node.input(0).shape();
  const int64_t block = node.attribute<int64_t>("blocksize");
  const Sizes split = {shape[0], shape[1] / (block * block), shape[2], block, shape[3], block};
  return reshape(transpose(reshape(node.input(0), split.select(order)), inverse_permutation(order)),
                 {shape[0], split[1], shape[2] * block, shape[3] * block});
}

Outputs space_to_depth_operator(const Node& node) {
  const Dims order = depth_order(node);
  const Sizes& shape = node.input(0).shape();
  const int64_t block = node.attribute<int64_t>("blocksize");
  const Sizes split = {shape[0], shape[1], shape[2] / block, block, shape[3] / block, block};
  return reshape(transpose(reshape(node.input(0), split), order),
                 {shape[0], shape[1] * block * block, split[2], split[4]});
}

// How far above the main diagonal each element of the last two axes lies.
Value diagonals_of(const Value& x) {
  return cast(coordinates(*x.graph, x.shape(), -1) - coordinates(*x.graph, x.shape(), -2),
              DType::i64);
}

Outputs eye_like_operator(const Node& node) {
  require_rank(node.input(0), 2);
  return cast(equal(diagonals_of(node.input(0)), node.integer("k", 0)),
              node.type("dtype", node.input(0).dtype));
}

Outputs trilu_operator(const Node& node) {
  const Value& x = node.input(0);
  const Value edge =
      node.given(1) ? reshape(node.input(1), {}) : node.graph.scalar(0.0, DType::i64);
  return where(node.flag("upper", true) ? diagonals_of(x) >= edge : diagonals_of(x) <= edge, x, 0);
}

constexpr auto kShapeOperators = std::to_array<Operator>({
    {"CenterCropPad", center_crop_pad_operator, 2, "axes"},
    {"Concat", concat_operator, Operator::kAny, "axis"},
    {"Constant", constant_operator, 0,
     "sparse_value value value_int value_ints value_float value_floats"},
    {"ConstantOfShape", constant_of_shape_operator, 1, "value"},
    {"DepthToSpace", depth_to_space_operator, 1, "blocksize mode"},
    {"Expand", expand_operator, 2},
    {"EyeLike", eye_like_operator, 1, "dtype k"},
    {"Flatten", flatten_operator, 1, "axis"},
    {"Pad", pad_operator, 4, "mode pads value"},
    {"Range", range_operator, 3, "stash_type"},
    {"Reshape", reshape_operator, 2, "allowzero"},
    {"Shape", shape_operator, 1, "start end"},
    {"Size", size_operator, 1},
    {"Slice", slice_operator, 5, "starts ends axes"},
    {"SpaceToDepth", space_to_depth_operator, 1, "blocksize mode"},
    {"Split", split_operator, 2, "axis split num_outputs", Operator::kAny},
    {"Squeeze", squeeze_operator, 2, "axes"},
    {"Tile", tile_operator, 2},
    {"Transpose", transpose_operator, 1, "perm"},
    {"Trilu", trilu_operator, 2, "upper"},
    {"Unsqueeze", unsqueeze_operator, 2, "axes"},
});

}  // namespace

std::span<const Operator> shape_operators() { return kShapeOperators; }

}  // namespace tilewright::onnx
