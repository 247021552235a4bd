// What a model may ask for. Each is far past any real model, and keeps a damaged one from taking
// all the memory or the stack. docs/limits.md lists them, with kMaxRank.
#pragma once

#include "core/arithmetic.h"

namespace tilewright {

// Leaves room for strides and offsets to be multiplied and added without further checks.
constexpr int kSizeBits = 48;
constexpr int kMaxNesting = 64;  // Of graphs in a file.
constexpr int kMaxCallDepth = 128;
// These two count a function's body at each call, since calls can multiply without bound.
constexpr int64_t kMaxNodes = 500'000;
constexpr int64_t kMaxNodeBytes = 256 * kMiB;     // Of names and attributes, but for tensors.
constexpr int64_t kMaxSparseBytes = 1024 * kMiB;  // Of a file's sparse tensors, once filled out.
// Of values in one plan or one sequence. Some operators make several for each place along an axis.
constexpr int64_t kMaxValues = 1'000'000;
constexpr int64_t kMaxSteps = 50'000;              // Of an operator that is unrolled along an axis.
constexpr int64_t kMaxResized = int64_t{1} << 26;  // Along an axis, which takes a table this long.

}  // namespace tilewright
