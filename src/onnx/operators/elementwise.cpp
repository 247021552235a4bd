// Arithmetic, comparisons, activations and casts.
#include <cmath>

#include "onnx/operators/registry.h"
#include "ops/functions.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

template <Op kOp>
Outputs unary_operator(const Node& node) {
  return unary(kOp, node.input(0));
}

template <Op kOp>
Outputs binary_operator(const Node& node) {
  return binary(kOp, node.input(0), node.input(1));
}

template <Op kOp>
Outputs mirrored_operator(const Node& node) {
  return binary(kOp, node.input(1), node.input(0));
}

template <Op kOp>
Outputs variadic_operator(const Node& node) {
  Value result = node.input(0);
  for (size_t i = 1; i < node.inputs.size(); ++i) result = binary(kOp, result, node.input(i));
  return result;
}

template <Value (*kFunction)(const Value&)>
Outputs function_operator(const Node& node) {
  return kFunction(node.input(0));
}

// Its function takes the input in a compute type.
template <Value (*kFunction)(const Node&, const Value&)>
Outputs activation_operator(const Node& node) {
  return cast(kFunction(node, widened(node.input(0))), node.input(0).dtype);
}

Outputs pow_operator(const Node& node) {
  const Value& base = node.input(0);
  const Value& exponent = node.input(1);
  // The exponent may have any type, and the result has the base's.
  const auto power = [&](DType dtype) {
    return cast(binary(Op::power, cast(base, dtype), cast(exponent, dtype)), base.dtype);
  };
  if (base.dtype == exponent.dtype) return power(base.dtype);
  if (is_float(base.dtype))
    return power(exponent.dtype == DType::f64 ? DType::f64 : compute_type(base.dtype));
  if (!is_float(exponent.dtype)) return power(DType::i64);
  return where(equal(exponent, floor(exponent)), power(DType::i64),
               power(node.target.widest_float));
}

Outputs mod_operator(const Node& node) {
  return node.flag("fmod") ? remainder(node.input(0), node.input(1))
                           : modulo(node.input(0), node.input(1));
}

Outputs sum_operator(const Node& node) {
  const DType dtype = node.input(0).dtype;
  return cast(wide_sum(node.all_inputs()), dtype);
}

Outputs mean_operator(const Node& node) {
  Value total = widened(node.input(0));
  for (size_t i = 1; i < node.inputs.size(); ++i) total = total + widened(node.input(i));
  return cast(total / node.inputs.size(), node.input(0).dtype);
}

Outputs shift_operator(const Node& node) {
  return shift(node.choice("direction", {"LEFT", "RIGHT"}) == 0 ? Op::shift_left : Op::shift_right,
               node.input(0), node.input(1));
}

Outputs is_inf_operator(const Node& node) {
  const Value& x = node.input(0);
  require_float(x);
  return (equal(x, INFINITY) & node.flag("detect_positive", true)) |
         (equal(x, -INFINITY) & node.flag("detect_negative", true));
}

Outputs where_operator(const Node& node) {
  return where(node.input(0), node.input(1), node.input(2));
}

Outputs cast_operator(const Node& node) {
  return round_to(node.input(0), node.type("to", node.input(0).dtype));
}

Outputs cast_like_operator(const Node& node) {
  if (node.packed_bits.back() > 0)
    fail("a cast to integers of {} bits is not supported", node.packed_bits.back());
  return round_to(node.input(0), node.input(1).dtype);
}

Outputs bit_cast_operator(const Node& node) {
  const Value& x = node.input(0);
  const DType dtype = node.type("to", x.dtype);
  if (size_of(dtype) != size_of(x.dtype) || node.packed_bits[0] > 0)
    fail("{} cannot become {}; they must have one width", x.dtype, dtype);
  return bitcast(x, dtype);
}

Outputs gelu_operator(const Node& node) {
  return gelu(node.input(0), node.choice("approximate", {"none", "tanh"}) == 1);
}

