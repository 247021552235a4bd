// Chooses how to copy.
#include "gpu/kernels/copy.h"

#include "core/arithmetic.h"
#include "gpu/kernels/elements.h"

namespace tilewright::gpu {

namespace {

// A copy this small is over before workgroup memory could repay its barrier.
constexpr int64_t kSmallBytes = 32 * kKiB;
// Runs this long fill whole memory transactions with no help.
constexpr int64_t kLongRunBytes = 128;
// Below this, idle threads cost the tiles more than tables cost the boxes.
constexpr double kGoodCoverage = 0.7;

}  // namespace

void plan_copy(Planner& planner, const Step& step) {
  const CopyProblem problem(step, kVectorBytes);
  const Space& space = problem.space;
  const int source_axis = problem.unit_axis(CopyProblem::kSource);
  const int target_axis = problem.unit_axis(CopyProblem::kTarget);
  const bool has_runs = source_axis >= 0 && target_axis >= 0 && space.rank() > 1;
  const bool has_long_vectors = source_axis == target_axis && problem.bytes == kVectorBytes && space.shape.back() * problem.bytes >= kLongRunBytes;
  const int64_t bytes = space.count() * problem.bytes;

  if (!has_runs || has_long_vectors || bytes <= kSmallBytes) plan_map(planner, copy_as_map(step));
  if (!has_runs) return;
  const double coverage = tile_coverage(problem);
  if (coverage >= kGoodCoverage) offer_tiles(planner, step, problem);
  // Smaller boxes spread a modest copy over the whole device.
  offer_boxes(planner, step, problem, std::clamp(power_below(bytes / planner.device().compute_units), 4 * kKiB, 16 * kKiB));
  for (const int64_t box_bytes : {16 * kKiB, 8 * kKiB}) offer_boxes(planner, step, problem, box_bytes);
  if (coverage > 0) offer_tiles(planner, step, problem);
  plan_map(planner, copy_as_map(step));
}

}  // namespace tilewright::gpu
