#include "ops/indexing.h"

#include <cmath>

#include "api/call.h"
#include "cases/table.h"
#include "ops/order.h"
#include "ops/reduction.h"

namespace tilewright::testing {

namespace {

using graph::Value;

// They repeat, count from either end, and begin with the last and the first.
Array indices_into(int64_t size, DType dtype, const Shape& shape) {
  std::vector<Real> values = Array::random(DType::f32, shape).values();
  for (Real& value : values) value = std::floor(value * size);
  values.front() = size - 1;
  values[values.size() > 1] = -size;
  return Array::of(dtype, shape, values);
}

Case gathering(DType dtype, const Shape& shape, int64_t axis, int64_t count, int skew) {
  const auto build = [](const Value& x, const Value& indices, int64_t axis) {
    return ops::take(x, indices, axis);
  };
  return {text("take {} of {} {} along {}", count, dtype, Dims(shape), axis),
          {Array::random_bits(dtype, shape),
           indices_into(shape[axis], skew ? DType::i32 : DType::i64, {count})},
          [=](Inputs in, const Out& out) {
            return detail::eager("table take", out, build, in[0], in[1], axis);
          },
          [=](const auto& in) { return reference::take(in[0], in[1], axis); },
          true,
          skew};
}

Case scattering(DType dtype, const Shape& shape, int64_t axis, int64_t count, bool adds) {
  Shape updates = shape;
  updates[axis] = count;
  const auto build = [](const Value& x, const Value& indices, const Value& updates, int64_t axis,
                        bool adds) {
    return ops::put_along_axis(x, indices, updates, axis,
                               adds ? std::optional(Op::add) : std::nullopt);
  };
  return {text("{} {} into {} {} along {}", adds ? "add" : "put", count, dtype, Dims(shape), axis),
          {Array::random(dtype, shape), indices_into(shape[axis], DType::i64, updates),
           Array::random(dtype, updates)},
          [=](Inputs in, const Out& out) {
            return detail::eager("table put", out, build, in[0], in[1], in[2], axis, adds);
          },
          [=](const auto& in) { return reference::put_along_axis(in, axis, adds); },
          false,
          size_of(dtype) < 4};
}

Case summing_along(DType dtype, const Shape& shape, int64_t axis, int skew = 0) {
  const auto build = [](const Value& x, int64_t axis) { return ops::scan(Op::add, x, axis); };
  return {text("scan {} {} along {}", dtype, Dims(shape), axis),
          {Array::random(dtype, shape)},
          [=](Inputs in, const Out& out) {
            return detail::eager("table scan", out, build, in[0], axis);
          },
          [=](const auto& in) { return reference::cumulative_sum(in[0], axis); },
          true,
          skew};
}

Case ranking(DType dtype, const Shape& shape, int64_t count, int skew = 0) {
  const auto build = [](const Value& x, int64_t count) { return ops::arg_top(x, count, -1, true); };
  return {text("top {} of {} {}", count, dtype, Dims(shape)),
          {Array::random(dtype, shape)},
          [=](Inputs in, const Out& out) {
            return detail::eager("table top", out, build, in[0], count);
          },
          [=](const auto& in) { return reference::arg_top(in[0], count); },
          false,
          skew};
}

}  // namespace

void gathers(const Visit& visit) {
  for (const DType dtype : {DType::u8, DType::f16, DType::f32, DType::i64}) {
    visit(gathering(dtype, {300, 64}, 0, 33, 0));
    visit(gathering(dtype, {3, 17, 5}, 1, 7, 1));
    visit(gathering(dtype, {5, 1031}, 1, 259, 0));
  }
  visit(gathering(DType::u8, {9}, 0, 1, 1));
}

void scatters(const Visit& visit) {
  for (const bool adds : {false, true}) {
    visit(scattering(DType::f32, {33, 20}, 0, 9, adds));
    visit(scattering(DType::i32, {101}, 0, 1030, adds));
    visit(scattering(DType::f16, {3, 7, 5}, 1, 4, adds));
  }
  visit(scattering(DType::u8, {3, 67}, 1, 35, false));
  visit(scattering(DType::i64, {5, 3}, 1, 1, true));
}

void scans(const Visit& visit) {
  visit(summing_along(DType::f32, {3, 1031}, 1));
  visit(summing_along(DType::f32, {70001}, 0, 1));
  visit(summing_along(DType::f32, {2, 67, 33}, 1));
  visit(summing_along(DType::f16, {259, 5}, 1, 1));
  visit(summing_along(DType::i32, {4097, 3}, 0));
  visit(summing_along(DType::i64, {5, 257}, 1));
  visit(summing_along(DType::f64, {7, 1}, 1));
}

void sorts(const Visit& visit) {
  visit(ranking(DType::f32, {3, 100}, 100));
  visit(ranking(DType::f32, {4099}, 4099, 1));
  visit(ranking(DType::f32, {2, 30011}, 50));
  visit(ranking(DType::f16, {67, 5}, 3, 1));
  visit(ranking(DType::u8, {2, 1025}, 1025, 1));
  visit(ranking(DType::i64, {257}, 1));
}

}  // namespace tilewright::testing
