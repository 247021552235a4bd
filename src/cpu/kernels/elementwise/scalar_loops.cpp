// The loops that are the same on every instruction set: conversions, and the rare operations.
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "core/text.h"
#include "cpu/kernels/common/types.h"
#include "cpu/kernels/elementwise/loops.h"

namespace tilewright::cpu {

namespace {

// Gives `visit` a value of the type that stores `dtype`, and its conversions to and from its
// compute type.
template <class Visitor>
auto with_storage(DType dtype, const Visitor& visit) {
  const auto plain = [&]<class Stored, class Computed>(Stored stored, Computed) {
    return visit(
        stored, [](Stored x) { return static_cast<Computed>(x); },
        [](Computed x) { return static_cast<Stored>(x); });
  };
  switch (dtype) {
    case DType::boolean:
      return visit(
          uint8_t{}, [](uint8_t x) { return uint32_t{x != 0}; },
          [](uint32_t x) { return uint8_t{x != 0}; });
    case DType::u8: return plain(uint8_t{}, uint32_t{});
    case DType::i8: return plain(int8_t{}, int32_t{});
    case DType::u16: return plain(uint16_t{}, uint32_t{});
    case DType::i16: return plain(int16_t{}, int32_t{});
    case DType::f16:
      return visit(
          uint16_t{}, [](uint16_t x) { return f16_to_float(x); },
          [](float x) { return float_to_f16(x); });
    case DType::bf16:
      return visit(
          uint16_t{}, [](uint16_t x) { return bf16_to_float(x); },
          [](float x) { return float_to_bf16(x); });
    default:
      return size_of(dtype) == 4 ? plain(uint32_t{}, uint32_t{}) : plain(uint64_t{}, uint64_t{});
  }
}

template <class From, class Function>
void convert(const std::byte* source, int64_t source_stride, std::byte* target,
             int64_t target_stride, int64_t count) {
  const auto* from = reinterpret_cast<const From*>(source);
  auto* to = reinterpret_cast<std::invoke_result_t<Function, From>*>(target);
  // The compiler vectorises the first loop.
  if (source_stride == 1 && target_stride == 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = Function()(from[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * target_stride] = Function()(from[i * source_stride]);
  }
}

// For the types that are stored as they are computed.
template <class Word>
void copy_words(const std::byte* source, int64_t source_stride, std::byte* target,
                int64_t target_stride, int64_t count) {
  if (source_stride == 1 && target_stride == 1) {
    std::memcpy(target, source, count * sizeof(Word));
  } else if (source_stride == 0 && target_stride == 1 && count > 0) {
    std::fill_n(reinterpret_cast<Word*>(target), count, *reinterpret_cast<const Word*>(source));
  } else {
    convert<Word, decltype([](Word x) { return x; })>(source, source_stride, target, target_stride,
                                                      count);
  }
}

template <class From, auto kContiguous, auto kSingle>
void convert_by_vectors(const std::byte* source, int64_t source_stride, std::byte* target,
                        int64_t target_stride, int64_t count) {
  if (source_stride == 1 && target_stride == 1) {
    kContiguous(source, target, count);
  } else {
    convert<From, decltype([](From x) { return kSingle(x); })>(source, source_stride, target,
                                                               target_stride, count);
  }
}

template <class T, class Function>
ArithmeticLoop each(Function) {
  return [](const View* arguments, std::byte* target, int64_t pitch, Extent extent) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      const auto* a = row_of<T>(arguments[0], row);
      if constexpr (std::is_invocable_v<Function, T>) {
        convert<T, Function>(reinterpret_cast<const std::byte*>(a), arguments[0].step,
                             target + row * pitch, 1, extent.columns);
      } else {
        const auto* b = row_of<T>(arguments[1], row);
        auto* results =
            reinterpret_cast<std::invoke_result_t<Function, T, T>*>(target + row * pitch);
        for (int64_t i = 0; i < extent.columns; ++i)
          results[i] = Function()(a[i * arguments[0].step], b[i * arguments[1].step]);
      }
    }
  };
}

template <class To, class From>
To cast(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (std::isnan(x)) return 0;
    if (x <= static_cast<From>(std::numeric_limits<To>::min()))
      return std::numeric_limits<To>::min();
    if (x >= static_cast<From>(std::numeric_limits<To>::max()))
      return std::numeric_limits<To>::max();
  }
  return static_cast<To>(x);
}

template <std::integral T>
T integer_power(T base, T exponent) {
  using Bits = std::make_unsigned_t<T>;
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  Bits product = 1;
  auto square = static_cast<Bits>(base);
  for (auto rest = static_cast<Bits>(exponent); rest != 0; rest >>= 1, square *= square)
    product *= rest % 2 == 1 ? square : 1;
  return static_cast<T>(product);
}

