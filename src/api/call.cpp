#include "api/call.h"

namespace tilewright::detail {

Value Weak::as(DType dtype) const {
  if (const auto* tensor = std::get_if<Value>(&value)) return ops::cast(*tensor, dtype);
  if (const auto* real = std::get_if<double>(&value))
    return ops::cast(graph->scalar(*real, DType::f64), dtype);
  const int64_t whole = std::get<int64_t>(value);
  const uint64_t bits = number_bits(whole, dtype);
  const bool fits =
      read_number(reinterpret_cast<const std::byte*>(&bits), dtype) == Number(whole) &&
      (whole >= 0 || dtype != DType::u64);
  if (!is_float(dtype) && dtype != DType::boolean && !fits)
    fail("the number {} is out of range for {}", whole, dtype);
  return graph->scalar(whole, dtype);
}

DType common_type(std::initializer_list<Weak> arguments) {
  DType dtype = DType::boolean;
  for (const Weak& argument : arguments) {
    if (const auto* tensor = std::get_if<Value>(&argument.value))
      dtype = promote(dtype, tensor->dtype);
  }
  const auto has = [&](size_t index) {
    return std::ranges::any_of(
        arguments, [&](const Weak& argument) { return argument.value.index() == index; });
  };
  if (has(2) && !is_float(dtype)) return DType::f64;
  return has(1) && dtype == DType::boolean ? DType::i64 : dtype;
}

std::vector<Value> promoted(std::vector<Value> values) {
  DType dtype = DType::boolean;
  for (const Value& value : values) dtype = promote(dtype, value.dtype);
  for (Value& value : values) value = ops::cast(value, dtype);
  return values;
}

Value as_totals(const Value& x) {
  return is_float(x.dtype)
             ? x
             : ops::cast(x, is_signed_integer(x.dtype) || x.dtype == DType::boolean ? DType::i64
                                                                                    : DType::u64);
}

Weak Inputs::operator()(const TensorOrNumber& argument) {
  if (const auto* whole = std::get_if<int64_t>(&argument.value)) return {&graph, *whole};
  if (const auto* real = std::get_if<double>(&argument.value)) return {&graph, *real};
  return {&graph, *next++};
}

}  // namespace tilewright::detail
