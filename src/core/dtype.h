// Properties of element types, their promotion, and single elements on the host.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <variant>

#include "tilewright/dtype.h"

namespace tilewright {

constexpr int kDTypeCount = static_cast<int>(DType::f64) + 1;

constexpr bool is_float(DType type) { return type >= DType::f16; }
constexpr bool is_signed_integer(DType type) {
  return type == DType::i8 || type == DType::i16 || type == DType::i32 || type == DType::i64;
}

// Arithmetic happens in six types, each 32 or 64 bits wide. A boolean is a u32 of 0 or 1.
constexpr DType compute_type(DType type) {
  if (size_of(type) >= 4) return type;
  if (is_float(type)) return DType::f32;
  return is_signed_integer(type) ? DType::i32 : DType::u32;
}

constexpr DType unsigned_type(int bytes) {
  if (bytes <= 2) return bytes == 1 ? DType::u8 : DType::u16;
  return bytes == 4 ? DType::u32 : DType::u64;
}

// NumPy's result type for two arrays.
DType promote(DType a, DType b);

float f16_to_float(uint16_t bits);
uint16_t float_to_f16(float value);

inline float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
inline uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
  return static_cast<uint16_t>((is_nan ? bits | 0x400000 : bits + 0x7FFF + ((bits >> 16) & 1)) >>
                               16);
}

// One element of any type. A u64 is held by its bits.
using Number = std::variant<int64_t, double>;

inline double real_of(const Number& number) {
  return std::visit([](auto value) { return static_cast<double>(value); }, number);
}

Number read_number(const std::byte* element, DType type);

// The bits of `number` as an element of `type`, in the low bytes.
uint64_t number_bits(const Number& number, DType type);

// The smallest and largest values of a compute type: the infinities for floats.
Number lowest_value(DType type);
Number highest_value(DType type);

}  // namespace tilewright
