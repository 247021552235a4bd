#include "ops/sampling.h"

#include <cmath>

#include "core/limits.h"
#include "ops/functions.h"
#include "ops/indexing.h"
#include "ops/reduction.h"

namespace tilewright::ops {

namespace {

// The weight of an element at this distance.
Value weight_at(const Value& distance, Interpolation mode, double a) {
  const Value t = abs(distance);
  if (mode != Interpolation::cubic) return maximum(1 - t, 0);
  return where(t <= 1, ((a + 2) * t - (a + 3)) * t * t + 1,
               where(t >= 2, 0, (((t - 5) * t + 8) * t - 4) * a));
}

int64_t reach_of(Interpolation mode) { return mode == Interpolation::cubic ? 2 : 1; }

// The product comes before the quotient, so that a place that is whole comes out so.
template <class Real>
Real source_of(Real place, Real from, const ResizedAxis& resized, Mapping mapping) {
  constexpr Real kHalf = 0.5;
  const auto size = static_cast<Real>(resized.size);
  const auto scale = static_cast<Real>(resized.scale.value_or(1));
  const Real to = resized.scale ? scale * from : size;
  const auto unscaled = [&](Real value) {
    return resized.scale ? value / scale : value * from / to;
  };
  const auto start = static_cast<Real>(resized.crop[0]);
  const auto end = static_cast<Real>(resized.crop[1]);
  switch (mapping) {
    case Mapping::symmetric: return from / 2 * (1 - size / to) + unscaled(place + kHalf) - kHalf;
    case Mapping::align_corners: return size > 1 ? place * (from - 1) / (size - 1) : 0;
    case Mapping::asymmetric: return unscaled(place);
    case Mapping::from_centres: return unscaled(place + kHalf);
    case Mapping::crop:
      return (from - 1) * (start + (end - start) * (size > 1 ? place / (size - 1) : kHalf));
    default:
      return mapping == Mapping::half_pixel || size > 1 ? unscaled(place + kHalf) - kHalf : 0;
  }
}

// Which pixel is nearest can turn on a last bit, and a model's author saw what f32 gives. A scale
// of 0.6 is a little more than 3/5, yet place 3 comes from 5.
double source_of(int64_t place, int64_t from, const ResizedAxis& resized, const Resizing& how) {
  const double exact =
      source_of(static_cast<double>(place), static_cast<double>(from), resized, how.mapping);
  if (how.mode != Interpolation::nearest) return exact;
  const auto at = static_cast<float>(place);
  const auto length = static_cast<float>(from);
  if (resized.scale) return source_of(at, length, resized, how.mapping);
  if (how.mapping != Mapping::asymmetric || how.rounding != Rounding::down) return exact;
  // From sizes, ONNX Runtime divides by one ratio, and PyTorch multiplies by the other.
  const auto size = static_cast<float>(resized.size);
  const float divided = std::floor(at / (size / length));
  return divided == std::floor(at * (length / size)) ? divided : exact;
}

// One axis at these places, of f64. They are constants, so the tables are computed on the host.
Value resample(const Value& x, int axis, const Value& centres, double width, const Resizing& how) {
  graph::Graph& graph = *x.graph;
  const int64_t size = x.shape()[axis];
  if (size == 0 && centres.count() > 0)
    fail("axis {} of shape {} is empty, so it has nothing to resize", axis, x.shape());
  const auto read = [&](const Value& at) {
    return gather(x, cast(clip(at, 0, size - 1), DType::i64), axis);
  };
  if (how.mode == Interpolation::nearest) {
    const Value shifted = centres + (how.rounding == Rounding::halves_down ? -0.5 : 0) +
                          (how.rounding == Rounding::halves_up ? 0.5 : 0);
    return read(how.rounding == Rounding::halves_down || how.rounding == Rounding::up ||
                        (how.rounding == Rounding::up_if_shrinking && centres.count() < size)
                    ? ceil(shifted)
                    : floor(shifted));
  }

  const auto reach =
      static_cast<int64_t>(std::ceil(static_cast<double>(reach_of(how.mode)) * width));
  const Value taps =
      unsqueeze(floor(centres), {1}) + cast(arange(graph, 2 * reach) - (reach - 1), DType::f64);
  Value weights =
      weight_at((taps - unsqueeze(centres, {1})) / width, how.mode, how.cubic_coefficient);
  if (how.excludes_outside) weights = where((taps >= 0) & (taps < size), weights, 0);
  weights = weights / reduce(Op::add, weights, {1}, true);

  const DType dtype = is_float(x.dtype) ? compute_type(x.dtype) : DType::f32;
  const Value neighbours = read(reshape(taps, {taps.count()}));
  Dims shape = neighbours.shape();
  shape[axis] = 2 * reach;
  shape.insert(axis, centres.count());
  const Value spread =
      reshape(cast(weights, dtype), weights.shape() + Dims::filled(x.rank() - axis - 1, 1));
  return reduce(Op::add, cast(reshape(neighbours, shape), dtype) * spread, {axis + 1}, false);
}

}  // namespace

Value resize(const Value& x, std::span<const ResizedAxis> resized_axes, const Resizing& how) {
  Value result = x;
  Value inside = x.graph->scalar(1.0, DType::boolean);
  for (const ResizedAxis& resized : resized_axes) {
    if (resized.size < 0 || resized.size > kMaxResized)
      fail("the size {} must be between 0 and {}", resized.size, kMaxResized);
    const auto from = static_cast<double>(x.shape()[resized.axis]);
    std::vector<double> places;
    bool is_same = resized.size == x.shape()[resized.axis];
    for (int64_t i = 0; i < resized.size; ++i)
      is_same &= places.emplace_back(source_of(i, x.shape()[resized.axis], resized, how)) ==
                 static_cast<double>(i);
    if (is_same) continue;
    const Value centres = x.graph->literal(places);
    const double width = how.antialias && resized.size > 0
                             ? 1 / resized.scale.value_or(static_cast<double>(resized.size) / from)
                             : 1;
    result = resample(result, resized.axis, centres, std::max(width, 1.0), how);
    inside = inside & reshape((centres >= 0) & (centres <= from - 1),
                              Dims{resized.size} + Dims::filled(x.rank() - resized.axis - 1, 1));
  }
  if (how.mapping == Mapping::crop) result = where(inside, result, how.outside);
  if (is_float(x.dtype) || result.dtype == x.dtype) return cast(result, x.dtype);
  const double least = real_of(lowest_value(x.dtype));
  return cast(clip(round(result), least, least + std::ldexp(1, 8 * size_of(x.dtype)) - 1), x.dtype);
}

Value sample(const Value& x, const Value& image, std::span<const Value> places,
             const Sampling& how) {
  graph::Graph& graph = *x.graph;
  const int rank = static_cast<int>(places.size());
  const DType dtype = places[0].dtype;
  const bool is_nearest = how.mode == Interpolation::nearest;
  const Dims tap_shape = Dims::filled(rank, is_nearest ? 1 : 2 * reach_of(how.mode));
  const auto raised = [&](const Value& value) {
    return reshape(value, value.shape() + Dims::filled(rank, 1));
  };

  Value row = cast(raised(image), x.count() > INT32_MAX ? DType::i64 : DType::i32);
  Value weight = graph.scalar(1.0, dtype);
  Value inside = graph.scalar(1.0, DType::boolean);
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t size = x.shape()[axis + 2];
    const Value place = raised(places[axis]);
    Value tap =
        is_nearest
            ? round(place)
            : floor(place) +
                  cast(coordinates(graph, tap_shape, axis) - (reach_of(how.mode) - 1), dtype);
    if (!is_nearest) weight = weight * weight_at(tap - place, how.mode, -0.75);
    if (how.edge == Edge::constant) inside = inside & (tap >= 0) & (tap < size);
    if (how.edge == Edge::reflect) {
      const int64_t period = how.mirrors_at_centres ? std::max<int64_t>(2 * size - 2, 1) : 2 * size;
      tap = modulo(tap, scalar(tap, period));
      tap = where(tap < size, tap, (how.mirrors_at_centres ? period : period - 1) - tap);
    }
    row = row * size + clip(cast(tap, row.dtype), 0, size - 1);
  }
  const Value pixels = move_axis(x, 1, -1);
  const Value values =
      gather(reshape(pixels, {pixels.shape().slice(0, rank + 1).product(), x.shape()[1]}), row, 0);
  const DType wide = x.dtype == DType::f64 ? x.dtype : dtype;
  const Value terms =
      is_nearest ? values : cast(values, wide) * cast(unsqueeze(weight, {-1}), wide);
  return reduce(how.combine, where(unsqueeze(inside, {-1}), terms, 0),
                Dims::iota(row.rank()).slice(row.rank() - rank, row.rank()), false);
}

}  // namespace tilewright::ops
