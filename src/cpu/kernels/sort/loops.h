// The inner loops of sorting.
#pragma once

#include "cpu/kernels/common/loops.h"

namespace tilewright::cpu {

// In rising order.
void sort_integers(int64_t* values, int64_t count);

// Writes a row of a compute type in order, to memory of its own. NaN is the largest value, and
// equal ones keep their order.
using SortLoop = void (*)(const std::byte* source, std::byte* target, int64_t count,
                          bool descending);
SortLoop sort_loop(DType type);

}  // namespace tilewright::cpu
