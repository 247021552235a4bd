// Chooses how to copy: directly, as an elementwise kernel does, or by one of the transposes.
#include "gpu/kernels/copy/copy.h"

#include "core/arithmetic.h"
#include "gpu/kernels/copy/box_layout.h"

namespace tilewright::gpu {

namespace {

// A copy this small is over before workgroup memory could repay its barrier.
constexpr int64_t kSmallBytes = 32 * kKiB;
// Runs this long fill whole memory transactions with no help.
constexpr int64_t kLongRunBytes = 128;
// Below this, idle threads cost the tiles more than tables cost the boxes.
constexpr double kGoodCoverage = 0.5;
constexpr int64_t kLargeBytes = 8 * kMiB;  // From here on, tuning has more boxes to try.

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
  if (bytes < planner.device().costs.modest_copy_bytes * planner.device().compute_units)
    offer(planner.threads(), kVectorBytes);
  // Whole vectors need fewer places.
  if (unit == kVectorBytes) offer(planner.threads(), 2 * kUsualThreadBytes);
  offer(planner.threads(), kUsualThreadBytes);
  if (bytes < kLargeBytes) return;
  offer(2 * planner.threads(), kUsualThreadBytes);
  offer(2 * planner.threads(), kVectorBytes);
  offer(planner.threads(), 2 * kUsualThreadBytes);
}

}  // namespace

void plan_copy(Planner& planner, const Step& step) {
  const CopyProblem problem(step, kVectorBytes);
  if (!std::get<Copy>(step.primitive).regions.empty()) {
    offer_deinterleave(planner, step, problem);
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

  // A box is fitted to its sizes, so each length would have a kernel of its own.
  const int64_t least =
      (step.output.open_axes | step.inputs[0].open_axes) != 0 ? kLargeBytes : kSmallBytes;
  if (!has_runs || has_long_runs || bytes <= least) plan_map(planner, copy_as_map(step));
  if (!has_runs) return;
  const double coverage = tile_coverage(problem);
  if (coverage >= kGoodCoverage) offer_tiles(planner, step, problem);
  if (bytes >= kLargeBytes) offer_good_flat(planner, step, problem);
  offer_all_boxes(planner, step, problem);
  offer_flats(planner, step, problem, kUsualThreadBytes, bytes < kLargeBytes ? 1 : 3);
  if (bytes >= kLargeBytes) offer_flats(planner, step, problem, 2 * kUsualThreadBytes, 2);
  if (coverage > 0) offer_tiles(planner, step, problem);
  plan_map(planner, copy_as_map(step));
}

}  // namespace tilewright::gpu
