// Chooses how to copy.
#include "gpu/kernels/copy.h"

#include "core/arithmetic.h"
#include "gpu/kernels/box_layout.h"

namespace tilewright::gpu {

namespace {

// A copy this small is over before workgroup memory could repay its barrier.
constexpr int64_t kSmallBytes = 32 * kKiB;
// Runs this long fill whole memory transactions with no help.
constexpr int64_t kLongRunBytes = 128;
// Below this, idle threads cost the tiles more than tables cost the boxes.
constexpr double kGoodCoverage = 0.5;

void offer_all_boxes(Planner& planner, const Step& step, const CopyProblem& problem) {
  const int unit = unit_bytes(problem.bytes);
  const int64_t bytes = problem.space.count() * std::ssize(problem.parts) * problem.bytes;
  const auto offer = [&](int threads, int thread_bytes) {
    if (planner.has_accepted() || threads > planner.device().max_threads ||
        int64_t{threads} * (thread_bytes + unit) >= planner.device().shared_bytes)
      return;
    offer_boxes(planner, step, problem, threads, thread_bytes / unit);
  };
  // Smaller boxes spread a modest copy over the whole device.
  if (bytes < 32 * kKiB * planner.device().compute_units) offer(kThreads, 16);
  // Eight words leave few enough registers for several workgroups; whole vectors need fewer places.
  if (unit == kVectorBytes) offer(kThreads, 64);
  offer(kThreads, 32);
  if (bytes < 8 * kMiB) return;
  offer(2 * kThreads, 32);
  offer(2 * kThreads, 16);
  offer(kThreads, 64);
}

}  // namespace

void plan_copy(Planner& planner, const Step& step) {
  const CopyProblem problem(step, kVectorBytes);
  if (!std::get<Copy>(step.primitive).regions.empty()) {
    offer_all_boxes(planner, step, problem);
    return;
  }
  const Space& space = problem.space;
  const int source_axis = problem.unit_axis(kSource);
  const int target_axis = problem.unit_axis(kTarget);
  const bool has_runs = source_axis >= 0 && target_axis >= 0 && space.rank() > 1;
  const bool has_long_runs =
      source_axis == target_axis && space.shape.back() * problem.bytes >= kLongRunBytes;
  const int64_t bytes = space.count() * problem.bytes;

  if (!has_runs || has_long_runs || bytes <= kSmallBytes) plan_map(planner, copy_as_map(step));
  if (!has_runs) return;
  const double coverage = tile_coverage(problem);
  if (coverage >= kGoodCoverage) offer_tiles(planner, step, problem);
  offer_all_boxes(planner, step, problem);
  if (coverage > 0) offer_tiles(planner, step, problem);
  plan_map(planner, copy_as_map(step));
}

}  // namespace tilewright::gpu
