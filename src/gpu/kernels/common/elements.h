// Elements in kernels: between memory and their compute types, and through formulas.
#pragma once

#include <climits>
#include <limits>

#include "gpu/builder/builder.h"

namespace tilewright::gpu {

// The least that every API loads or stores.
constexpr int kWordBytes = 4;
constexpr int kWordBits = kWordBytes * CHAR_BIT;
// The most that one load or store moves: a vec4 of words.
constexpr int kVec4 = 4;
constexpr int kVectorBytes = kVec4 * kWordBytes;
constexpr int kVectorHalves = 2 * kVec4;
// The least that global memory transfers.
constexpr int kSectorBytes = 32;

inline Vals part_of(const Vals& values, int64_t first, int64_t count) {
  return {values.begin() + first, values.begin() + first + count};
}

// Variables that start at zero, and what some hold now.
std::vector<Variable> zeroed(Builder& kernel, int64_t count, DType type);
Vals values_of(std::span<const Variable> variables);

// The element that starts at bit `shift` of these words, in its compute type.
Val element_of(std::span<const Val> words, int shift, DType dtype);

// `count` neighbours, a power of two. `offset` counts elements, and is aligned to the smaller of
// their number and a vector.
Vals read_elements(const Memory& memory, DType dtype, Val offset, int count);
void write_elements(const Memory& memory, DType dtype, Val offset, const Vals& values);

// A vec4 of workgroup memory, of a compute type or of pairs. `vector` counts those.
inline Vals read_cells(const Memory& shared, DType type, Val vector) {
  return type == kPair ? shared.load_pairs(vector)
                       : read_elements(shared, type, vector * kVec4, kVec4);
}
inline void write_cells(const Memory& shared, DType type, Val vector, const Vals& cells) {
  type == kPair ? shared.store_pairs(vector, cells)
                : write_elements(shared, type, vector * kVec4, cells);
}

// Whether any of these f32 is NaN, or has at least this size, which is a power of two.
Val any_reaches(const Vals& values, float size = std::numeric_limits<float>::infinity());

// The value of `code`. `leaf` gives its inputs, its result and its constants.
Val evaluate(const Code& code, const std::function<Val(const Instruction&)>& leaf);

}  // namespace tilewright::gpu
