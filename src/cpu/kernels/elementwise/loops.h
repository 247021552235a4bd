// The inner loops of formulas, and of conversions between types.
#pragma once

#include "cpu/kernels/common/loops.h"

namespace tilewright::cpu {

// One instruction of a formula.
using ArithmeticLoop = void (*)(const View* arguments, std::byte* target, int64_t pitch,
                                Extent extent);
// Null for the operations that have only the scalar loop.
ArithmeticLoop vector_loop(const Instruction& instruction, DType argument_type);
ArithmeticLoop scalar_loop(const Instruction& instruction, DType argument_type);
// Adds floats and clamps the sums. Its third argument is the least value and then the most.
ArithmeticLoop clamped_sum_loop();
// From f32 to whole numbers, as i32, and back. Their third argument is a Levels.
struct Levels {
  float scale, zero, least, most;
};
ArithmeticLoop levels_loop(bool quantises);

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
