// What other kernels borrow from reductions.
#pragma once

#include "gpu/kernels/planner.h"
#include "primitive/problem.h"

namespace tilewright::gpu {

// Offers the variants of a reduction, with `prefix` before their names.
void offer_reduction(Planner& planner, const Step& step, const RowProblem& problem,
                     std::string_view prefix);

// Launches one as a further part of the accepted variant, with no split of its own.
void launch_merging_reduction(Planner& planner, const Step& step, int64_t typical_rows);

}  // namespace tilewright::gpu
