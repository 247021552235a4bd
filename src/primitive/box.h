// Cuts a transposing copy into boxes that are contiguous in long runs on both sides. A kernel reads
// a box by its source runs into fast memory, and writes it by its target runs.
#pragma once

#include "primitive/problem.h"

namespace tilewright {

struct Box {
  // The elements of a box that are neighbours on one side.
  struct Run {
    Dims axes;  // Outermost first. Only that one may be cut short by the tensor's edge.
    int64_t length = 1;
  };

  Dims extents;
  std::array<Run, 2> runs;  // By kSource and kTarget.

  // The other axes along which the box has more than one element: they number that side's runs.
  Dims run_starts(int side) const;
};

struct BoxLimits {
  int64_t volume;           // Elements in a box.
  int64_t granule;          // A cut axis is rounded to keep runs a multiple of this long.
  Dims ragged_axes = {};    // Axes whose length varies by sample, which no run may pass.
  int64_t target_bias = 1;  // How much longer the target's runs should be than the source's.
};

Box choose_box(const Space& space, const BoxLimits& limits);

}  // namespace tilewright
