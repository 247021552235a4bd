// The inner loops of reductions and norms.
#pragma once

#include "cpu/kernels/common/loops.h"

namespace tilewright::cpu {

struct ReduceLoops {
  // Each reduces the view into `totals`, which has one value for each row, or for each column.
  void (*along)(const View& view, Extent extent, std::byte* totals);
  void (*across)(const View& view, Extent extent, std::byte* totals);
};
ReduceLoops reduce_loops(Op combine, DType type);

// On one row, in place. The row starts a line, and has the rest of its last line to spare.
using NormaliseLoop = void (*)(std::byte* row, int64_t length, double epsilon);
NormaliseLoop normalise_loop(Normalise::Kind kind, DType type);

}  // namespace tilewright::cpu
