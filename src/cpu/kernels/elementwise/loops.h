// The inner loops of formulas, and of conversions between types.
#pragma once

#include "cpu/kernels/common/loops.h"

namespace tilewright::cpu {

// One instruction of a formula. Those that have parameters find them after any arguments.
constexpr int kParameters = 3;
using ArithmeticLoop = void (*)(const View* arguments, std::byte* target, int64_t pitch,
                                Extent extent);
// Null for the operations that have only the scalar loop.
ArithmeticLoop vector_loop(const Instruction& instruction, DType argument_type);
ArithmeticLoop scalar_loop(const Instruction& instruction, DType argument_type);
// Adds floats and clamps the sums. Its parameters are the least value and then the most.
ArithmeticLoop clamped_sum_loop();
// Multiplies two floats, and `then` adds or multiplies a third. In a sum, the first may be an i32
// that it `converts`.
ArithmeticLoop product_loop(Op then, bool converts);

// QuantizeLinear and DequantizeLinear. Their parameters are a Levels.
struct Levels {
  float scale, zero, least, most;
};
struct LevelLoops {
  // What is quantised, by its number of arguments: a, a + b, or float(a) * b + c for an i32 `a`.
  using ByArity = std::array<ArithmeticLoop, 3>;
  ByArity to_words, to_bytes;  // A word is an i32.
  ArithmeticLoop from_words;
  // For dynamic quantisation. It includes 0, and is NaN if any value is.
  std::array<float, 2> (*range)(const float* x, int64_t count);
};
LevelLoops level_loops();

// Between a storage type and its compute type. Strides count elements.
using ConvertLoop = void (*)(const std::byte* source, int64_t source_stride, std::byte* target,
                             int64_t target_stride, int64_t count);
ConvertLoop load_loop(DType dtype);
ConvertLoop store_loop(DType dtype);
// The same for f16 that is contiguous on both sides.
void load_halves(const std::byte* source, std::byte* target, int64_t count);
void store_halves(const std::byte* source, std::byte* target, int64_t count);
// And for bytes.
void load_bytes(const std::byte* source, std::byte* target, int64_t count);
void load_signed_bytes(const std::byte* source, std::byte* target, int64_t count);
void store_bytes(const std::byte* source, std::byte* target, int64_t count);

}  // namespace tilewright::cpu