Outputs clip_operator(const Node& node) {
  Value x = node.input(0);
  const auto limit = [&](Op op, std::string_view name, size_t index) {
    const auto bound =
        node.has(name) ? scalar(x, node.attribute<float>(name)) : node.optional_input(index);
    if (bound) x = binary(op, x, *bound);
  };
  limit(Op::maximum, "min", 1);
  limit(Op::minimum, "max", 2);
  return x;
}

Outputs prelu_operator(const Node& node) {
  const Value& x = node.input(0);
  return where(x < 0, x * broadcast_to(node.input(1), x.shape()), x);
}

Outputs swiglu_operator(const Node& node) {
  require_same_type(node.input(0), node.input(1));
  return in_floats(node.input(0), [&](const Value& gate) {
    return swish(gate, node.real("alpha", 1)) * widened(node.input(1));
  });
}

Outputs geglu_operator(const Node& node) {
  require_same_type(node.input(0), node.input(1));
  return in_floats(node.input(0), [&](const Value& gate) {
    return gelu(gate, node.choice("approximate", {"none", "tanh"}) == 1) * widened(node.input(1));
  });
}

Outputs dropout_operator(const Node& node) {
  const Value& x = node.input(0);
  if (node.given(2) && node.single_integer(2) != 0 && (!node.given(1) || node.single_real(1) != 0))
    fail("training is not supported");
  return std::vector{
      x,
      broadcast_to(node.graph.scalar(1.0, node.opset < 10 ? x.dtype : DType::boolean), x.shape())};
}

Value logical_not(const Value& x) { return !x; }
Value reciprocal(const Value& x) { return 1 / x; }
Value relu(const Value& x) { return activate(x, Activation::relu); }

Value celu(const Node& node, const Value& x) {
  return where(x > 0, x, node.real("alpha", 1) * expm1(x / node.real("alpha", 1)));
}
Value elu(const Node& node, const Value& x) {
  return where(x < 0, node.real("alpha", 1) * expm1(x), x);
}
Value selu(const Node& node, const Value& x) {
  return node.real("gamma", 1.05070102F) *
         where(x > 0, x, node.real("alpha", 1.67326319F) * expm1(x));
}
Value hard_sigmoid(const Node& node, const Value& x) {
  return clip(x * node.real("alpha", 0.2F) + node.real("beta", 0.5F), 0, 1);
}
Value hard_swish(const Node&, const Value& x) { return x * clip(x * (1.0 / 6) + 0.5, 0, 1); }
Value leaky_relu(const Node& node, const Value& x) {
  return where(x < 0, x * node.real("alpha", 0.01F), x);
}
Value mish(const Node&, const Value& x) { return x * tanh(softplus(x)); }
Value softsign(const Node&, const Value& x) {
  require_float(x);
  return x / (1 + abs(x));
}
Value scaled_swish(const Node& node, const Value& x) { return swish(x, node.real("alpha", 1)); }
Value thresholded_relu(const Node& node, const Value& x) {
  return where(x > node.real("alpha", 1), x, 0);
}

Value shrink(const Node& node, const Value& x) {
  const Value real = is_float(x.dtype) ? x : cast(x, node.target.widest_float);
  const double limit = node.real("lambd", 0.5F);
  return where(real < -limit, real + node.real("bias", 0),
               where(real > limit, real - node.real("bias", 0), 0));
}

