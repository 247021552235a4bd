// Reductions: output[row] = epilogue(prologue[row, 0] + prologue[row, 1] + ...), or the same with a
// product, a minimum or a maximum. With a product of two inputs as its prologue, this is also GEMV.
//
// A row group owns a row. Its threads stride over the row with vector loads, several in flight at
// once, since the time goes on waiting for memory.
//
//   acc = identity
//   for this thread's vectors of the row, `unroll` at a time:  acc = combine(acc, prologue(vector))
//   acc = all_reduce(acc)                         by subgroup shuffles, where the device has them
//   one thread stores epilogue(acc)
//
// When the reduced axis is not the contiguous one, neighbouring threads and lanes take neighbouring
// rows instead. A few long rows are split between workgroups. See split.h.
#include "gpu/kernels/reduce/reduce.h"

#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/common/row_group.h"
#include "gpu/kernels/reduce/split.h"

namespace tilewright::gpu {

namespace {

// Loads that each thread keeps in flight.
constexpr int kMaxUnroll = 8;
// The second launch costs about as much as this many loads by each thread.
constexpr int64_t kSplitWorthLoads = int64_t{4} * kMaxUnroll;

struct Schedule {
  RowGroup group;
  int64_t splits = 1;
};

struct ReduceKernel {
  static constexpr auto kName = "reduce";
  struct Arguments {
    OperandArguments operands;
    SpaceArguments kept, reduced;
    int64_t row_workgroups, split_length, split_stride;
  };

  Signature signature;
  Op op;
  RowGroup group;
  int kept_rank, reduced_rank, unroll;

  auto operator<=>(const ReduceKernel&) const = default;

