#include "gpu/kernels/planner.h"

#include <cmath>
#include <cstring>
#include <mutex>

#include "core/arithmetic.h"
#include "core/overloaded.h"
#include "core/text.h"
#include "primitive/problem.h"
#include "primitive/work.h"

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

constexpr std::string_view kBorrowed = "like ";
constexpr int kShortestLoop = 128, kLongestLoop = 2048;

double cycle_seconds(const Capabilities& device) { return 1e-6 / device.megahertz; }

double moving_seconds(double bytes, const Capabilities& device) {
  return bytes * 1e-9 / (device.gigabytes_per_second * device.costs.bandwidth_share);
}

// Gives each launch its estimate. A long one becomes several, over ranges of its workgroups, so
// that no watchdog resets the device and other work gets a turn.
std::vector<Launch> paced(std::vector<Launch> launches, const Step& step,
                          const Capabilities& device) {
  std::vector<Launch> parts;
  for (Launch& launch : launches) {
    const int64_t all = launch.workgroups;
    // A recurrent layer's launches share its steps. Other later launches only merge or exchange.
    double seconds = parts.empty() || step.is<Recurrent>() ? estimate_seconds(step, all, device)
                                                           : moving_seconds(bytes_of(step), device);
    if (step.is<Recurrent>()) seconds /= static_cast<double>(launches.size());
    const double each = seconds / static_cast<double>(all);
    const int64_t at_once =
        seconds <= device.longest_dispatch
            ? all
            : std::max<int64_t>(std::llround(device.longest_dispatch / each) / device.compute_units,
                                1) *
                  device.compute_units;
    for (int64_t first = 0; first < all; first += at_once) {
      // NOLINTNEXTLINE(bugprone-use-after-move): only the last part takes it
      Launch& part = parts.emplace_back(first + at_once < all ? launch : std::move(launch));
      part.workgroups = std::min(at_once, all - first);
      part.arguments[0] = static_cast<uint32_t>(first + part.workgroups);
      part.arguments[1] = static_cast<uint32_t>(first);
      part.seconds = each * static_cast<double>(part.workgroups) +
                     device.costs.dispatch * cycle_seconds(device);
    }
  }
  return parts;
}

}  // namespace

double estimate_seconds(const Step& step, int64_t workgroups, const Capabilities& device) {
  const auto units = static_cast<double>(std::min<int64_t>(workgroups, device.compute_units));
  const double rate = 2 * units * device.unit_multiplies * device.costs.arithmetic_share;
  return std::max(operations_of(step) / rate * cycle_seconds(device),
                  moving_seconds(bytes_of(step), device));
}

int loop_length_for(const Kernel& kernel, double seconds, const Capabilities& device) {
  const double length = seconds / cycle_seconds(device) / device.costs.loop_length;
  const int64_t repaid =
      power_below(std::llround(std::clamp<double>(length, kShortestLoop, kLongestLoop)));
  return std::min(static_cast<int>(repaid), kernel.longest_loop);
}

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

struct Planner::Key {
  const Generator* generator;
  const void* variant;
  int threads;
  DType index_type;
  int loop_length;
  const Kernel* brief = nullptr;

  bool operator<(const Key& other) const {
    const auto kind = [](const Key& key) {
      return std::tie(key.generator, key.threads, key.index_type, key.loop_length, key.brief);
    };
    return kind(*this) != kind(other) ? kind(*this) < kind(other)
                                      : generator->is_less(variant, other.variant);
  }
};

