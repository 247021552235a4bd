// Arithmetic, comparisons, activations and casts.
#include "onnx/registry.h"
#include "ops/elementwise.h"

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

Outputs pow_operator(const Node& node) {
  const Value& base = node.input(0);
  const Value& exponent = node.input(1);
  // The exponent may have any type, and the result has the base's.
  DType common = promote(base.dtype, exponent.dtype);
  if (is_float(base.dtype) && exponent.dtype != DType::f64) common = compute_type(base.dtype);
  if (base.dtype == exponent.dtype) common = base.dtype;
  return cast(binary(Op::power, cast(base, common), cast(exponent, common)), base.dtype);
}

Outputs not_operator(const Node& node) {
  return binary(Op::equal, node.input(0), scalar(node.input(0), 0.0));
}

Outputs where_operator(const Node& node) {
  return where(node.input(0), node.input(1), node.input(2));
}

Outputs cast_operator(const Node& node) {
  // Other types were refused at load.
  return cast(node.input(0), dtype_for(node.attribute<int64_t>("to")).value_or(DType::f32));
}

Outputs relu_operator(const Node& node) { return activate(node.input(0), Activation::relu); }

Outputs gelu_operator(const Node& node) {
  const auto form = node.attribute<std::string>("approximate", "none");
  if (form != "none" && form != "tanh")
    fail("approximate is \"{}\"; it must be none or tanh", form);
  return gelu(node.input(0), form == "tanh");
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

constexpr auto kOperators = std::to_array<Operator>({
    {"Abs", unary_operator<Op::abs>, 1},
    {"Add", binary_operator<Op::add>, 2},
    {"And", binary_operator<Op::bit_and>, 2},
    {"Cast", cast_operator, 1, "to saturate round_mode"},  // The last two concern only float8.
    {"Clip", clip_operator, 3, "min max"},
    {"Div", binary_operator<Op::divide>, 2},
    {"Equal", binary_operator<Op::equal>, 2},
    {"Erf", unary_operator<Op::erf>, 1},
    {"Exp", unary_operator<Op::exp>, 1},
    {"Gelu", gelu_operator, 1, "approximate"},
    {"Greater", mirrored_operator<Op::less>, 2},
    {"GreaterOrEqual", mirrored_operator<Op::less_equal>, 2},
    {"Less", binary_operator<Op::less>, 2},
    {"LessOrEqual", binary_operator<Op::less_equal>, 2},
    {"Log", unary_operator<Op::log>, 1},
    {"Max", variadic_operator<Op::maximum>, Operator::kAny},
    {"Min", variadic_operator<Op::minimum>, Operator::kAny},
    {"Mul", binary_operator<Op::multiply>, 2},
    {"Neg", unary_operator<Op::negate>, 1},
    {"Not", not_operator, 1},
    {"Or", binary_operator<Op::bit_or>, 2},
    {"Pow", pow_operator, 2},
    {"Relu", relu_operator, 1},
    {"Sigmoid", unary_operator<Op::sigmoid>, 1},
    {"Sqrt", unary_operator<Op::sqrt>, 1},
    {"Sub", binary_operator<Op::subtract>, 2},
    {"Sum", variadic_operator<Op::add>, Operator::kAny},
    {"Tanh", unary_operator<Op::tanh>, 1},
    {"Where", where_operator, 3},
    {"Xor", binary_operator<Op::bit_xor>, 2},
});

}  // namespace

std::span<const Operator> elementwise_operators() { return kOperators; }

}  // namespace tilewright::onnx