  void generate(Builder& kernel, const Arguments& args) const {
    kernel.set_threads(group.threads);
    const Operands operands(kernel, signature, args.operands);
    const DType type = signature.prologue.back().type;
    const Val identity = kernel.literal(identity_of(op, type), type);
    const auto combine = [&](Val a, Val b) { return apply(op, a, b); };

    const Val split = kernel.workgroup() / kernel.argument(args.row_workgroups);
    const Val row = ((kernel.workgroup() - split * kernel.argument(args.row_workgroups)) *
                         group.rows_in_workgroup() +
                     group.row_in_workgroup(kernel)) *
                    group.row_lanes();
    const Val rows = kernel.argument(args.kept.count);
    // Threads past the last row repeat it, since they must reach the barriers.
    const Point kept(kernel, args.kept, kept_rank, min(row, rows - group.row_lanes()));
    const Val begin = split * kernel.argument(args.split_length);
    const Val end =
        min(begin + kernel.argument(args.split_length), kernel.argument(args.reduced.count));

    std::vector<Variable> acc;
    acc.reserve(group.lanes);
    for (int lane = 0; lane < group.lanes; ++lane) acc.emplace_back(identity);
    const int64_t round = int64_t{group.size} * group.element_lanes();
    const auto accumulate = [&](Val first) {
      Vals sums;
      for (int i = 0; i < unroll; ++i) {
        // A clamped index in place of a branch lets the loads go out together.
        const Val inside = i == 0 ? 1 : first + i * round < end;
        const Point reduced(kernel, args.reduced, reduced_rank,
                            select(inside, first + i * round, first));
        const auto offsets = [&](int operand, int lane) {
          return kept.offset(operand, group.across ? lane : 0) +
                 reduced.offset(operand, group.across ? 0 : lane);
        };
        const Vals values = operands.prologue(offsets, group.lanes);
        if (i == 0) sums = values;
        for (int lane = 0; i > 0 && lane < group.lanes; ++lane)
          sums[lane] = combine(sums[lane], select(inside, values[lane], identity));
      }
      for (int lane = 0; lane < group.lanes; ++lane)
        acc[lane].set(combine(acc[lane].get(), sums[lane]));
    };
    kernel.loop(begin + group.rank(kernel) * group.element_lanes(), end, round * unroll,
                accumulate);

    Vals results;
    for (const Variable& lane : acc) {
      if (group.across || results.empty()) {
        results.push_back(lane.get());
      } else {
        results[0] = combine(results[0], lane.get());
      }
    }
    results = AllReduce(kernel, group)(results, combine);
    kernel.when(equal(group.rank(kernel), 0) && row < rows, [&] {
      operands.finish(
          [&](int operand, int lane) {
            return kept.offset(operand, lane) + split * kernel.argument(args.split_stride);
          },
          results);
    });
  }
};

int64_t loads_per_thread(const RowProblem& problem, const Schedule& schedule) {
  return ceil_div(problem.reduced.count() / schedule.group.element_lanes(),
                  schedule.group.size * schedule.splits);
}

// The problem that stands for this one's class.
RowProblem typical_of(RowProblem problem, const Step& step, const Capabilities& device) {
  uint32_t open = 0;
  for (const Operand& operand : step.prologue.operands) open |= operand.open_axes;
  uint32_t reduced = 0;
  for (const int64_t axis : std::get<Reduce>(step.primitive).axes) reduced |= 1U << axis;
  problem.kept = typical_space(problem.kept, (open & ~reduced) != 0, device);
  problem.reduced = typical_space(problem.reduced, (open & reduced) != 0, device);
  return problem;
}

Schedule choose(const Step& step, const RowProblem& actual, int lanes, const Capabilities& device) {
  const RowProblem problem = typical_of(actual, step, device);
  Schedule schedule{{.threads = device.threads(),
                     .size = 1,
                     .across = problem.across,
                     .lanes = lanes,
                     .subgroups = device.subgroups}};
  RowGroup& group = schedule.group;
  const int64_t rows = problem.kept.count();
  const auto loads = [&] { return loads_per_thread(problem, schedule); };
  const auto threads = [&] { return group.workgroups(rows) * group.threads; };
  // Two waves of full compute units hide the uneven end of a launch.
  const int64_t wanted = int64_t{2} * device.compute_units * device.unit_threads;
  const auto is_far_from_full = [&] { return threads() < wanted / 8; };
  const bool is_cached = rows * problem.reduced.count() <= device.costs.cached_elements;

  // Across rows, a warp's worth of neighbours keeps each load whole; a sector's will do in cache.
  const int64_t sector =
      std::max(kSectorBytes / (lanes * size_of(problem.operands[problem.leader].dtype)), 1);
  const int64_t side_by_side =
      problem.across ? std::min(power_above(rows / lanes), is_cached ? sector : kWarp) : 1;
  const auto wants_more = [&] {
    return loads() > (is_far_from_full() ? 2 : kMaxUnroll) &&
           (!problem.across || threads() < wanted);
  };
  while (group.rows_in_workgroup() > side_by_side && wants_more()) group.size *= 2;
  const int64_t exchange_bytes = int64_t{group.row_lanes()} * size_of(step.prologue.type());
  while (is_cached && loads() > kMaxUnroll && is_far_from_full() &&
         2 * group.threads <=
             std::min<int64_t>(device.max_threads, device.shared_bytes / exchange_bytes)) {
    group.threads *= 2;
    group.size *= 2;
  }
  if (loads() > kSplitWorthLoads && threads() < wanted / 2)
    schedule.splits = std::min(ceil_div(wanted, threads()), loads() / kMaxUnroll);
  return schedule;
}

void launch(Planner& planner, const Step& step, const RowProblem& problem, const Schedule& schedule,
            int64_t split_stride) {
  const RowGroup& group = schedule.group;
  const int64_t loads = loads_per_thread(problem, schedule);
  const int64_t typical_loads =
      loads_per_thread(typical_of(problem, step, planner.device()), schedule);
  const int unroll = typical_loads <= 1
                         ? 1
                         : static_cast<int>(std::clamp<int64_t>(power_above(typical_loads),
                                                                kMaxUnroll / 2, kMaxUnroll));
  const int prologue_operands = static_cast<int>(step.prologue.operands.size());
  const Signature signature(step, [&](int operand) {
    return group.across || operand < prologue_operands ? group.access(problem, operand)
                                                       : Access::vector;
  });
  const int64_t row_workgroups = group.workgroups(problem.kept.count());
  planner.launch(
      ReduceKernel{.signature = signature,
                   .op = std::get<Reduce>(step.primitive).combine,
                   .group = group,
                   .kept_rank = problem.kept.rank(),
                   .reduced_rank = problem.reduced.rank(),
                   .unroll = unroll},
      {.operands = OperandArguments(step),
       .kept = SpaceArguments(problem.kept),
       .reduced = SpaceArguments(problem.reduced),
       .row_workgroups = row_workgroups,
       .split_length = loads * group.size * group.element_lanes(),
       .split_stride = split_stride},
      {.workgroups = row_workgroups * schedule.splits, .slots = slots_of(problem.operands)});
}

void offer(Planner& planner, const Step& step, RowProblem problem, Schedule schedule,
           std::string_view prefix) {
  // No split is left empty.
  schedule.splits =
      ceil_div(loads_per_thread(problem, {schedule.group, 1}), loads_per_thread(problem, schedule));
  if (!planner.offer(text("{}{} splits={}", prefix, schedule.group.name(), schedule.splits)))
    return;
  if (schedule.splits == 1) {
    launch(planner, step, problem, schedule, 0);
    return;
  }
  const Split split(step, std::get<Reduce>(step.primitive).combine, schedule.splits,
                    {&problem.kept}, {&problem.reduced});
  problem.operands = operands_of(split.partial());
  launch(planner, split.partial(), problem, schedule, split.stride());
  split.launch_merge(planner, typical_of(problem, step, planner.device()).kept.count());
}

}  // namespace

void offer_reduction(Planner& planner, const Step& step, const RowProblem& problem,
                     std::string_view prefix) {
  // Checks and masks are single short rows whose length keeps changing. One kernel takes them all
  // in about the same time.
  if (problem.kept.count() == 1 &&
      problem.reduced.count() <= int64_t{planner.threads()} * kMaxUnroll)
    offer(planner, step, problem,
          {RowGroup::whole_workgroup(planner.threads(), planner.device().subgroups)}, prefix);
  const Schedule best = choose(step, problem, best_lanes(step, problem), planner.device());
  offer(planner, step, problem, best, prefix);
  offer(planner, step, problem, {best.group, 1}, prefix);
  offer(planner, step, problem, {best.group, 2 * best.splits}, prefix);
  for (const int size : {best.group.size / 4, best.group.size * 4}) {
    Schedule other = best;
    other.group.size = std::clamp(size, 1, best.group.threads);
    offer(planner, step, problem, other, prefix);
  }
  offer(planner, step, problem, choose(step, problem, 1, planner.device()), prefix);
}

void plan_reduce(Planner& planner, const Step& step) {
  offer_reduction(planner, step, RowProblem(step), "");
}

void launch_merging_reduction(Planner& planner, const Step& step, int64_t typical_rows) {
  const RowProblem problem(step);
  RowProblem typical = problem;
  std::ranges::fill(typical.kept.shape, 1);
  typical.kept.shape.back() = typical_rows;
  const RowGroup group = choose(step, typical, best_lanes(step, problem), planner.device()).group;
  planner.rename("merge " + group.name());
  launch(planner, step, problem, {group, 1}, 0);
}

}  // namespace tilewright::gpu
