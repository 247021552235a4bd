// Elementwise functions that are composed from those of a formula.
#pragma once

#include "ops/elementwise.h"
#include "tilewright/operations.h"

namespace tilewright::ops {

// `function` of `x` in its compute type, rounded once.
template <class Function>
Value in_floats(const Value& x, const Function& function) {
  require_float(x);
  return cast(function(widened(x)), x.dtype);
}

inline Value abs(const Value& x) { return unary(Op::abs, x); }
inline Value sqrt(const Value& x) { return unary(Op::sqrt, x); }
inline Value exp(const Value& x) { return unary(Op::exp, x); }
inline Value log(const Value& x) { return unary(Op::log, x); }
inline Value tanh(const Value& x) { return unary(Op::tanh, x); }
inline Value sigmoid(const Value& x) { return unary(Op::sigmoid, x); }
inline Value sin(const Value& x) { return unary(Op::sin, x); }
inline Value cos(const Value& x) { return unary(Op::cos, x); }
inline Value atan(const Value& x) { return unary(Op::atan, x); }
// These leave integers as they are.
inline Value floor(const Value& x) { return is_float(x.dtype) ? unary(Op::floor, x) : x; }
inline Value ceil(const Value& x) { return is_float(x.dtype) ? -floor(-x) : x; }
inline Value round(const Value& x) { return is_float(x.dtype) ? unary(Op::round, x) : x; }

Value tan(const Value& x);
Value asin(const Value& x);
Value acos(const Value& x);
Value sinh(const Value& x);
Value cosh(const Value& x);
Value asinh(const Value& x);
Value acosh(const Value& x);
Value atanh(const Value& x);
Value log1p(const Value& x);
Value expm1(const Value& x);
Value sign(const Value& x);

inline Value is_nan(const Value& x) { return !equal(x, x); }
Value is_inf(const Value& x);
Value is_finite(const Value& x);

// With the sign of `a`, and with the sign of `b`. An integer over zero leaves zero.
Value remainder(const Value& a, const Value& b);
Value modulo(const Value& a, const Value& b);
Value floor_divide(const Value& a, const Value& b);

Value invert(const Value& x);
// Op::shift_left or shift_right by any amount. One that is negative or too large shifts every bit
// out.
Value shift(Op op, const Value& x, const Value& amount);

Value softplus(const Value& x);
Value gelu(const Value& x, bool tanh_form = false);
Value swish(const Value& x, double alpha = 1);
Value activate(const Value& x, Activation activation);

}  // namespace tilewright::ops
