#include "core/dtype.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

namespace tilewright {

static_assert(std::endian::native == std::endian::little, "elements are read by their low bytes");

std::string_view name_of(DType dtype) {
  static constexpr std::array<std::string_view, kDTypeCount> kNames = {
      "bool",   "uint8", "int8",    "uint16",   "int16",   "uint32", "int32",
      "uint64", "int64", "float16", "bfloat16", "float32", "float64"};
  return kNames.at(static_cast<size_t>(dtype));
}

DType promote(DType a, DType b) {
  if (a > b) std::swap(a, b);
  if (a == b || a == DType::boolean) return b;
  if (is_float(b)) {
    // A float holds integers of up to half its width, and neither 16-bit float holds the other.
    const int needed = is_float(a) ? 4 : 2 * size_of(a);
    if (size_of(b) >= needed) return b;
    return needed <= 4 ? DType::f32 : DType::f64;
  }
  if (is_signed_integer(a) == is_signed_integer(b)) return b;
  if (is_signed_integer(b) && size_of(b) > size_of(a)) return b;
  if (size_of(b) <= 2) return size_of(b) == 1 ? DType::i16 : DType::i32;
  return size_of(b) == 4 ? DType::i64 : DType::f64;
}

float f16_to_float(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7FFFU;
  const uint32_t sign = (bits & 0x8000U) << 16;
  if (magnitude >= 0x7C00) return std::bit_cast<float>(sign | 0x7F800000 | magnitude << 13);
  // The product moves the exponent to f32's bias, and normalises a subnormal.
  return std::bit_cast<float>(sign | magnitude << 13) * 0x1p112F;
}

uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  uint32_t half = 0;
  if (magnitude >= 0x47800000) {
    half = magnitude > 0x7F800000 ? 0x7E00 : 0x7C00;
  } else if (magnitude < 0x38800000) {
    // The last place of 0.5 is that of an f16 subnormal, so the addition does the rounding.
    half = std::bit_cast<uint32_t>(std::fabs(value) + 0.5F) - 0x3F000000;
  } else {
    half = (magnitude - 0x38000000 + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
  }
  return static_cast<uint16_t>(half | ((bits >> 16) & 0x8000));
}

Number read_number(const std::byte* element, DType type) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(type));
  switch (type) {
    case DType::boolean: return int64_t{bits != 0};
    case DType::f16: return f16_to_float(static_cast<uint16_t>(bits));
    case DType::bf16: return bf16_to_float(static_cast<uint16_t>(bits));
    case DType::f32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case DType::f64: return std::bit_cast<double>(bits);
    default: break;
  }
  const int spare = is_signed_integer(type) ? 64 - 8 * size_of(type) : 0;
  return static_cast<int64_t>(bits << spare) >> spare;
}

uint64_t number_bits(const Number& number, DType type) {
  const double real = real_of(number);
  switch (type) {
    case DType::boolean: return real != 0;
    case DType::f16: return float_to_f16(static_cast<float>(real));
    case DType::bf16: return float_to_bf16(static_cast<float>(real));
    case DType::f32: return std::bit_cast<uint32_t>(static_cast<float>(real));
    case DType::f64: return std::bit_cast<uint64_t>(real);
    default: break;
  }
  int64_t whole = 0;
  if (const auto* given = std::get_if<int64_t>(&number)) {
    whole = *given;
  } else if (real >= 0x1p63) {
    whole = INT64_MAX;
  } else if (!std::isnan(real)) {
    whole = static_cast<int64_t>(std::max(real, -0x1p63));
  }
  return static_cast<uint64_t>(whole) & (~uint64_t{0} >> (64 - 8 * size_of(type)));
}

Number lowest_value(DType type) {
  if (is_float(type)) return -std::numeric_limits<double>::infinity();
  if (!is_signed_integer(type)) return int64_t{0};
  return std::numeric_limits<int64_t>::min() >> (64 - 8 * size_of(type));
}

Number highest_value(DType type) {
  if (is_float(type)) return std::numeric_limits<double>::infinity();
  return ~std::get<int64_t>(lowest_value(type));
}

}  // namespace tilewright
