// Elementwise operations with NumPy's broadcasting. Their arguments must have one type.
#pragma once

#include <concepts>

#include "graph/graph.h"

namespace tilewright::ops {

using graph::Value;

// A number of the same type, and in the same graph, as `like`.
Value scalar(const Value& like, const Number& number);

// A value, or a number that takes the type of the value beside it.
struct Term {
  Term(const Value& given) : value(&given) {}
  Term(std::integral auto given) : number(static_cast<int64_t>(given)) {}
  Term(std::floating_point auto given) : number(static_cast<double>(given)) {}
  Term(Size given) : size(given) {}
  Value beside(const Term& other) const;

  const Value* value = nullptr;
  Number number;
  std::optional<Size> size;
};

Value unary(Op op, const Value& x);
Value binary(Op op, const Term& first, const Term& second);
Value where(const Value& condition, const Term& first, const Term& second);
// From one float to a 16-bit one, this only says how the value is stored, and a step that is fused
// with it sees the f32.
Value cast(const Value& x, DType dtype);
// A cast that always rounds, as one that a user asks for must.
Value round_to(const Value& x, DType dtype);

inline Value operator+(const Term& a, const Term& b) { return binary(Op::add, a, b); }
inline Value operator-(const Term& a, const Term& b) { return binary(Op::subtract, a, b); }
inline Value operator*(const Term& a, const Term& b) { return binary(Op::multiply, a, b); }
inline Value operator/(const Term& a, const Term& b) { return binary(Op::divide, a, b); }
inline Value operator&(const Term& a, const Term& b) { return binary(Op::bit_and, a, b); }
inline Value operator|(const Term& a, const Term& b) { return binary(Op::bit_or, a, b); }
inline Value operator^(const Term& a, const Term& b) { return binary(Op::bit_xor, a, b); }
inline Value operator<(const Term& a, const Term& b) { return binary(Op::less, a, b); }
inline Value operator<=(const Term& a, const Term& b) { return binary(Op::less_equal, a, b); }
inline Value operator>(const Term& a, const Term& b) { return binary(Op::less, b, a); }
inline Value operator>=(const Term& a, const Term& b) { return binary(Op::less_equal, b, a); }
inline Value equal(const Term& a, const Term& b) { return binary(Op::equal, a, b); }
inline Value minimum(const Term& a, const Term& b) { return binary(Op::minimum, a, b); }
inline Value maximum(const Term& a, const Term& b) { return binary(Op::maximum, a, b); }
inline Value operator-(const Value& x) { return unary(Op::negate, x); }
inline Value operator!(const Value& x) { return equal(x, 0); }
inline Value clip(const Value& x, const Term& least, const Term& most) {
  return minimum(maximum(x, least), most);
}

// `x` in its compute type, so that the constants and sums of a composite keep f32's precision.
inline Value widened(const Value& x) { return cast(x, compute_type(x.dtype)); }
// The sum of one or more terms of one type, in their compute type.
Value wide_sum(std::span<const Value> terms);

void require_float(const Value& x, std::string_view role = "the input");
void require_integer(const Value& x, std::string_view role = "the input");
void require_rank(const Value& x, int rank, std::string_view role = "the input");
void require_shape(const Value& x, const Sizes& shape, std::string_view role);
void require_same_type(const Value& a, const Value& b);

}  // namespace tilewright::ops
