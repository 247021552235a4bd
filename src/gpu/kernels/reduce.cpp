// Reductions. A team walks each row, and long rows are split between workgroups.
#include "gpu/kernels/reduce.h"

#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/team.h"

namespace tilewright::gpu {

namespace {

// Loads that each thread keeps in flight.
constexpr int kMaxUnroll = 8;
// The second launch costs about as much as this many loads by each thread.
constexpr int64_t kSplitWorthLoads = int64_t{4} * kMaxUnroll;
// Two waves of full compute units hide the uneven end of a launch.
constexpr int64_t kThreadsPerUnit = 4096;
// A reduction this small stays in cache, where its time is the latency of each thread's loads.
constexpr int64_t kCachedElements = 4 * kMiB;

struct Schedule {
  Team team;
  int64_t splits = 1;
};

struct ReduceKernel {
  static constexpr auto kName = "reduce";
  struct Arguments {
    OperandArguments operands;
    SpaceArguments kept, folded;
    int64_t row_workgroups, split_length, split_stride;
  };

  Signature signature;
  Op fold;
  Team team;
  int kept_rank, folded_rank, unroll;

  auto operator<=>(const ReduceKernel&) const = default;

  void generate(Builder& k, const Arguments& arguments) const {
    k.set_threads(team.threads);
    const Operands operands(k, signature, arguments.operands);
    const DType type = signature.prologue.back().type;
    const Val identity = k.literal(identity_of(fold, type), type);
    const auto combine = [&](Val a, Val b) { return apply(fold, a, b); };

    const Val split = k.workgroup() / k.argument(arguments.row_workgroups);
    const Val row =
        ((k.workgroup() - split * k.argument(arguments.row_workgroups)) * team.rows_in_workgroup() +
         team.row_in_workgroup(k)) *
        team.row_lanes();
    const Val rows = k.argument(arguments.kept.count);
    // Threads past the last row repeat it, since they must reach the barriers.
    const Point kept(k, arguments.kept, kept_rank, min(row, rows - team.row_lanes()));
    const Val begin = split * k.argument(arguments.split_length);
    const Val end =
        min(begin + k.argument(arguments.split_length), k.argument(arguments.folded.count));

    std::vector<Variable> totals;
    totals.reserve(team.lanes);
    for (int lane = 0; lane < team.lanes; ++lane) totals.emplace_back(identity);
    const int64_t round = int64_t{team.size} * team.element_lanes();
    k.loop(begin + team.member(k) * team.element_lanes(), end, round * unroll, [&](Val first) {
      Vals sums;
      for (int i = 0; i < unroll; ++i) {
        // A clamped index in place of a branch lets the loads go out together.
        const Val inside = i == 0 ? 1 : first + i * round < end;
        const Point folded(k, arguments.folded, folded_rank,
                           select(inside, first + i * round, first));
        const Vals values = operands.prologue(
            [&](int operand, int lane) {
              return kept.offset(operand, team.across ? lane : 0) +
                     folded.offset(operand, team.across ? 0 : lane);
            },
            team.lanes);
        if (i == 0) sums = values;
        for (int lane = 0; i > 0 && lane < team.lanes; ++lane)
          sums[lane] = combine(sums[lane], select(inside, values[lane], identity));
      }
      for (int lane = 0; lane < team.lanes; ++lane)
        totals[lane].set(combine(totals[lane].get(), sums[lane]));
    });

    Vals results;
    for (const Variable& total : totals) {
      if (team.across || results.empty()) {
        results.push_back(total.get());
      } else {
        results[0] = combine(results[0], total.get());
      }
    }
    results = TeamFold(k, team)(results, combine);
    k.when(equal(team.member(k), 0) && row < rows, [&] {
      operands.finish(
          [&](int operand, int lane) {
            return kept.offset(operand, lane) + split * k.argument(arguments.split_stride);
          },
          results);
    });
  }
};

int64_t loads_per_thread(const RowProblem& problem, const Schedule& schedule) {
  return ceil_div(problem.folded.count() / schedule.team.element_lanes(),
                  schedule.team.size * schedule.splits);
}

Schedule choose(const Step& step, const RowProblem& problem, int lanes,
                const Capabilities& device) {
  Schedule schedule{{kThreads, 1, problem.across, lanes, device.subgroups}};
  Team& team = schedule.team;
  const int64_t rows = problem.kept.count();
  const auto loads = [&] { return loads_per_thread(problem, schedule); };
  const auto threads = [&] { return team.workgroups(rows) * team.threads; };
  const int64_t wanted = device.compute_units * kThreadsPerUnit;
  const bool is_cached = rows * problem.folded.count() <= kCachedElements;

  // Across rows, a subgroup's worth of neighbours keeps each load whole; a sector's will do in
  // cache.
  const int64_t sector =
      std::max(32 / (lanes * size_of(problem.operands[problem.leader].dtype)), 1);
  const int64_t side_by_side =
      problem.across ? std::min(power_above(rows / lanes), is_cached ? sector : 32) : 1;
  const auto wants_more = [&] {
    return loads() > (threads() < wanted / 8 ? 2 : kMaxUnroll) &&
           (!problem.across || threads() < wanted);
  };
  while (team.rows_in_workgroup() > side_by_side && wants_more()) team.size *= 2;
  const int64_t exchange_bytes = int64_t{team.row_lanes()} * size_of(step.prologue.type());
  while (is_cached && loads() > kMaxUnroll && threads() < wanted / 8 &&
         2 * team.threads <=
             std::min<int64_t>(device.max_threads, device.shared_bytes / exchange_bytes)) {
    team.threads *= 2;
    team.size *= 2;
  }
  if (loads() > kSplitWorthLoads && threads() < wanted / 2)
    schedule.splits = std::min(ceil_div(wanted, threads()), loads() / kMaxUnroll);
  return schedule;
}

void launch(Planner& planner, const Step& step, const RowProblem& problem, const Schedule& schedule,
            int64_t split_stride) {
  const Team& team = schedule.team;
  const int64_t loads = loads_per_thread(problem, schedule);
  const int unroll =
      loads == 1 ? 1 : static_cast<int>(std::clamp<int64_t>(power_above(loads), 4, kMaxUnroll));
  const int prologue_operands = static_cast<int>(step.prologue.operands.size());
  const Signature signature(step, [&](int operand) {
    return team.across || operand < prologue_operands ? team.access(problem, operand)
                                                      : Access::vector;
  });
  const int64_t row_workgroups = team.workgroups(problem.kept.count());
  planner.launch(
      ReduceKernel{signature, std::get<Reduce>(step.primitive).fold, team, problem.kept.rank(),
                   problem.folded.rank(), unroll},
      {OperandArguments(step), SpaceArguments(problem.kept), SpaceArguments(problem.folded),
       row_workgroups, loads * team.size * team.element_lanes(), split_stride},
      slots_of(problem.operands), row_workgroups * schedule.splits);
}

void offer(Planner& planner, const Step& step, RowProblem problem, Schedule schedule,
           std::string_view prefix) {
  // No split is left empty.
  schedule.splits =
      ceil_div(loads_per_thread(problem, {schedule.team, 1}), loads_per_thread(problem, schedule));
  if (!planner.offer(text("{}{} splits={}", prefix, schedule.team.name(), schedule.splits))) return;
  if (schedule.splits == 1) {
    launch(planner, step, problem, schedule, 0);
    return;
  }
  const Splitting splitting(step, std::get<Reduce>(step.primitive).fold, schedule.splits,
                            {&problem.kept}, {&problem.folded});
  problem.operands = operands_of(splitting.first());
  launch(planner, splitting.first(), problem, schedule, splitting.stride());
  splitting.launch_second(planner);
}

}  // namespace

void offer_reduction(Planner& planner, const Step& step, const RowProblem& problem,
                     std::string_view prefix) {
  // Checks and masks are single short rows whose length keeps changing. One kernel takes them all
  // in about the same time.
  if (problem.kept.count() == 1 && problem.folded.count() <= int64_t{kThreads} * kMaxUnroll)
    offer(planner, step, problem, {{kThreads, kThreads, false, 1, planner.device().subgroups}},
          prefix);
  const Schedule best = choose(step, problem, best_lanes(step, problem), planner.device());
  offer(planner, step, problem, best, prefix);
  offer(planner, step, problem, {best.team, 1}, prefix);
  offer(planner, step, problem, {best.team, 2 * best.splits}, prefix);
  for (const int size : {best.team.size / 4, best.team.size * 4}) {
    Schedule other = best;
    other.team.size = std::clamp(size, 1, best.team.threads);
    offer(planner, step, problem, other, prefix);
  }
  offer(planner, step, problem, choose(step, problem, 1, planner.device()), prefix);
}

void plan_reduce(Planner& planner, const Step& step) {
  offer_reduction(planner, step, RowProblem(step), "");
}

Splitting::Splitting(const Step& step, Op fold, int64_t splits,
                     std::initializer_list<Space*> spaces, std::initializer_list<Space*> others)
    : first_(step),
      second_{.primitive = Reduce{}, .epilogue = step.epilogue, .output = step.output} {
  const DType type = step.is<Reduce>() ? step.prologue.type() : compute_type(step.inputs[0].dtype);
  const size_t kept_operands = step.inputs.size() + step.prologue.operands.size();
  Space all{{1}, std::vector<Dims>(step.input_count() + 1, {0})};
  for (const Space* space : spaces) {
    all.shape = all.shape + space->shape;
    for (int i = 0; i < all.operands(); ++i) all.strides[i] = all.strides[i] + space->strides[i];
  }
  stride_ = all.count();
  for (size_t i = kept_operands; Operand& operand : second_.epilogue.operands)
    operand.layout = {all.shape, all.strides[i++], operand.layout.offset};
  second_.output.layout = {all.shape, all.strides.back(), step.output.layout.offset};
  all.shape[0] = splits;
  const Operand scratch{kScratchSlot, type, Layout::row_major(all.shape)};
  second_.primitive = Reduce{fold, all.shape, {0}};
  second_.prologue = Formula::of_operand(scratch);

  first_.epilogue = Formula::of_result(type);
  first_.output = scratch;
  for (int axis = 1; Space* space : spaces) {
    space->strides.resize(kept_operands);
    Dims& strides = space->strides.emplace_back();
    for (const int64_t size : space->shape)
      strides.push_back(scratch.layout.strides[axis++] * (size > 1));
  }
  for (Space* space : others) {
    space->strides.resize(kept_operands);
    space->strides.push_back(Dims::filled(space->rank(), 0));
  }
}

void Splitting::launch_second(Planner& planner) const {
  const Operand& scratch = first_.output;
  planner.reserve_scratch(scratch.layout.count() * size_of(scratch.dtype));
  const RowProblem problem(second_);
  const Team team = choose(second_, problem, best_lanes(second_, problem), planner.device()).team;
  planner.rename("merge " + team.name());
  launch(planner, second_, problem, {team, 1}, 0);
}

}  // namespace tilewright::gpu