const Kernel& Planner::kernel_for(const Key& key) {
  static std::mutex mutex;
  static auto& kernels = *new std::map<Key, Kernel>;
  std::unique_lock lock(mutex);
  if (const auto found = kernels.find(key); found != kernels.end()) return found->second;
  if (key.brief) lock.unlock();  // A run that plans must not wait for the background.
  const std::vector<std::byte> blank(key.generator->argument_bytes);
  Builder builder(key.generator->name, key.index_type, blank);
  builder.set_threads(key.threads);
  builder.set_hot(key.loop_length, key.brief ? key.brief->uniform_sources : std::vector<int>());
  key.generator->generate(key.variant, builder, blank.data());
  const bool has_hot_form = builder.has_two_forms() && key.loop_length == 0;
  Kernel made = std::move(builder).finish();
  Key kept = key;
  if (key.brief) {
    expect(made.uniform_sources == key.brief->uniform_sources, "the same arguments in both forms");
    lock.lock();
  } else {
    kept.variant = key.generator->copy(key.variant);
  }
  Kernel& kernel = kernels.emplace(kept, std::move(made)).first->second;
  if (!has_hot_form) return kernel;
  kept.brief = &kernel;
  kernel.hot_form = [kept](int loop_length) -> const Kernel& {
    Key hot = kept;
    hot.loop_length = loop_length;
    return kernel_for(hot);
  };
  return kernel;
}

const Kernel& Planner::kernel_for(const Generator& generator, const void* variant) const {
  return kernel_for(
      {&generator, variant, threads(), index_type_, device_.keeps_kernels ? kLongestLoop : 0});
}

void Planner::add(const Kernel& kernel, std::span<const std::byte> arguments, Grid grid) {
  if (kernel.threads > device_.max_threads || kernel.shared_bytes() > device_.shared_bytes)
    fail(ErrorCode::internal,
         "a {} kernel of {} threads and {} shared bytes does not fit the device", kernel.name,
         kernel.threads, kernel.shared_bytes());
  Launch launch{.kernel = &kernel,
                .variant = launch_name_.empty() ? accepted() : launch_name_,
                .workgroups = grid.workgroups,
                .arguments = std::vector<uint32_t>(kRangeWords),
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

std::vector<std::string> Planner::borrowed_variants(const Step& step, const Capabilities& device) {
  std::vector<std::string> names;
  std::vector<std::pair<const Kernel*, int64_t>> seen;
  const auto is_new = [&](const std::string& name) {
    const Lowering lowering = lower({step, name}, device);
    const std::pair first(lowering.launches[0].kernel, lowering.launches[0].workgroups);
    seen.push_back(first);
    return std::ranges::count(seen, first) == 1;
  };
  is_new("");
  for (const KnownGpu& known : known_gpus()) {
    if (const std::string name = text("{}{}", kBorrowed, known.name); is_new(name))
      names.push_back(name);
  }
  return names;
}

Lowering Planner::lower(const ScheduledStep& step, const Capabilities& device) {
  Capabilities planned = device;
  const bool is_borrowed = step.variant.starts_with(kBorrowed);
  for (const KnownGpu& known : known_gpus()) {
    if (!is_borrowed || !step.variant.ends_with(known.name)) continue;
    planned.describe_as(known.hardware);
    planned.megahertz = device.megahertz;
  }
  Planner planner(planned, is_borrowed ? "" : step.variant);
  planner.plan(step.step);
  Lowering& lowering = planner.lowering_;
  if (lowering.launches.empty())
    fail("{} has no variant \"{}\" on this device", step.step.name(), step.variant);
  lowering.launches = paced(std::move(lowering.launches), step.step, device);
  for (Launch& launch : lowering.launches) {
    if (step.form == Form::hot && launch.kernel->hot_form)
      launch.kernel =
          &launch.kernel->hot_form(loop_length_for(*launch.kernel, launch.seconds, device));
  }
  return std::move(lowering);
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
  for (const Launch& launch : lowering.launches) {
    report.dispatches.push_back(launch.variant);
    report.seconds += launch.seconds;
  }
  return report;
}

std::array<uint32_t, 2> wrap_grid(int64_t workgroups, int64_t side) {
  const int64_t height = ceil_div(workgroups, side);
  return {static_cast<uint32_t>(ceil_div(workgroups, height)), static_cast<uint32_t>(height)};
}

}  // namespace tilewright::gpu
