// Element types.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace tilewright {

/// Arithmetic on f16 and bf16 is done in f32, but that a GPU may add short runs of products in f16.
enum class DType : uint8_t { boolean, u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32, f64 };

/// The bytes in one element.
constexpr int size_of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
    case DType::u8:
    case DType::i8: return 1;
    case DType::u16:
    case DType::i16:
    case DType::f16:
    case DType::bf16: return 2;
    case DType::u32:
    case DType::i32:
    case DType::f32: return 4;
    default: return 8;
  }
}

/// NumPy's name for the type, such as "float32".
std::string_view name_of(DType dtype);

/// The element type that stores the C++ type T.
template <class T>
  requires(std::is_arithmetic_v<T> && sizeof(T) <= 8)
constexpr DType dtype_of() {
  constexpr bool kSigned = std::is_signed_v<T>;
  if (std::is_same_v<T, bool>) return DType::boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::f32 : DType::f64;
  if (sizeof(T) == 1) return kSigned ? DType::i8 : DType::u8;
  if (sizeof(T) == 2) return kSigned ? DType::i16 : DType::u16;
  if (sizeof(T) == 4) return kSigned ? DType::i32 : DType::u32;
  return kSigned ? DType::i64 : DType::u64;
}

}  // namespace tilewright
