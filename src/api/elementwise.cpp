// The eager elementwise operations.
#include "tilewright/elementwise.h"

#include "api/call.h"
#include "ops/functions.h"

namespace tilewright {

using namespace detail;

namespace {

using Pair = Value (*)(const Value&, const Value&);
using Single = Value (*)(const Value&);

template <Pair kFunction>
Tensor binary(const char* name, const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return eager(
      name, out,
      [](const Weak& a, const Weak& b) {
        return kFunction(a.as(common_type({a, b})), b.as(common_type({a, b})));
      },
      a, b);
}

template <Op kOp>
Value applied(const Value& a, const Value& b) {
  return ops::binary(kOp, a, b);
}

template <Op kOp>
Value logical(const Value& a, const Value& b) {
  return ops::binary(kOp, ops::cast(a, DType::boolean), ops::cast(b, DType::boolean));
}

template <Op kOp>
Value shifted(const Value& a, const Value& b) {
  return ops::shift(kOp, a, b);
}

Value compared(const Weak& a, const Weak& b, Op op, bool negates) {
  const DType dtype = common_type({a, b});
  const auto* left = std::get_if<Value>(&a.value);
  const auto* right = std::get_if<Value>(&b.value);
  // No type holds both u64 and a signed integer.
  const bool is_mixed =
      dtype == DType::f64 && left && right && !is_float(left->dtype) && !is_float(right->dtype);
  Value result =
      ops::binary(op, a.as(is_mixed ? DType::u64 : dtype), b.as(is_mixed ? DType::u64 : dtype));
  if (is_mixed)
    result = ops::where(ops::binary(Op::less, *right, 0), 0,
                        ops::where(ops::binary(Op::less, *left, 0), op != Op::equal, result));
  return negates ? ops::equal(result, 0) : result;
}

Tensor comparison(const char* name, Op op, const TensorOrNumber& a, const TensorOrNumber& b,
                  const Out& out, bool negates = false) {
  return eager(
      name, out,
      [](const Weak& a, const Weak& b, Op op, bool negates) { return compared(a, b, op, negates); },
      a, b, op, negates);
}

template <Single kFunction>
Tensor unary(const char* name, const Tensor& x, const Out& out) {
  return eager(name, out, [](const Value& x) { return kFunction(x); }, x);
}

template <Single kFunction>
Value of_floats(const Value& x) {
  return kFunction(as_floats(x));
}

Value negated(const Value& x) { return ops::unary(Op::negate, x); }
Value is_zero(const Value& x) { return ops::equal(x, 0); }
Value error_function(const Value& x) { return ops::unary(Op::erf, x); }

template <Activation kActivation>
Value activated(const Value& x) {
  return ops::activate(x, kActivation);
}

}  // namespace

Tensor astype(const Tensor& x, DType dtype, const Out& out) {
  return eager(
      "astype", out, [](const Value& x, DType dtype) { return ops::round_to(x, dtype); }, x, dtype);
}

Tensor divide(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  const auto build = [](const Weak& a, const Weak& b) {
    const DType dtype = is_float(common_type({a, b})) ? common_type({a, b}) : DType::f64;
    return ops::binary(Op::divide, a.as(dtype), b.as(dtype));
  };
  return eager("divide", out, build, a, b);
}

Tensor add(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<applied<Op::add>>("add", a, b, out);
}
Tensor subtract(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<applied<Op::subtract>>("subtract", a, b, out);
}
Tensor multiply(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<applied<Op::multiply>>("multiply", a, b, out);
}
Tensor power(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<applied<Op::power>>("power", a, b, out);
}
Tensor maximum(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<applied<Op::maximum>>("maximum", a, b, out);
}
Tensor minimum(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<applied<Op::minimum>>("minimum", a, b, out);
}
Tensor remainder(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<ops::modulo>("remainder", a, b, out);
}
Tensor floor_divide(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<ops::floor_divide>("floor_divide", a, b, out);
}
Tensor logical_and(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<logical<Op::bit_and>>("logical_and", a, b, out);
}
Tensor logical_or(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<logical<Op::bit_or>>("logical_or", a, b, out);
}
Tensor logical_xor(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<logical<Op::bit_xor>>("logical_xor", a, b, out);
}
Tensor bitwise_and(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<applied<Op::bit_and>>("bitwise_and", a, b, out);
}
Tensor bitwise_or(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<applied<Op::bit_or>>("bitwise_or", a, b, out);
}
Tensor bitwise_xor(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<applied<Op::bit_xor>>("bitwise_xor", a, b, out);
}
Tensor left_shift(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<shifted<Op::shift_left>>("left_shift", a, b, out);
}
Tensor right_shift(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary<shifted<Op::shift_right>>("right_shift", a, b, out);
}
Tensor equal(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return comparison("equal", Op::equal, a, b, out);
}
Tensor not_equal(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return comparison("not_equal", Op::equal, a, b, out, true);
}
Tensor less(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return comparison("less", Op::less, a, b, out);
}
Tensor less_equal(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return comparison("less_equal", Op::less_equal, a, b, out);
}
Tensor greater(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return comparison("greater", Op::less, b, a, out);
}
Tensor greater_equal(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return comparison("greater_equal", Op::less_equal, b, a, out);
}

Tensor sin(const Tensor& x, const Out& out) { return unary<of_floats<ops::sin>>("sin", x, out); }
Tensor cos(const Tensor& x, const Out& out) { return unary<of_floats<ops::cos>>("cos", x, out); }
Tensor tan(const Tensor& x, const Out& out) { return unary<of_floats<ops::tan>>("tan", x, out); }
Tensor arcsin(const Tensor& x, const Out& out) {
  return unary<of_floats<ops::asin>>("arcsin", x, out);
}
Tensor arccos(const Tensor& x, const Out& out) {
  return unary<of_floats<ops::acos>>("arccos", x, out);
}
Tensor arctan(const Tensor& x, const Out& out) {
  return unary<of_floats<ops::atan>>("arctan", x, out);
}
Tensor sinh(const Tensor& x, const Out& out) { return unary<of_floats<ops::sinh>>("sinh", x, out); }
Tensor cosh(const Tensor& x, const Out& out) { return unary<of_floats<ops::cosh>>("cosh", x, out); }
Tensor arcsinh(const Tensor& x, const Out& out) {
  return unary<of_floats<ops::asinh>>("arcsinh", x, out);
}
Tensor arccosh(const Tensor& x, const Out& out) {
  return unary<of_floats<ops::acosh>>("arccosh", x, out);
}
Tensor arctanh(const Tensor& x, const Out& out) {
  return unary<of_floats<ops::atanh>>("arctanh", x, out);
}
Tensor log1p(const Tensor& x, const Out& out) {
  return unary<of_floats<ops::log1p>>("log1p", x, out);
}
Tensor expm1(const Tensor& x, const Out& out) {
  return unary<of_floats<ops::expm1>>("expm1", x, out);
}
Tensor sigmoid(const Tensor& x, const Out& out) {
  return unary<of_floats<ops::sigmoid>>("sigmoid", x, out);
}
Tensor sqrt(const Tensor& x, const Out& out) { return unary<of_floats<ops::sqrt>>("sqrt", x, out); }
Tensor exp(const Tensor& x, const Out& out) { return unary<of_floats<ops::exp>>("exp", x, out); }
Tensor log(const Tensor& x, const Out& out) { return unary<of_floats<ops::log>>("log", x, out); }
Tensor tanh(const Tensor& x, const Out& out) { return unary<of_floats<ops::tanh>>("tanh", x, out); }
Tensor floor(const Tensor& x, const Out& out) { return unary<ops::floor>("floor", x, out); }
Tensor ceil(const Tensor& x, const Out& out) { return unary<ops::ceil>("ceil", x, out); }
Tensor round(const Tensor& x, const Out& out) { return unary<ops::round>("round", x, out); }
Tensor sign(const Tensor& x, const Out& out) { return unary<ops::sign>("sign", x, out); }
Tensor isnan(const Tensor& x, const Out& out) { return unary<ops::is_nan>("isnan", x, out); }
Tensor isinf(const Tensor& x, const Out& out) { return unary<ops::is_inf>("isinf", x, out); }
Tensor isfinite(const Tensor& x, const Out& out) {
  return unary<ops::is_finite>("isfinite", x, out);
}
Tensor invert(const Tensor& x, const Out& out) { return unary<ops::invert>("invert", x, out); }
Tensor abs(const Tensor& x, const Out& out) { return unary<ops::abs>("abs", x, out); }
Tensor negative(const Tensor& x, const Out& out) { return unary<negated>("negative", x, out); }
Tensor logical_not(const Tensor& x, const Out& out) {
  return unary<is_zero>("logical_not", x, out);
}
Tensor erf(const Tensor& x, const Out& out) {
  return unary<of_floats<error_function>>("erf", x, out);
}
Tensor relu(const Tensor& x, const Out& out) {
  return unary<activated<Activation::relu>>("relu", x, out);
}
Tensor gelu(const Tensor& x, const Out& out) {
  return unary<of_floats<activated<Activation::gelu>>>("gelu", x, out);
}

Tensor where(const Tensor& condition, const TensorOrNumber& a, const TensorOrNumber& b,
             const Out& out) {
  const auto build = [](const Value& condition, const Weak& a, const Weak& b) {
    return ops::where(ops::cast(condition, DType::boolean), a.as(common_type({a, b})),
                      b.as(common_type({a, b})));
  };
  return eager("where", out, build, condition, a, b);
}

Tensor clip(const Tensor& x, const TensorOrNumber& least, const TensorOrNumber& most,
            const Out& out) {
  const auto build = [](const Weak& x, const Weak& least, const Weak& most) {
    const DType dtype = common_type({x, least, most});
    return ops::clip(x.as(dtype), least.as(dtype), most.as(dtype));
  };
  return eager("clip", out, build, TensorOrNumber(x), least, most);
}

}  // namespace tilewright
