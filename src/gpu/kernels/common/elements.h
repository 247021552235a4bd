// Elements in kernels: between memory and their compute types, and through formulas.
#pragma once

#include <climits>

#include "gpu/builder/builder.h"

namespace tilewright::gpu {

// The least that every API loads or stores.
constexpr int kWordBytes = 4;
constexpr int kWordBits = kWordBytes * CHAR_BIT;
// The most that one load or store moves: a vec4 of words.
constexpr int kVec4 = 4;
constexpr int kVectorBytes = kVec4 * kWordBytes;
// The least that global memory transfers.
constexpr int kSectorBytes = 32;

inline Vals part_of(const Vals& values, int64_t first, int64_t count) {
  return {values.begin() + first, values.begin() + first + count};
}

// Variables that start at zero, and what some hold now.
std::vector<Variable> zeroed(Builder& kernel, int64_t count, DType type);
Vals values_of(std::span<const Variable> variables);

// `count` neighbours, a power of two. `offset` counts elements, and is aligned to the smaller of
// their number and a vector.
Vals read_elements(const Memory& memory, DType dtype, Val offset, int count);
void write_elements(const Memory& memory, DType dtype, Val offset, const Vals& values);

// The value of `code`. `leaf` gives its inputs, its result and its constants.
Val evaluate(const Code& code, const std::function<Val(const Instruction&)>& leaf);

}  // namespace tilewright::gpu
