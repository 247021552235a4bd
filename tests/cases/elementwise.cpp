#include <algorithm>
#include <cmath>

#include "api/call.h"
#include "cases/table.h"
#include "ops/elementwise.h"

namespace tilewright::testing {

namespace {

constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
constexpr Real kNan = std::numeric_limits<Real>::quiet_NaN();

using Function = std::function<Real(Real, Real)>;

// Wraps as the integer type does. 64-bit results are kept in range by the inputs.
Real wrapped(Real value, DType dtype) {
  if (is_float(dtype) || size_of(dtype) == 8) return value;
  return Array::of(dtype, {}, {value})[0];
}

Case binary(const char* name, decltype(&add) operation, const Function& function,
            std::vector<Array> inputs, Real ulps = 0) {
  const DType dtype = inputs[0].dtype;
  return {text("{} {} {} and {}", name, dtype, Dims(inputs[0].shape), Dims(inputs[1].shape)),
          std::move(inputs),
          [=](Inputs tensors, const Out& out) { return operation(tensors[0], tensors[1], out); },
          [=](const auto& arrays) {
            return reference::map(
                dtype, arrays, [&](Real a, Real b) { return wrapped(function(a, b), dtype); },
                ulps);
          }};
}

Case unary(const char* name, decltype(&negative) operation, Real (*function)(Real), const Array& x,
           Real ulps = 0) {
  return {text("{} {}", name, x.dtype),
          {x},
          [=](Inputs tensors, const Out& out) { return operation(tensors[0], out); },
          [=](const auto& arrays) {
            return reference::map(
                arrays[0].dtype, arrays,
                [&](Real a, Real) { return wrapped(function(a), arrays[0].dtype); }, ulps);
          }};
}

Array listing(DType dtype, const std::vector<Real>& values, bool as_column = false) {
  return Array::of(dtype, as_column ? Shape{std::ssize(values), 1} : Shape{std::ssize(values)},
                   values);
}

Real larger(Real a, Real b) { return std::isnan(a) || a > b ? a : b; }
Real smaller(Real a, Real b) { return std::isnan(a) || a < b ? a : b; }

void float_functions(const Visit& visit, DType dtype) {
  std::vector<Real> values = {0, kInfinity, -kInfinity, kNan, 44, 45, -1000, -13.24, 20.625};
  for (int i = -160; i <= 24; ++i)
    values.insert(values.end(), {std::pow(1.1L, i), -std::pow(1.1L, i), 1 + i / 1024.0L});
  const Array x = listing(dtype, values);
  visit(unary("negative", negative, [](Real a) { return -a; }, x));
  visit(unary("abs", abs, [](Real a) { return std::abs(a); }, x));
  visit(unary("sqrt", sqrt, [](Real a) { return std::sqrt(a); }, x, 2));
  visit(unary("log", log, [](Real a) { return std::log(a); }, x, 8));
  visit(unary("tanh", tanh, [](Real a) { return std::tanh(a); }, x, 8));
  // WGSL allows exp 3 + 2|x| units.
  if (dtype != DType::f16) visit(unary("exp", exp, [](Real a) { return std::exp(a); }, x, 48));

  const std::vector<Real> special = {0, 1, -1, 2, -2, 3, 0.5, -7, kInfinity, -kInfinity, kNan};
  const std::vector pairs = {listing(dtype, special, true), listing(dtype, special)};
  visit(binary("maximum", maximum, larger, pairs));
  visit(binary("minimum", minimum, smaller, pairs));
  visit(binary("divide", divide, std::divides<>(), pairs, 3));
  visit(binary("power", power, [](Real a, Real b) { return std::pow(a, b); }, pairs, 16));
}

void integer_functions(const Visit& visit, DType dtype) {
  const std::vector pair = {Array::random(dtype, {5, 13}), Array::random(dtype, {5, 13})};
  visit(binary("maximum", maximum, larger, pair));
  visit(binary("minimum", minimum, smaller, pair));
  visit(binary("multiply", multiply, std::multiplies<>(),
               {pair[0], listing(dtype, {size_of(dtype) == 8 ? 1000003.0L : 77})}));
  const auto raise = [](Real base, Real exponent) {
    Real product = 1;
    for (int i = 0; i < exponent; ++i) product *= base;
    return product;
  };
  visit(binary("power", power, raise,
               {listing(dtype, {0, 1, 2, 7, is_signed_integer(dtype) ? -3.0L : 3}, true),
                listing(dtype, {0, 1, 2, size_of(dtype) == 8 ? 21.0L : 9})}));
  visit(unary("abs", abs, [](Real a) { return std::abs(a); }, pair[0]));
  if (dtype == DType::u64) return;
  visit(binary("subtract", subtract, std::minus<>(), pair));
  visit(unary("negative", negative, [](Real a) { return -a; }, pair[0]));
}

// Every f16, each tie between two of them, and the f32 on either side of that.
void half_casts(const Visit& visit) {
  constexpr int kInfinite = 0x7C00;
  const auto half = [](int code) {
    return std::ldexp(Real(code % 1024 + (code >= 1024 ? 1024 : 0)), std::max(code / 1024, 1) - 25);
  };
  std::vector<Real> given = {kNan, kInfinity, -kInfinity, 1e30, -1e-30};
  std::vector<Real> rounded = {kNan, kInfinity, -kInfinity, kInfinity, 0};
  for (int code = 0; code < kInfinite; ++code) {
    const Real below = half(code);
    const Real above = code + 1 < kInfinite ? half(code + 1) : kInfinity;
    const auto tie = static_cast<float>((below + half(code + 1)) / 2);
    for (const Real sign : {1, -1}) {
      given.insert(given.end(), {sign * std::nextafter(tie, 0.0F), sign * tie,
                                 sign * std::nextafter(tie, 1e9F)});
      rounded.insert(rounded.end(),
                     {sign * below, sign * (code % 2 == 0 ? below : above), sign * above});
    }
  }
  const auto convert = [](const graph::Value& x, DType to) {
    return x.dtype == to ? ops::cast(ops::round_to(x, DType::f16), to) : ops::cast(x, to);
  };
  for (const auto& types : {std::pair(DType::f32, DType::f16), std::pair(DType::f16, DType::f32),
                            std::pair(DType::f32, DType::f32)}) {
    const DType to = types.second;
    visit({text("every f16, from {} to {}", types.first, to),
           {listing(types.first, types.first == DType::f16 ? rounded : given)},
           [=](Inputs in, const Out& out) {
             return detail::eager("table halves", out, convert, in[0], to);
           },
           [=](const auto&) {
             return Expected{to, {std::ssize(rounded)}, rounded, std::vector<Real>(rounded.size())};
           },
           false});
  }
}

}  // namespace

void broadcasts(const Visit& visit) {
  const std::vector<std::pair<Shape, Shape>> shapes = {{{}, {}},
                                                       {{1024}, {}},
                                                       {{}, {1027}},
                                                       {{3}, {3}},
                                                       {{2051}, {2051}},
                                                       {{37, 64}, {64}},
                                                       {{37, 64}, {37, 1}},
                                                       {{37, 67}, {67}},
                                                       {{37, 1}, {37, 67}},
                                                       {{401, 3}, {3}},
                                                       {{401, 3}, {401, 1}},
                                                       {{9, 1}, {1, 6}},
                                                       {{1501, 23}, {23}},
                                                       {{3, 37, 37}, {3, 1, 37}},
                                                       {{2, 1, 61, 1}, {2, 3, 61, 20}},
                                                       {{31, 1, 3, 1}, {31, 5, 1, 9}},
                                                       {{9, 1, 70}, {9, 3, 70}},
                                                       {{2, 3, 5, 7}, {3, 1, 7}},
                                                       {{1, 1, 3, 4}, {3, 4}},
                                                       {{2, 0}, {2, 1}},
                                                       {{3, 40003}, {40003}},
                                                       {{2, 1, 2, 1, 2, 1, 3}, {3, 1, 3, 1, 2, 1}}};
  for (const DType dtype : {DType::f32, DType::f16, DType::u8, DType::i64, DType::f64}) {
    for (const auto& [a, b] : shapes) {
      Case test =
          binary("add", add, std::plus<>(), {Array::random(dtype, a), Array::random(dtype, b)}, 1);
      visit(test);
      test.skew = 1;
      if (dtype == DType::f32 || dtype == DType::u8) visit(test);
    }
  }
  const Array x = Array::random(DType::f32, {1027});
  visit({"a number minus a tensor",
         {x},
         [](Inputs inputs, const Out& out) { return subtract(2.5, inputs[0], out); },
         [](const auto& inputs) {
           return reference::map(DType::f32, inputs, [](Real a, Real) { return 2.5 - a; });
         }});
}

void functions(const Visit& visit) {
  for (int i = 1; i < kDTypeCount; ++i)
    (is_float(static_cast<DType>(i)) ? float_functions : integer_functions)(visit,
                                                                            static_cast<DType>(i));
}

void casts(const Visit& visit) {
  half_casts(visit);
  for (int i = 0; i < kDTypeCount * kDTypeCount; ++i) {
    const auto from = static_cast<DType>(i / kDTypeCount);
    const auto to = static_cast<DType>(i % kDTypeCount);
    std::vector<Real> values = {0, 1, 2, 100, 127, 3, 0, 77, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const auto holds = [&](int bytes) { return size_of(from) >= bytes && size_of(to) >= bytes; };
    const auto is_signed = [](DType dtype) { return is_float(dtype) || is_signed_integer(dtype); };
    if (is_float(from)) values.insert(values.end(), {0.75, 2.5, 99.9});
    if (is_signed(from) && is_signed(to)) values.insert(values.end(), {-1, -128, -2.5});
    if (holds(2)) values.push_back(30001);
    if (holds(4)) values.push_back(2000000001);
    if ((size_of(from) == 8 || from == DType::f32) && (size_of(to) == 8 || to == DType::f32))
      values.insert(values.end(), {4294967301, 0x1.234567p60L});
    if (is_float(from) && is_float(to))
      values.insert(values.end(), {kInfinity, -kInfinity, kNan, 1e-6, 65504});
    visit({text("astype {} to {}", from, to),
           {listing(from, values)},
           [=](Inputs inputs, const Out& out) { return astype(inputs[0], to, out); },
           [=](const auto& inputs) {
             return reference::map(to, inputs, [=](Real a, Real) -> Real {
               if (to == DType::boolean) return a != 0;
               if (to == DType::f16 && a >= 65520) return kInfinity;
               return is_float(to) ? a : std::trunc(a);
             });
           },
           false});
  }
}

}  // namespace tilewright::testing
