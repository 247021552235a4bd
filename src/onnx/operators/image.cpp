// Resizing, sampling at computed places, and the regions and boxes of detection.
#include <cmath>

#include "onnx/operators/registry.h"
#include "onnx/operators/shared.h"
#include "ops/functions.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/order.h"
#include "ops/sampling.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

// Shape inference multiplies in f32, in which 0.7 times 10 is 7.
int64_t scaled_size(int64_t size, int64_t scale_bits, int rounds) {
  const double length = std::bit_cast<double>(scale_bits) * static_cast<double>(size);
  if (!(length >= 0 && length < INT32_MAX)) return INT32_MAX;
  return static_cast<int64_t>(rounds != 0 ? length + 0.5 : static_cast<float>(length));
}

Outputs resize_operator(const Node& node) {
  const Value& x = node.input(0);
  // Upsample, and Resize before opset 11, have one way to do it.
  const bool is_early = node.opset < 11 || node.file.op_type == "Upsample";
  const auto has_values = [&](size_t index) {
    return node.given(index) && node.input(index).count() > 0;
  };
  const Dims axes = checked_axes(node.dims("axes", Dims::iota(x.rank())), x.rank());
  std::vector<double> scales;
  Sizes sizes;
  if (has_values(3)) {
    sizes = node.sizes(3);
    checked_bytes(sizes, 1);
  } else if (node.has("scales")) {
    std::ranges::copy(node.attribute<std::vector<float>>("scales"), std::back_inserter(scales));
  } else {
    scales = node.reals(is_early ? 1 : 2);
  }
  if (std::ssize(scales) + sizes.size() != axes.size())
    fail("there must be one scale or one size for each of the axes {}", axes);
  if (const size_t policy =
          node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
      policy > 0 && !sizes.empty()) {
    for (int i = 0; i < axes.size(); ++i)
      scales.push_back(static_cast<double>(sizes[i]) / static_cast<double>(x.shape()[axes[i]]));
    std::ranges::fill(scales, policy == 1 ? std::ranges::min(scales) : std::ranges::max(scales));
  }

  const Resizing options{
      .mode = static_cast<Interpolation>(node.choice("mode", {"nearest", "linear", "cubic"})),
      .mapping = is_early ? Mapping::asymmetric
                          : static_cast<Mapping>(
                                node.choice("coordinate_transformation_mode",
                                            {"half_pixel", "half_pixel_symmetric",
                                             "pytorch_half_pixel", "align_corners", "asymmetric",
                                             "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
      .rounding = is_early ? Rounding::up_if_shrinking
                           : static_cast<Rounding>(node.choice(
                                 "nearest_mode",
                                 {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      .cubic_coefficient = node.real("cubic_coeff_a", -0.75F),
      .antialias = node.flag("antialias"),
      .excludes_outside = node.flag("exclude_outside"),
      .outside = node.real("extrapolation_value", 0)};
  const std::vector<double> roi =
      options.mapping == Mapping::crop && has_values(1) ? node.reals(1) : std::vector<double>();
  if (!roi.empty() && std::ssize(roi) != 2 * axes.size())
    fail("roi must have a start and an end for each of the axes {}", axes);
  std::vector<ResizedAxis> resized_axes;
  for (int i = 0; i < axes.size(); ++i) {
    ResizedAxis& resized =
        resized_axes.emplace_back(static_cast<int>(axes[i]), scales.empty() ? sizes[i] : Size(0));
    if (!roi.empty()) resized.crop = {roi[i], roi[i + axes.size()]};
    if (scales.empty()) continue;
    const Size from = x.shape()[axes[i]];
    resized.size = scales[i] == 1 ? from
                                  : Size::call(scaled_size, from, std::bit_cast<int64_t>(scales[i]),
                                               !sizes.empty());
    if (!(scales[i] > 0) || resized.size >= INT32_MAX)
      fail("the scale {} must be positive, and give a size under 2^31", scales[i]);
    resized.scale = scales[i];
  }
  return resize(x, resized_axes, options);
}

Outputs grid_sample_operator(const Node& node) {
  const Value& x = node.input(0);
  require_float(node.input(1), "the grid");
  const Value grid = widened(node.input(1));
  const int rank = x.rank() - 2;
  if (rank < 1 || grid.rank() != x.rank() || grid.shape().back() != rank ||
      grid.shape()[0] != x.shape()[0])
    fail("the grid {} does not suit the input {}; it must be [batch, places..., spatial axes]",
         grid.shape(), x.shape());
  const bool aligns = node.flag("align_corners");
  Values places;
  for (int axis = 0; axis < rank; ++axis) {
    const Value shifted = pick(grid, -1, rank - 1 - axis) + 1;
    const Size size = x.shape()[axis + 2];
    places.push_back(aligns ? shifted * 0.5 * (size - 1) : (shifted * size - 1) * 0.5);
  }
  constexpr std::array kModes = {Interpolation::linear, Interpolation::linear,
                                 Interpolation::nearest, Interpolation::cubic,
                                 Interpolation::cubic};
  const Sampling how{
      kModes[node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})],
      static_cast<Edge>(node.choice("padding_mode", {"zeros", "border", "reflection"})), aligns};
  return cast(
      move_axis(sample(x, coordinates(node.graph, places[0].shape(), 0), places, how), -1, 1),
      x.dtype);
}

Outputs affine_grid_operator(const Node& node) {
  const Dims size = node.integers(1);
  checked_bytes(size, 1);
  const int rank = size.size() - 2;
  if (rank < 1) fail("the size {} must have a batch, channels and spatial axes", size);
  require_shape(node.input(0), {size[0], rank, rank + 1}, "theta");
  const Dims shape = Dims{1} + size.slice(2, size.size()) + Dims{1};
  return in_floats(node.input(0), [&](const Value& theta) {
    const auto column = [&](int index) {
      return reshape(pick(theta, 2, index), Dims{size[0]} + Dims::filled(rank, 1) + Dims{rank});
    };
    Value grid = column(rank);
    for (int axis = 1; axis <= rank; ++axis) {
      const Value steps = cast(coordinates(node.graph, shape, axis), theta.dtype) * 2;
      grid = grid + column(rank - axis) *
                        ((node.flag("align_corners") ? steps / std::max<int64_t>(shape[axis] - 1, 1)
                                                     : (steps + 1) / shape[axis]) -
                         1);
    }
    return grid;
  });
}

Outputs deform_conv_operator(const Node& node) {
  const Value& x = node.input(0);
  const Value& weights = node.input(1);
  require_float(x);
  const Window window = window_of(node, x, kernel_shape_of(node, weights));
  const int rank = window.rank();
  const int64_t batch = x.shape()[0];
  const int64_t groups = node.integer("group", 1);
  const int64_t sets = node.integer("offset_group", 1);
  if (groups < 1 || sets < 1 || sets > x.shape()[1])
    fail("group is {} and offset_group {}; each must divide the channels of {}", groups, sets,
         x.shape());
  Dims positions;
  for (int i = 0; i < rank; ++i) positions.push_back(window.positions(i, x.shape()[i + 2], false));
  const Dims shape = Dims{batch * sets} + window.size + positions;
  const Value offsets =
      reshape(widened(node.input(2)), Dims{batch * sets} + window.size + Dims{rank} + positions);
  Values places;
  for (int i = 0; i < rank; ++i) {
    const Value regular = coordinates(node.graph, shape, 1 + i) * window.dilation[i] +
                          coordinates(node.graph, shape, 1 + rank + i) * window.stride[i] -
                          window.pad_before[i];
    places.push_back(cast(regular, offsets.dtype) + pick(offsets, 1 + rank, i));
  }
  Value taps =
      sample(reshape(x, Dims{batch * sets, x.shape()[1] / sets} + x.shape().slice(2, x.rank())),
             coordinates(node.graph, shape, 0), places, {});
  if (node.given(4)) taps = taps * reshape(widened(node.input(4)), shape + Dims{1});
  const Value columns = reshape(move_axis(taps, -1, 1), {batch, groups, -1, positions.product()});
  const Value y =
      reshape(matmul(reshape(widened(weights), {groups, weights.shape()[0] / groups, -1}), columns),
              Dims{batch, weights.shape()[0]} + positions);
  return cast(node.given(3) ? y + per_channel(widened(node.input(3)), y, "the bias") : y, x.dtype);
}

Outputs roi_align_operator(const Node& node) {
  const Value& x = node.input(0);
  require_float(x);
  require_rank(x, 4);
  const int64_t count = node.input(2).count();
  require_shape(node.input(1), {count, 4}, "rois");
  const bool is_centred =
      node.has("coordinate_transformation_mode")
          ? node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0
          : node.opset >= 16;
  const Value corners =
      reshape(widened(node.input(1)) * node.real("spatial_scale", 1) - (is_centred ? 0.5 : 0),
              {count, 4, 1, 1, 1, 1});
  // [region, row, column, sample's row, sample's column].
  Dims shape = {count, node.integer("output_height", 1), node.integer("output_width", 1), 1, 1};
  if (checked_bytes(shape, 1) == 0)
    return filled(x, 0.0, {count, x.shape()[1], shape[1], shape[2]});
  Values places;
  Value used = node.graph.scalar(1.0, DType::boolean);
  Value inside = used;
  Value samples = scalar(corners, 1.0);
  for (const int axis : {1, 2}) {
    const Value start = pick(corners, 1, 2 - axis);
    const Value extent = pick(corners, 1, 4 - axis) - start;
    const Value bin = (is_centred ? extent : maximum(extent, 1)) / shape[axis];
    const int64_t ratio = node.integer("sampling_ratio", 0);
    const Value steps = ratio > 0 ? scalar(bin, ratio) : ceil(bin);
    shape[axis + 2] = std::max<int64_t>(
        std::get<int64_t>(node.graph.read(
            cast(reduce(Op::maximum, steps, Dims::iota(steps.rank()), false), DType::i32))[0]),
        1);
    const Value step = cast(coordinates(node.graph, shape, axis + 2), bin.dtype);
    const Value place = start + cast(coordinates(node.graph, shape, axis), bin.dtype) * bin +
                        (step + 0.5) * bin / maximum(steps, 1);
    used = used & (step < steps);
    inside = inside & (place >= -1) & (place <= x.shape()[axis + 1]);
    samples = samples * maximum(steps, 1);
    places.push_back(clip(place, 0, x.shape()[axis + 1] - 1));
  }
  const Op combine = node.choice("mode", {"avg", "max"}) == 0 ? Op::add : Op::maximum;
  const Value images =
      reshape(checked_positions(node.input(2), 0, x.shape()[0]), {count, 1, 1, 1, 1});
  Value values =
      where(unsqueeze(inside, {-1}),
            sample(x, images, places, {Interpolation::linear, Edge::edge, true, combine}), 0);
  if (combine == Op::add) values = values / unsqueeze(samples, {-1});
  values = reduce(
      combine,
      where(unsqueeze(used, {-1}), values, scalar(values, identity_of(combine, values.dtype))),
      {3, 4}, false);
  return cast(move_axis(where(equal(values, -INFINITY), 0, values), -1, 1), x.dtype);
}

Outputs max_roi_pool_operator(const Node& node) {
  const Value& x = node.input(0);
  require_float(x);
  require_rank(x, 4);
  const Value rois = widened(node.input(1));
  const Dims pooled = node.attribute<std::vector<int64_t>>("pooled_shape");
  if (rois.rank() != 2 || rois.shape()[1] != 5 || pooled.size() != 2)
    fail("rois {} must be [regions, 5], and pooled_shape {} a height and a width", rois.shape(),
         pooled);
  const Value corners =
      reshape(floor(rois * node.real("spatial_scale", 1) + 0.5), {rois.shape()[0], 5, 1, 1, 1, 1});
  Value values = take(x, cast(pick(rois, 1, 0), DType::i64), 0);
  // Each round pools the third axis, and makes it the last.
  for (const int axis : {0, 1}) {
    const Value start = pick(corners, 1, 2 - axis);
    const Value extent = maximum(pick(corners, 1, 4 - axis) - start + 1, 1);
    const Dims shape = values.shape() + Dims{pooled[axis]};
    const Value place = cast(coordinates(node.graph, shape, 2), rois.dtype) - start;
    const Value bin = cast(coordinates(node.graph, shape, 4), rois.dtype);
    const Value inside =
        ((place + 1) * pooled[axis] > bin * extent) & (place * pooled[axis] < (bin + 1) * extent);
    values = reduce(Op::maximum, where(inside, unsqueeze(values, {4}), -INFINITY), {2}, false);
  }
  return where(equal(values, -INFINITY), 0, values);
}

Outputs non_max_suppression_operator(const Node& node) {
  const Value scores = cast(node.input(1), DType::f32);
  require_rank(scores, 3, "the scores");
  const Dims& shape = scores.shape();
  require_shape(node.input(0), {shape[0], shape[2], 4}, "the boxes");
  const Suppress rule{node.given(2) ? std::clamp<int64_t>(node.single_integer(2), 0, shape[2]) : 0,
                      number_bits(node.given(3) ? node.single_real(3) : 0, DType::f32)};
  const Value first = slice(cast(node.input(0), DType::f32), 2, 0, 2);
  const Value second = slice(cast(node.input(0), DType::f32), 2, 2, 4);
  const Value corners = concatenate(
      node.flag("center_point_box") ? std::array{first - second * 0.5, first + second * 0.5}
                                    : std::array{minimum(first, second), maximum(first, second)},
      2);

  const Value is_candidate =
      node.given(4) ? scores > reshape(cast(node.input(4), DType::f32), {}) : !is_nan(scores);
  const Value order = argsort(where(is_candidate, scores, -INFINITY), 2, true);
  const Value sorted = gather(reshape(corners, {shape[0] * shape[2], 4}),
                              order + coordinates(node.graph, shape, 0) * shape[2], 0);
  const Value counts = reduce(Op::add, cast(is_candidate, DType::i32), {2}, false);
  const Value kept =
      node.graph.emit(DType::u32, Layout::row_major({shape[0] * shape[1], shape[2]}),
                      Step{.primitive = rule,
                           .inputs = {row_major(sorted).operand(), row_major(counts).operand()}});
  const Value chosen = flat_nonzero(kept);
  const Value places = unravel(chosen, shape);
  return stack(std::array{pick(places, 0, 0), pick(places, 0, 1),
                          cast(gather(reshape(order, {order.count()}), chosen, 0), DType::i64)},
               1);
}

constexpr auto kImageOperators = std::to_array<Operator>({
    {"AffineGrid", affine_grid_operator, 2, "align_corners"},
    {"DeformConv", deform_conv_operator, 5,
     "dilations group kernel_shape offset_group pads strides"},
    {"GridSample", grid_sample_operator, 2, "align_corners mode padding_mode"},
    {"MaxRoiPool", max_roi_pool_operator, 2, "pooled_shape spatial_scale"},
    {"NonMaxSuppression", non_max_suppression_operator, 5, "center_point_box"},
    {"Resize", resize_operator, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
    {"RoiAlign", roi_align_operator, 3,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio "
     "spatial_scale"},
    {"Upsample", resize_operator, 2, "mode scales"},
});

}  // namespace

std::span<const Operator> image_operators() { return kImageOperators; }

}  // namespace tilewright::onnx
