// Reading a tensor between its elements.
#pragma once

#include "ops/shape.h"
#include "tilewright/operations.h"

namespace tilewright::ops {

// From a position in the result to one in the input, as ONNX's Resize defines them.
enum class Mapping : uint8_t {
  half_pixel,
  symmetric,
  half_pixel_or_zero,
  align_corners,
  asymmetric,
  from_centres,
  crop
};
enum class Rounding : uint8_t { halves_down, halves_up, down, up, up_if_shrinking };

struct Resizing {
  Interpolation mode = Interpolation::nearest;
  Mapping mapping = Mapping::half_pixel;
  Rounding rounding = Rounding::halves_down;
  double cubic_coefficient = -0.75;
  bool antialias = false;
  bool excludes_outside = false;  // Otherwise the edge repeats.
  double outside = 0;             // The value of a crop beyond the input.
};

struct ResizedAxis {
  int axis;
  Size size;
  std::optional<double> scale = {};  // If it is not the ratio of the sizes.
  std::array<double, 2> crop = {0, 1};
};

Value resize(const Value& x, std::span<const ResizedAxis> resized_axes, const Resizing& how);

struct Sampling {
  Interpolation mode = Interpolation::linear;
  Edge edge = Edge::constant;  // The constant is zero.
  bool mirrors_at_centres =
      true;              // Otherwise a reflection is about the outer side of the last pixel.
  Op combine = Op::add;  // Of the weighted neighbours.
};

// `x` is [images, channels, spatial...]. `places` has one value for each spatial axis, in pixels,
// and they broadcast with `image`, of i32. The result has their shape and then the channels.
// Interpolated values are floats of a compute type.
Value sample(const Value& x, const Value& image, std::span<const Value> places,
             const Sampling& how);

}  // namespace tilewright::ops