template <std::integral T>
T integer_quotient(T a, T b) {
  if (std::is_signed_v<T> && b == static_cast<T>(-1))
    return static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a));
  return b == 0 ? 0 : a / b;
}

// Conditions are 32 bits wide, so with 64-bit values they do not pair up lane for lane.
template <class T, class Test>
void compare_wide(const View* arguments, std::byte* target, int64_t pitch, Extent extent) {
  each<T>([](T a, T b) { return uint32_t{Test()(a, b)}; })(arguments, target, pitch, extent);
}

template <class T>
void select_wide(const View* arguments, std::byte* target, int64_t pitch, Extent extent) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t i = 0; i < extent.columns; ++i) {
      const View& chosen =
          arguments[row_of<uint32_t>(arguments[0], row)[i * arguments[0].step] != 0 ? 1 : 2];
      reinterpret_cast<T*>(target + row * pitch)[i] = row_of<T>(chosen, row)[i * chosen.step];
    }
  }
}

template <class T>
ArithmeticLoop operation_loop(Op op) {
  if constexpr (std::is_integral_v<T>) {
    if (op == Op::divide) return each<T>([](T a, T b) { return integer_quotient(a, b); });
    if (op == Op::power) return each<T>([](T a, T b) { return integer_power(a, b); });
  } else {
    if (op == Op::exp) return each<T>([](T x) { return std::exp(x); });
    if (op == Op::log) return each<T>([](T x) { return std::log(x); });
    if (op == Op::tanh) return each<T>([](T x) { return std::tanh(x); });
    if (op == Op::erf) return each<T>([](T x) { return std::erf(x); });
    if (op == Op::sigmoid) return each<T>([](T x) { return 1 / (1 + std::exp(-x)); });
    if (op == Op::power) return each<T>([](T a, T b) { return std::pow(a, b); });
    if (op == Op::remainder) return each<T>([](T a, T b) { return std::fmod(a, b); });
    if (op == Op::sin) return each<T>([](T x) { return std::sin(x); });
    if (op == Op::cos) return each<T>([](T x) { return std::cos(x); });
    if (op == Op::atan) return each<T>([](T x) { return std::atan(x); });
  }
  if (op == Op::equal) return compare_wide<T, std::equal_to<>>;
  if (op == Op::less) return compare_wide<T, std::less<>>;
  if (op == Op::less_equal) return compare_wide<T, std::less_equal<>>;
  expect(op == Op::select, "an operation with a scalar loop");
  return select_wide<T>;
}

}  // namespace

ConvertLoop load_loop(DType dtype) {
  if (dtype == DType::f16) return convert_by_vectors<uint16_t, load_halves, f16_to_float>;
  if (dtype == DType::u8) return convert_by_vectors<uint8_t, load_bytes, cast<uint32_t, uint8_t>>;
  if (dtype == DType::i8)
    return convert_by_vectors<int8_t, load_signed_bytes, cast<int32_t, int8_t>>;
  return with_storage(dtype, []<class Stored, class Load>(Stored, Load, auto) -> ConvertLoop {
    if constexpr (std::is_same_v<Stored, std::invoke_result_t<Load, Stored>>) {
      return copy_words<Stored>;
    } else {
      return convert<Stored, Load>;
    }
  });
}

ConvertLoop store_loop(DType dtype) {
  if (dtype == DType::f16) return convert_by_vectors<float, store_halves, float_to_f16>;
  if (dtype == DType::u8 || dtype == DType::i8)
    return convert_by_vectors<uint32_t, store_bytes, cast<uint8_t, uint32_t>>;
  return with_storage(
      dtype, []<class Stored, class Load, class Store>(Stored, Load, Store) -> ConvertLoop {
        return convert<std::invoke_result_t<Load, Stored>, Store>;
      });
}

ArithmeticLoop scalar_loop(const Instruction& instruction, DType argument_type) {
  if (instruction.op == Op::narrow) {
    return with_storage(static_cast<DType>(instruction.index),
                        []<class Stored, class Load, class Store>(Stored, Load, Store) {
                          using T = std::invoke_result_t<Load, Stored>;
                          return each<T>([](T x) { return Load()(Store()(x)); });
                        });
  }
  return with_compute_type(argument_type, [&]<class T>(T) {
    if (instruction.op != Op::cast) return operation_loop<T>(instruction.op);
    return with_compute_type(instruction.type,
                             []<class To>(To) { return each<T>([](T x) { return cast<To>(x); }); });
  });
}

}  // namespace tilewright::cpu
