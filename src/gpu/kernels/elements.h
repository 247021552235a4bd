// Elements in kernels: between memory and their compute types, and through formulas.
#pragma once

#include "gpu/builder/builder.h"

namespace tilewright::gpu {

constexpr int kVectorBytes = 16;

// `count` neighbours, a power of two. `offset` counts elements, and is aligned to the smaller of
// their number and a vector.
Vals read_elements(const Memory& memory, DType dtype, Val offset, int count);
void write_elements(const Memory& memory, DType dtype, Val offset, const Vals& values);

// The value of `code`. `leaf` gives its inputs, its result and its constants.
Val evaluate(const Code& code, const std::function<Val(const Instruction&)>& leaf);

}  // namespace tilewright::gpu
