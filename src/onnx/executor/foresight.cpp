// Compiles, in the background, the kernels that a new plan will need for its other sizes. Those
// sizes are found by trial: some of the symbols move by one amount, which keeps a mask as long as a
// cache and its new tokens together, and the guards say whether the plan serves the result.
#include "onnx/executor/executor.h"

namespace tilewright::onnx {

namespace {

// One in each class of gpu/kernels/common/size_class.h, with and without whole vectors.
constexpr auto kTrialSizes = std::to_array<int64_t>({3, 24, 101, 208, 701, 1024, 3001, 6001});
constexpr int64_t kReach = 64;  // Sizes that are further off by this factor may never come.
constexpr size_t kMaxMoved = 4;
constexpr int64_t kMaxKernels = 128;  // Of the device, after the plan was made.

std::vector<std::vector<int64_t>> trials_around(const std::vector<int64_t>& symbols,
                                                const SizeTable& sizes) {
  std::multimap<int64_t, std::vector<int64_t>> by_distance;
  for (uint32_t moved = 1; moved < 1U << std::min(symbols.size(), kMaxMoved); ++moved) {
    const int64_t first = symbols[std::countr_zero(moved)];
    for (const int64_t size : kTrialSizes) {
      const int64_t distance = std::max(size, first) / std::max<int64_t>(std::min(size, first), 1);
      if (distance > kReach) continue;
      std::vector<int64_t> trial = symbols;
      for (size_t i = 0; i < std::min(trial.size(), kMaxMoved); ++i)
        trial[i] += (moved >> i & 1) * (size - first);
      if (std::ranges::min(trial) >= std::min<int64_t>(std::ranges::min(symbols), 2) &&
          sizes.evaluate(trial))
        by_distance.emplace(distance, std::move(trial));
    }
  }
  std::vector<std::vector<int64_t>> trials;
  for (auto& entry : by_distance) trials.push_back(std::move(entry.second));
  return trials;
}

}  // namespace

// A job does not keep the segment, and so its weights, alive.
void Executor::compile_ahead(const std::shared_ptr<const Segment>& segment,
                             const std::vector<int64_t>& symbols) {
  const int64_t most = device_.counters().pipelines + kMaxKernels;
  for (auto& trial : trials_around(symbols, segment->sizes)) {
    const auto job = [&device = device_, weak = std::weak_ptr(segment), trial = std::move(trial),
                      most] {
      std::vector<ScheduledStep> steps;
      if (const auto alive = weak.lock(); alive && device.counters().pipelines < most)
        steps = alive->plan->open_steps(*alive->sizes.evaluate(trial));
      device.compile_kernels(steps);
    };
    device_.defer(job, Background::Turn::last);
  }
}

}  // namespace tilewright::onnx
