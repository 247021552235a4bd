// The two transposing kernels. Both pass through workgroup memory, so that they read and write
// whole runs of neighbours.
#pragma once

#include "gpu/kernels/planner.h"
#include "primitive/problem.h"

namespace tilewright::gpu {

// Square tiles of whole vectors, for a problem with two long, aligned, contiguous axes.
// Returns the share of the tiles' area that holds elements, or 0 if the problem does not suit them.
double tile_coverage(const CopyProblem& problem);
void offer_tiles(Planner& planner, const Step& step, const CopyProblem& problem);

// Boxes of any shape and alignment, in which each of `threads` moves `items` words or elements.
void offer_boxes(Planner& planner, const Step& step, const CopyProblem& problem, int threads,
                 int items);

}  // namespace tilewright::gpu
