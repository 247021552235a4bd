#include "ops/elementwise.h"

#include <cmath>

namespace tilewright::ops {

namespace {

// Whether all its elements are one element.
bool is_single(const Value& x) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.layout.strides[axis] != 0 && x.shape()[axis] != 1) return false;
  }
  return x.count() > 0 && !x.layout.offset.settled().is_open();
}

// The value of a constant that has only one.
std::optional<Number> single_constant(const Value& x) {
  if (!x.graph->is_constant(x) || !is_single(x)) return std::nullopt;
  return x.graph->read(x.viewed({{}, {}, x.layout.offset}))[0];
}

// A single value that the host knows becomes part of the formula.
int leaf_for(Formula& formula, const Value& x) {
  if (const auto number = single_constant(x)) return formula.constant(*number, x.dtype);
  const auto sizes =
      is_single(x) ? x.graph->sizes_in(x.viewed({{}, {}, x.layout.offset})) : std::nullopt;
  return sizes ? formula.size(sizes->front(), x.dtype) : formula.input(x.operand());
}

// `body` appends the arithmetic, given the position of each input.
template <size_t N, class Body>
Value map(DType dtype, const std::array<Value, N>& inputs, const Body& body) {
  Sizes shape;
  for (const Value& input : inputs) shape = broadcast_shapes(shape, input.shape());
  checked_bytes(shape, size_of(dtype));

  Step step{.primitive = Map{}};
  std::array<int, N> positions{};
  std::optional<Dims> order;
  for (size_t i = 0; i < N; ++i) {
    const Value input = inputs[i].viewed(inputs[i].layout.broadcast_to(shape));
    positions[i] = leaf_for(step.epilogue, input);
    // The result lies in memory as its first full input does, which keeps images channels-last
    // from one convolution to the next.
    if (!order && !input.layout.is_broadcast()) order = input.layout.memory_order();
  }
  body(step.epilogue, positions);
  return inputs[0].graph->emit(
      dtype, Layout::dense(shape, order.value_or(Dims::iota(shape.size()))), std::move(step));
}

// Narrow integers wrap after every operation. Narrow floats keep their extra precision.
void wrap(Formula& formula, DType dtype) {
  if (!is_float(dtype) && size_of(dtype) < 4) formula.convert(formula.last(), dtype);
}

}  // namespace

void require_float(const Value& x, std::string_view role) {
  if (!is_float(x.dtype)) fail("{} is {}; it must be a floating-point type", role, x.dtype);
}

void require_integer(const Value& x, std::string_view role) {
  if (is_float(x.dtype) || x.dtype == DType::boolean)
    fail("{} is {}; it must be an integer type", role, x.dtype);
}

void require_rank(const Value& x, int rank, std::string_view role) {
  if (x.rank() != rank) fail("{} has shape {}; it must have {} axes", role, x.shape(), rank);
}

void require_shape(const Value& x, const Sizes& shape, std::string_view role) {
  if (x.shape() != shape) fail("{} has shape {}; it must have shape {}", role, x.shape(), shape);
}

void require_same_type(const Value& a, const Value& b) {
  if (a.dtype != b.dtype)
    fail("the inputs are {} and {}; they must have one type", a.dtype, b.dtype);
}

Value scalar(const Value& like, const Number& number) {
  return like.graph->scalar(number, like.dtype);
}

Value Term::beside(const Term& other) const {
  if (value) return *value;
  if (size) return other.value->graph->size(*size, other.value->dtype);
  // Arithmetic with a fraction would be wrong in integers.
  if (const auto* real = std::get_if<double>(&number);
      real && std::abs(*real - std::floor(*real)) > 0)
    require_float(*other.value);
  return scalar(*other.value, number);
}

Value unary(Op op, const Value& x) {
  if (op >= Op::sqrt) require_float(x);
  if (op == Op::negate && x.dtype == DType::boolean)
    fail("the input is bool, which has no negative");
  return map<1>(x.dtype, {x}, [&](Formula& formula, const auto& in) {
    formula.apply(op, in[0]);
    wrap(formula, x.dtype);
  });
}

Value binary(Op op, const Term& first, const Term& second) {
  const Value a = first.beside(second);
  const Value b = second.beside(first);
  require_same_type(a, b);
  if (a.dtype == DType::boolean && (op == Op::subtract || op == Op::divide || op == Op::power)) {
    fail("the inputs are bool; this operation needs numbers");
  }
  if (op >= Op::bit_and && op <= Op::bit_xor && is_float(a.dtype))
    fail("the inputs are {}; they must be bool or integers", a.dtype);
  if (op == Op::power && b.rank() <= a.rank() && b.count() == 1) {
    // Nearly every power in a model is one of these.
    const auto exponent = single_constant(b);
    if (exponent == Number(2.0) || exponent == Number(int64_t{2})) return a * a;
    if (exponent == Number(3.0)) {
      return map<1>(a.dtype, {a}, [](Formula& formula, const auto& in) {
        formula.apply(Op::multiply, formula.apply(Op::multiply, in[0], in[0]), in[0]);
      });
    }
  }
  const DType dtype = is_comparison(op) ? DType::boolean : a.dtype;
  return map<2>(dtype, {a, b}, [&](Formula& formula, const auto& in) {
    formula.apply(op, in[0], in[1]);
    if (op <= Op::shift_left) wrap(formula, dtype);
  });
}

Value where(const Value& condition, const Term& first, const Term& second) {
  const Value a = first.beside(second);
  const Value b = second.beside(first);
  if (condition.dtype != DType::boolean)
    fail("the condition is {}; it must be bool", condition.dtype);
  require_same_type(a, b);
  return map<3>(a.dtype, {a, b, condition}, [](Formula& formula, const auto& in) {
    formula.apply(Op::select, in[2], in[0], in[1]);
  });
}

Value cast(const Value& x, DType dtype) {
  if (x.dtype == dtype || !is_float(x.dtype) || !is_float(dtype)) return round_to(x, dtype);
  return map<1>(dtype, {x}, [&](Formula& formula, const auto& in) {
    formula.convert(in[0], compute_type(dtype));
  });
}

Value wide_sum(std::span<const Value> terms) {
  Value total = widened(terms[0]);
  for (const Value& term : terms.subspan(1)) {
    require_same_type(terms[0], term);
    total = total + widened(term);
  }
  return total;
}

Value round_to(const Value& x, DType dtype) {
  if (x.dtype == dtype) return x;
  return map<1>(dtype, {x},
                [&](Formula& formula, const auto& in) { formula.convert(in[0], dtype); });
}

}  // namespace tilewright::ops
