#include "gpu/kernels/planner.h"

#include <cstring>

#include "core/arithmetic.h"
#include "core/text.h"
#include "primitive/problem.h"

namespace tilewright::gpu {

namespace {

// The most elements that a kernel for the step counts in one index.
int64_t largest_index(const Step& step) {
  int64_t largest = step.output.layout.count();
  for (const Operand& operand : operands_of(step))
    largest = std::max(largest, operand.layout.end());
  if (step.is<Scatter>()) largest = std::max(largest, step.inputs[0].layout.count());
  if (const auto* reduce = std::get_if<Reduce>(&step.primitive))
    largest = std::max(largest, reduce->shape.select(reduce->axes).product());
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
  if (step.is<Copy>()) {
    plan_copy(*this, step);
  } else if (step.is<Map>()) {
    plan_map(*this, step);
  } else if (step.is<Reduce>()) {
    plan_reduce(*this, step);
  } else if (step.is<Normalise>()) {
    plan_normalise(*this, step);
  } else if (step.is<Gather>()) {
    plan_gather(*this, step);
  } else if (step.is<Scatter>()) {
    plan_scatter(*this, step);
  } else if (step.is<Scan>()) {
    plan_scan(*this, step);
  } else if (step.is<Sort>()) {
    plan_sort(*this, step);
  } else if (step.is<Suppress>()) {
    plan_suppress(*this, step);
  } else if (step.is<Attention>()) {
    plan_attention(*this, step);
  } else if (step.is<QuantisedMatmul>()) {
    plan_quantised(*this, step);
  } else if (step.is<Pool>() || (step.is<Conv>() && is_depthwise(step))) {
    plan_window(*this, step);
  } else {
    plan_product(*this, step);
  }
}

void Planner::add(Launch launch, std::span<const std::byte> arguments) {
  launch.arguments.push_back(static_cast<uint32_t>(launch.workgroups));
  for (const int source : launch.kernel->uniform_sources) {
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

Lowering Planner::lower(std::span<const ScheduledStep> steps, const Capabilities& device) {
  Lowering all;
  for (const ScheduledStep& step : steps) {
    Lowering one = lower(step, device);
    std::ranges::move(one.launches, std::back_inserter(all.launches));
    all.scratch_bytes = std::max(all.scratch_bytes, one.scratch_bytes);
  }
  return all;
}

StepReport Planner::report(const ScheduledStep& step, const Capabilities& device) {
  const Lowering lowering = lower(step, device);
  StepReport report{{}, lowering.scratch_bytes};
  for (const Launch& launch : lowering.launches) report.dispatches.push_back(launch.variant);
  return report;
}

std::array<uint32_t, 2> fold_grid(int64_t workgroups, int64_t side) {
  const int64_t height = ceil_div(workgroups, side);
  return {static_cast<uint32_t>(ceil_div(workgroups, height)), static_cast<uint32_t>(height)};
}

}  // namespace tilewright::gpu
