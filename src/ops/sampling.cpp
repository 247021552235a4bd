#include "ops/sampling.h"

#include <cmath>

#include "core/limits.h"
#include "graph/size_lists.h"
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

// A table with `entry(source, from, size, column)` in each column of the row of each place along
// the result's axis. It is worked out on the host, in f64.
template <class Entry>
Value by_place(const Value& x, const ResizedAxis& resized, const Resizing& how, DType dtype,
               int64_t columns, const Entry& entry) {
  const auto contents = [=](std::span<const int64_t> sizes) {
    Entry next = entry;  // It may keep a sum from one column to the next.
    ResizedAxis closed = resized;
    closed.size = sizes[1];
    std::vector<int64_t> elements;
    for (int64_t place = 0; place < sizes[1]; ++place) {
      const double source = source_of(place, sizes[0], closed, how);
      for (int64_t column = 0; column < columns; ++column)
        elements.push_back(graph::element_for(next(source, sizes[0], sizes[1], column)));
    }
    return graph::bytes_of(elements, dtype);
  };
  return x.graph->table({{x.shape()[resized.axis], resized.size}, contents}, dtype,
                        {resized.size, columns});
}

int64_t clamped(double place, int64_t size) {
  return place > 0 ? static_cast<int64_t>(std::min(place, static_cast<double>(size - 1))) : 0;
}

Value nearest(const Value& x, const ResizedAxis& resized, const Resizing& how) {
  const auto position = [rounding = how.rounding](double source, int64_t from, int64_t size,
                                                  int64_t) -> Number {
    source +=
        (rounding == Rounding::halves_up ? 0.5 : 0) - (rounding == Rounding::halves_down ? 0.5 : 0);
    const bool rises = rounding == Rounding::halves_down || rounding == Rounding::up ||
                       (rounding == Rounding::up_if_shrinking && size < from);
    return clamped(rises ? std::ceil(source) : std::floor(source), from);
  };
  return gather(x, squeeze(by_place(x, resized, how, DType::i64, 1, position), {1}), resized.axis);
}

// The same as `weight_at`, on the host.
double weight_at(double distance, Interpolation mode, double a) {
  const double t = std::abs(distance);
  if (mode != Interpolation::cubic) return std::max(1 - t, 0.0);
  if (t <= 1) return ((a + 2) * t - (a + 3)) * t * t + 1;
  return t >= 2 ? 0 : (((t - 5) * t + 8) * t - 4) * a;
}

Value interpolate(const Value& x, const ResizedAxis& resized, const Resizing& how) {
  const int axis = resized.axis;
  const double width =
      how.antialias && resized.size > 0
          ? std::max(1 / resized.scale.value_or(static_cast<double>(resized.size) /
                                                static_cast<double>(x.shape()[axis])),
                     1.0)
          : 1;
  const auto reach =
      static_cast<int64_t>(std::ceil(static_cast<double>(reach_of(how.mode)) * width));
  const auto tap = [reach](double source, int64_t column) {
    return std::floor(source) + static_cast<double>(column - reach + 1);
  };
  const auto position = [=](double source, int64_t from, int64_t, int64_t column) -> Number {
    return clamped(tap(source, column), from);
  };
  const auto weight = [=](double source, int64_t from, int64_t column) {
    const double at = tap(source, column);
    return how.excludes_outside && (at < 0 || at >= static_cast<double>(from))
               ? 0
               : weight_at((at - source) / width, how.mode, how.cubic_coefficient);
  };
  const auto share = [=, total = 0.0](double source, int64_t from, int64_t,
                                      int64_t column) mutable -> Number {
    if (column == 0) total = 0;
    for (int64_t other = 0; column == 0 && other < 2 * reach; ++other)
      total += weight(source, from, other);
    return weight(source, from, column) / total;
  };
  const DType dtype = is_float(x.dtype) ? compute_type(x.dtype) : DType::f32;
  const Value taps = by_place(x, resized, how, DType::i64, 2 * reach, position);
  const Value weights = by_place(x, resized, how, dtype, 2 * reach, share);
  const Value neighbours = gather(x, reshape(taps, {taps.count()}), axis);
  Sizes shape = neighbours.shape();
  shape[axis] = 2 * reach;
  shape.insert(axis, resized.size);
  const Value spread = reshape(weights, weights.shape() + Dims::filled(x.rank() - axis - 1, 1));
  return reduce(Op::add, cast(reshape(neighbours, shape), dtype) * spread, {axis + 1}, false);
}

bool changes_nothing(const Value& x, const ResizedAxis& resized, Mapping mapping) {
  if (resized.size != x.shape()[resized.axis]) return false;
  if (mapping == Mapping::crop) return resized.size == 1 || resized.crop == std::array{0.0, 1.0};
  return resized.size == 0 || mapping == Mapping::align_corners ||
         (mapping != Mapping::from_centres &&
          (resized.scale.value_or(1) == 1 || resized.size == 1));
}

}  // namespace

Value resize(const Value& x, std::span<const ResizedAxis> resized_axes, const Resizing& how) {
  Value result = x;
  Value inside = x.graph->scalar(1.0, DType::boolean);
  for (const ResizedAxis& resized : resized_axes) {
    if (resized.size < 0 || resized.size > kMaxResized)
      fail("the size {} must be between 0 and {}", resized.size, kMaxResized);
    if (changes_nothing(x, resized, how.mapping)) continue;
    if (x.shape()[resized.axis] == 0)
      fail("axis {} of shape {} is empty, so it has nothing to resize", resized.axis, x.shape());
    const auto is_inside = [](double source, int64_t from, int64_t, int64_t) -> Number {
      return int64_t{source >= 0 && source <= static_cast<double>(from - 1)};
    };
    if (how.mapping == Mapping::crop)
      inside = inside & reshape(by_place(x, resized, how, DType::boolean, 1, is_inside),
                                Sizes{resized.size} + Dims::filled(x.rank() - resized.axis - 1, 1));
    result = (how.mode == Interpolation::nearest ? nearest : interpolate)(result, resized, how);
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
    const Size size = x.shape()[axis + 2];
    const Value place = raised(places[axis]);
    Value tap =
        is_nearest
            ? round(place)
            : floor(place) +
                  cast(coordinates(graph, tap_shape, axis) - (reach_of(how.mode) - 1), dtype);
    if (!is_nearest) weight = weight * weight_at(tap - place, how.mode, -0.75);
    if (how.edge == Edge::constant) inside = inside & (tap >= 0) & (tap < size);
    if (how.edge == Edge::reflect) {
      const Size period = how.mirrors_at_centres ? max(2 * size - 2, 1) : 2 * size;
      tap = modulo(tap, graph.size(period, tap.dtype));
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
