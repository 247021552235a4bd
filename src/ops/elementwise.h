// Elementwise operations with NumPy's broadcasting. Their arguments must have one type.
#pragma once

#include "graph/graph.h"
#include "tilewright/operations.h"

namespace tilewright::ops {

using graph::Value;

// A number of the same type, and in the same graph, as `like`.
Value scalar(const Value& like, const Number& number);

Value unary(Op op, const Value& x);
Value binary(Op op, const Value& a, const Value& b);
Value where(const Value& condition, const Value& a, const Value& b);
Value cast(const Value& x, DType dtype);

inline Value operator+(const Value& a, const Value& b) { return binary(Op::add, a, b); }
inline Value operator-(const Value& a, const Value& b) { return binary(Op::subtract, a, b); }
inline Value operator*(const Value& a, const Value& b) { return binary(Op::multiply, a, b); }
inline Value operator/(const Value& a, const Value& b) { return binary(Op::divide, a, b); }
inline Value operator+(const Value& a, double b) { return a + scalar(a, b); }
inline Value operator*(const Value& a, double b) { return a * scalar(a, b); }

Value gelu(const Value& x, bool tanh_form = false);
Value activate(const Value& x, Activation activation);

// `x` in its compute type, so that the constants and sums of a composite keep f32's precision.
inline Value widened(const Value& x) { return cast(x, compute_type(x.dtype)); }

void require_float(const Value& x, std::string_view role = "the input");
void require_same_type(const Value& a, const Value& b);

}  // namespace tilewright::ops