// The further attributes of the casts concern only float8.
constexpr auto kElementwiseOperators = std::to_array<Operator>({
    {"Abs", unary_operator<Op::abs>, 1},
    {"Acos", function_operator<acos>, 1},
    {"Acosh", function_operator<acosh>, 1},
    {"Add", binary_operator<Op::add>, 2},
    {"And", binary_operator<Op::bit_and>, 2},
    {"Asin", function_operator<asin>, 1},
    {"Asinh", function_operator<asinh>, 1},
    {"Atan", function_operator<atan>, 1},
    {"Atanh", function_operator<atanh>, 1},
    {"BitCast", bit_cast_operator, 1, "to"},
    {"BitShift", shift_operator, 2, "direction"},
    {"BitwiseAnd", binary_operator<Op::bit_and>, 2},
    {"BitwiseNot", function_operator<invert>, 1},
    {"BitwiseOr", binary_operator<Op::bit_or>, 2},
    {"BitwiseXor", binary_operator<Op::bit_xor>, 2},
    {"Cast", cast_operator, 1, "to saturate round_mode"},
    {"CastLike", cast_like_operator, 2, "saturate round_mode"},
    {"Ceil", function_operator<ceil>, 1},
    {"Celu", activation_operator<celu>, 1, "alpha"},
    {"Clip", clip_operator, 3, "min max"},
    {"Cos", function_operator<cos>, 1},
    {"Cosh", function_operator<cosh>, 1},
    {"Div", binary_operator<Op::divide>, 2},
    {"Dropout", dropout_operator, 3, "ratio seed", 2},
    {"Elu", activation_operator<elu>, 1, "alpha"},
    {"Equal", binary_operator<Op::equal>, 2},
    {"Erf", unary_operator<Op::erf>, 1},
    {"Exp", unary_operator<Op::exp>, 1},
    {"Expm1", function_operator<expm1>, 1},
    {"Floor", function_operator<floor>, 1},
    {"GeGLU", geglu_operator, 2, "approximate"},
    {"Gelu", gelu_operator, 1, "approximate"},
    {"Greater", mirrored_operator<Op::less>, 2},
    {"GreaterOrEqual", mirrored_operator<Op::less_equal>, 2},
    {"HardSigmoid", activation_operator<hard_sigmoid>, 1, "alpha beta"},
    {"HardSwish", activation_operator<hard_swish>, 1},
    {"IsInf", is_inf_operator, 1, "detect_negative detect_positive"},
    {"IsNaN", function_operator<is_nan>, 1},
    {"LeakyRelu", activation_operator<leaky_relu>, 1, "alpha"},
    {"Less", binary_operator<Op::less>, 2},
    {"LessOrEqual", binary_operator<Op::less_equal>, 2},
    {"Log", unary_operator<Op::log>, 1},
    {"Log1p", function_operator<log1p>, 1},
    {"Max", variadic_operator<Op::maximum>, Operator::kAny},
    {"Mean", mean_operator, Operator::kAny},
    {"Min", variadic_operator<Op::minimum>, Operator::kAny},
    {"Mish", activation_operator<mish>, 1},
    {"Mod", mod_operator, 2, "fmod"},
    {"Mul", binary_operator<Op::multiply>, 2},
    {"Neg", unary_operator<Op::negate>, 1},
    {"Not", function_operator<logical_not>, 1},
    {"Or", binary_operator<Op::bit_or>, 2},
    {"PRelu", prelu_operator, 2},
    {"Pow", pow_operator, 2},
    {"Reciprocal", function_operator<reciprocal>, 1},
    {"Relu", function_operator<relu>, 1},
    {"Round", function_operator<round>, 1},
    {"Selu", activation_operator<selu>, 1, "alpha gamma"},
    {"Shrink", activation_operator<shrink>, 1, "bias lambd"},
    {"Sigmoid", unary_operator<Op::sigmoid>, 1},
    {"Sign", function_operator<sign>, 1},
    {"Sin", function_operator<sin>, 1},
    {"Sinh", function_operator<sinh>, 1},
    {"Softplus", function_operator<softplus>, 1},
    {"Softsign", activation_operator<softsign>, 1},
    {"Sqrt", unary_operator<Op::sqrt>, 1},
    {"Sub", binary_operator<Op::subtract>, 2},
    {"Sum", sum_operator, Operator::kAny},
    {"SwiGLU", swiglu_operator, 2, "alpha"},
    {"Swish", activation_operator<scaled_swish>, 1, "alpha"},
    {"Tan", function_operator<tan>, 1},
    {"Tanh", unary_operator<Op::tanh>, 1},
    {"ThresholdedRelu", activation_operator<thresholded_relu>, 1, "alpha"},
    {"Where", where_operator, 3},
    {"Xor", binary_operator<Op::bit_xor>, 2},
});

}  // namespace

std::span<const Operator> elementwise_operators() { return kElementwiseOperators; }

}  // namespace tilewright::onnx
