// A kernel is chosen for the class of an open size, and not for the size itself, so that a model
// has few kernels for all its lengths. The choice is still a function of the step alone.
#pragma once

#include "core/arithmetic.h"
#include "core/space.h"
#include "gpu/kernels/planner.h"

namespace tilewright::gpu {

// The size that stands for those of its class. The first classes end at 1, at 4, and at what leaves
// most of the device idle. Each after those is eight times as wide. A GEMM
// divides its many rows further.
inline int64_t typical_size(int64_t size, const Capabilities& device) {
  constexpr int64_t kFew = 4;
  constexpr int kWidening = 8;
  if (size <= kFew) return size <= 1 ? size : kFew;
  int64_t end = 2 * power_below(std::max(device.compute_units, 16));
  while (end < size) end *= kWidening;
  return end / 2;
}

// For an estimate: one axis that is as long as all of them, or as is typical if they are open.
inline Space typical_space(const Space& space, bool is_open, const Capabilities& device) {
  Space typical = space;
  if (!is_open) return typical;
  std::ranges::fill(typical.shape, 1);
  typical.shape.back() = typical_size(space.count(), device);
  return typical;
}

// Whether a kernel should do without vectors for it, whatever its sizes are in this run. On a large
// one they are worth another kernel.
inline bool is_ragged(const Operand& operand) {
  return operand.is_ragged && operand.layout.count() <= 4 * kMiB;
}

// From the last axis, which is 1.
inline bool is_open_from_end(const Operand& operand, int place) {
  return (operand.open_axes >> (operand.layout.rank() - place) & 1) != 0;
}

}  // namespace tilewright::gpu
