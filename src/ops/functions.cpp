#include "ops/functions.h"

#include <limits>
#include <numbers>

namespace tilewright::ops {

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Past this, 1 is nothing beside the square, even in f64.
constexpr double kLarge = 0x1p28;

}  // namespace

Value tan(const Value& x) {
  return in_floats(x, [](const Value& a) { return sin(a) / cos(a); });
}

// By the tangent of half the angle, which divides by zero nowhere.
Value asin(const Value& x) {
  return in_floats(x, [](const Value& a) { return 2 * atan(a / (1 + sqrt((1 - a) * (1 + a)))); });
}
Value acos(const Value& x) {
  return in_floats(x, [](const Value& a) {
    return where(equal(a, -1), std::numbers::pi, 2 * atan(sqrt((1 - a) / (1 + a))));
  });
}

// The exponential overflows before the result does, so a large one is halved from inside.
Value cosh(const Value& x) {
  return in_floats(x, [](const Value& a) {
    const Value size = abs(a);
    return where(size > 64, exp(size - std::numbers::ln2), (exp(size) + exp(-size)) * 0.5);
  });
}

Value sinh(const Value& x) {
  return in_floats(x, [](const Value& a) { return tanh(a) * cosh(a); });
}

Value asinh(const Value& x) {
  return in_floats(x, [](const Value& a) {
    const Value size = abs(a);
    const Value result = where(size > kLarge, log(size) + std::numbers::ln2,
                               log1p(size + size * size / (1 + sqrt(1 + size * size))));
    return where(a < 0, -result, result);
  });
}

Value acosh(const Value& x) {
  return in_floats(x, [](const Value& a) {
    return where(a > kLarge, log(a) + std::numbers::ln2, log1p(a - 1 + sqrt(a - 1) * sqrt(a + 1)));
  });
}

Value atanh(const Value& x) {
  return in_floats(x, [](const Value& a) { return (log1p(a) - log1p(-a)) * 0.5; });
}

// Near zero, the series of atanh. A compiler that reassociates would undo the usual correction for
// the rounding of 1 + x.
Value log1p(const Value& x) {
  return in_floats(x, [](const Value& a) {
    const bool is_single = a.dtype == DType::f32;
    const Value s = a / (2 + a);
    const Value square = s * s;
    Value series = scalar(a, 0.0);
    for (int power = is_single ? 7 : 17; power > 0; power -= 2)
      series = series * square + 2.0 / power;
    return where(abs(a) < 0.2, s * series, log(1 + a));
  });
}

Value expm1(const Value& x) {
  return in_floats(x, [](const Value& a) {
    const Value half = tanh(a * 0.5);
    return where(abs(a) < 1, 2 * half / (1 - half), exp(a) - 1);
  });
}

Value sign(const Value& x) { return where(x > 0, 1, where(x < 0, -1, x)); }

Value is_inf(const Value& x) { return is_float(x.dtype) ? equal(abs(x), kInfinity) : is_nan(x); }
Value is_finite(const Value& x) { return is_float(x.dtype) ? abs(x) < kInfinity : equal(x, x); }

Value remainder(const Value& a, const Value& b) {
  return is_float(a.dtype) ? binary(Op::remainder, a, b) : where(equal(b, 0), 0, a - a / b * b);
}

Value modulo(const Value& a, const Value& b) {
  const Value rest = remainder(a, b);
  const Value zero = is_float(a.dtype) ? where(b < 0, -0.0, scalar(a, 0.0)) : rest;
  return where(equal(rest, 0), zero, where((rest < 0) ^ (b < 0), rest + b, rest));
}

Value floor_divide(const Value& a, const Value& b) {
  const Value rest = remainder(a, b);
  const Value whole = is_float(a.dtype) ? where(equal(b, 0), a / b, round((a - rest) / b)) : a / b;
  return where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), whole - 1, whole);
}

Value invert(const Value& x) {
  if (is_float(x.dtype)) fail("the input is {}; it must be bool or an integer type", x.dtype);
  return x.dtype == DType::boolean
             ? !x
             : x ^ (is_signed_integer(x.dtype) ? -1 : std::get<int64_t>(highest_value(x.dtype)));
}

Value shift(Op op, const Value& x, const Value& amount) {
  require_integer(x);
  const int top = 8 * size_of(x.dtype) - 1;
  const Value fits = (amount >= 0) & (amount <= top);
  const Value shifted = binary(op, x, where(fits, amount, top));
  return op == Op::shift_right && is_signed_integer(x.dtype) ? shifted : where(fits, shifted, 0);
}

Value softplus(const Value& x) {
  return in_floats(x, [](const Value& a) { return maximum(a, 0) + log1p(exp(-abs(a))); });
}

Value gelu(const Value& x, bool tanh_form) {
  return in_floats(x, [&](const Value& a) {
    const Value gate =
        tanh_form
            ? tanh((a + a * a * a * 0.044715) * (std::numbers::sqrt2 * std::numbers::inv_sqrtpi))
            : unary(Op::erf, a * (1 / std::numbers::sqrt2));
    return a * 0.5 * (gate + 1);
  });
}

Value swish(const Value& x, double alpha) {
  return in_floats(x, [&](const Value& a) { return a * sigmoid(alpha == 1 ? a : a * alpha); });
}

Value activate(const Value& x, Activation activation) {
  switch (activation) {
    case Activation::none: return x;
    case Activation::relu: return maximum(x, 0);
    case Activation::sigmoid: return sigmoid(x);
    case Activation::tanh: return tanh(x);
    case Activation::gelu: return gelu(x);
  }
  fail("activation {} is unknown", static_cast<int>(activation));
}

}  // namespace tilewright::ops
