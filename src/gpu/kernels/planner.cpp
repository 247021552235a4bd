#include "gpu/kernels/planner.h"

#include <cstring>

#include "core/arithmetic.h"
#include "core/overloaded.h"
#include "core/text.h"
#include "primitive/problem.h"

namespace tilewright::gpu {

namespace {

// The most elements that a kernel for the step counts in one index.
int64_t largest_index(const Step& step) {
  int64_t largest = step.output.layout.count();
  for (const Operand& operand : operands_of(step)) largest = max(largest, operand.layout.end());
  if (step.is<Scatter>()) largest = max(largest, step.inputs[0].layout.count());
  if (const auto* reduce = std::get_if<Reduce>(&step.primitive))
    largest = max(largest, reduce->shape.select(reduce->axes).product());
  return largest;
}

}  // namespace

void Planner::plan(const Step& step) {
  // Leaves the top bit for the overshoot of tails and grids.
  constexpr int64_t kNarrowLimit = int64_t{1} << 31;
  if (const int64_t largest = largest_index(step); largest >= kNarrowLimit) {
    if (!device_.wide_indices)
      fail("a {} over {} elements is too large for this device, which indexes fewer than 2^31",
           step.name(), largest);
    index_type_ = DType::u64;
  }
  const auto planner_for =
      Overloaded{[](const Copy&) { return plan_copy; },
                 [](const Map&) { return plan_map; },
                 [](const Reduce&) { return plan_reduce; },
                 [](const Normalise&) { return plan_normalise; },
                 [](const Matmul&) { return plan_gemm; },
                 [&](const Conv&) { return is_depthwise(step) ? plan_window : plan_gemm; },
                 [](const Winograd&) { return plan_winograd; },
                 [](const Pool&) { return plan_window; },
                 [](const Gather&) { return plan_gather; },
                 [](const Scatter&) { return plan_scatter; },
                 [](const Scan&) { return plan_scan; },
                 [](const Sort&) { return plan_sort; },
                 [](const Suppress&) { return plan_suppress; },
                 [](const Attention&) { return plan_attention; },
                 [](const LinearAttention&) { return plan_linear_attention; },
                 [](const Recurrent&) { return plan_recurrent; },
                 [](const QuantisedMatmul&) { return plan_quantised; },
                 [](const IntegerMatmul&) { return plan_integer; },
                 [](const Quantise&) { return plan_quantise; }};
  std::visit(planner_for, step.primitive)(*this, step);
}

void Planner::add(const Kernel& kernel, std::span<const std::byte> arguments, Grid grid) {
  Launch launch{.kernel = &kernel,
                .variant = launch_name_.empty() ? accepted() : launch_name_,
                .workgroups = grid.workgroups,
                .arguments = {static_cast<uint32_t>(grid.workgroups)},
                .slots = std::move(grid.slots),
                .table = std::move(grid.table)};
  for (const int source : kernel.uniform_sources) {
    std::memcpy(&launch.arguments.emplace_back(), &arguments[sizeof(uint32_t) * source],
                sizeof(uint32_t));
  }
  lowering_.launches.push_back(std::move(launch));
}

std::vector<std::string> Planner::variants(const Step& step, const Capabilities& device) {
  Planner planner(device, std::nullopt);
  planner.plan(step);
  return planner.offered();
}

Lowering Planner::lower(const ScheduledStep& step, const Capabilities& device) {
  Planner planner(device, step.variant);
  planner.plan(step.step);
  if (planner.lowering_.launches.empty())
    fail("{} has no variant \"{}\" on this device", step.step.name(), step.variant);
  return std::move(planner.lowering_);
}

std::vector<const Kernel*> Planner::kernels(std::span<const ScheduledStep> steps,
                                            const Capabilities& device) {
  std::vector<const Kernel*> kernels;
  for (const ScheduledStep& step : steps) {
    for (const Launch& launch : lower(step, device).launches) kernels.push_back(launch.kernel);
  }
  return kernels;
}

StepReport Planner::report(const ScheduledStep& step, const Capabilities& device) {
  const Lowering lowering = lower(step, device);
  StepReport report{{}, lowering.scratch_bytes};
  for (const Launch& launch : lowering.launches) report.dispatches.push_back(launch.variant);
  return report;
}

std::array<uint32_t, 2> wrap_grid(int64_t workgroups, int64_t side) {
  const int64_t height = ceil_div(workgroups, side);
  return {static_cast<uint32_t>(ceil_div(workgroups, height)), static_cast<uint32_t>(height)};
}

}  // namespace tilewright::gpu
