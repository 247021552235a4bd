// Further elementwise functions, and the operators. operations.h has the rules that they follow.
#pragma once

#include "tilewright/operations.h"

namespace tilewright {

/// With the sign of `b`. An integer over zero gives zero in both.
Tensor remainder(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor floor_divide(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});

Tensor equal(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor not_equal(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor less(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor less_equal(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor greater(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor greater_equal(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor logical_and(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor logical_or(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor logical_xor(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor bitwise_and(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor bitwise_or(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor bitwise_xor(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor left_shift(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor right_shift(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});

Tensor sin(const Tensor& x, const Out& out = {});
Tensor cos(const Tensor& x, const Out& out = {});
Tensor tan(const Tensor& x, const Out& out = {});
Tensor arcsin(const Tensor& x, const Out& out = {});
Tensor arccos(const Tensor& x, const Out& out = {});
Tensor arctan(const Tensor& x, const Out& out = {});
Tensor sinh(const Tensor& x, const Out& out = {});
Tensor cosh(const Tensor& x, const Out& out = {});
Tensor arcsinh(const Tensor& x, const Out& out = {});
Tensor arccosh(const Tensor& x, const Out& out = {});
Tensor arctanh(const Tensor& x, const Out& out = {});
Tensor log1p(const Tensor& x, const Out& out = {});
Tensor expm1(const Tensor& x, const Out& out = {});
Tensor sigmoid(const Tensor& x, const Out& out = {});
Tensor erf(const Tensor& x, const Out& out = {});
Tensor floor(const Tensor& x, const Out& out = {});
Tensor ceil(const Tensor& x, const Out& out = {});
Tensor round(const Tensor& x, const Out& out = {});
Tensor sign(const Tensor& x, const Out& out = {});
Tensor isnan(const Tensor& x, const Out& out = {});
Tensor isinf(const Tensor& x, const Out& out = {});
Tensor isfinite(const Tensor& x, const Out& out = {});
Tensor invert(const Tensor& x, const Out& out = {});
Tensor logical_not(const Tensor& x, const Out& out = {});
Tensor relu(const Tensor& x, const Out& out = {});
Tensor gelu(const Tensor& x, const Out& out = {});

Tensor where(const Tensor& condition, const TensorOrNumber& a, const TensorOrNumber& b,
             const Out& out = {});
Tensor clip(const Tensor& x, const TensorOrNumber& least, const TensorOrNumber& most,
            const Out& out = {});

inline Tensor operator+(const TensorOrNumber& a, const TensorOrNumber& b) { return add(a, b); }
inline Tensor operator-(const TensorOrNumber& a, const TensorOrNumber& b) { return subtract(a, b); }
inline Tensor operator*(const TensorOrNumber& a, const TensorOrNumber& b) { return multiply(a, b); }
inline Tensor operator/(const TensorOrNumber& a, const TensorOrNumber& b) { return divide(a, b); }
inline Tensor operator%(const TensorOrNumber& a, const TensorOrNumber& b) {
  return remainder(a, b);
}
inline Tensor operator==(const TensorOrNumber& a, const TensorOrNumber& b) { return equal(a, b); }
inline Tensor operator!=(const TensorOrNumber& a, const TensorOrNumber& b) {
  return not_equal(a, b);
}
inline Tensor operator<(const TensorOrNumber& a, const TensorOrNumber& b) { return less(a, b); }
inline Tensor operator<=(const TensorOrNumber& a, const TensorOrNumber& b) {
  return less_equal(a, b);
}
inline Tensor operator>(const TensorOrNumber& a, const TensorOrNumber& b) { return greater(a, b); }
inline Tensor operator>=(const TensorOrNumber& a, const TensorOrNumber& b) {
  return greater_equal(a, b);
}
inline Tensor operator&(const TensorOrNumber& a, const TensorOrNumber& b) {
  return bitwise_and(a, b);
}
inline Tensor operator|(const TensorOrNumber& a, const TensorOrNumber& b) {
  return bitwise_or(a, b);
}
inline Tensor operator^(const TensorOrNumber& a, const TensorOrNumber& b) {
  return bitwise_xor(a, b);
}
inline Tensor operator-(const Tensor& x) { return negative(x); }
inline Tensor operator~(const Tensor& x) { return invert(x); }

}  // namespace tilewright
