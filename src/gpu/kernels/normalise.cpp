// Softmax and norms. A team holds its row in registers, so memory is read once.
#include "core/arithmetic.h"
#include "gpu/kernels/team.h"

namespace tilewright::gpu {

namespace {

// A thread holds at most what the longest row asks of a full workgroup.
constexpr int64_t kMaxValues = Normalise::kMaxLength / kThreads;
// Enough loads in flight to fill the memory system, with few registers.
constexpr int64_t kGoodValues = 16;

struct NormaliseKernel {
  static constexpr auto kName = "normalise";
  struct Arguments {
    OperandArguments operands;
    SpaceArguments kept, folded;
    int64_t epsilon;
  };

  Signature signature;
  Normalise::Kind kind;
  Team team;
  int kept_rank, folded_rank, items;

  auto operator<=>(const NormaliseKernel&) const = default;

  struct Item {
    Val inside;
    Point point;
    Vals values;
  };

  void generate(Builder& k, const Arguments& arguments) const {
    const Operands operands(k, signature, arguments.operands);
    const DType type = signature.prologue.back().type;
    const Val row =
        (k.workgroup() * team.rows_in_workgroup() + team.row_in_workgroup(k)) * team.row_lanes();
    const Val rows = k.argument(arguments.kept.count);
    const Val length = k.argument(arguments.folded.count);
    const Point kept(k, arguments.kept, kept_rank, min(row, rows - team.row_lanes()));
    const auto offsets_at = [&](const Point& point) {
      return [&](int operand, int lane) {
        return kept.offset(operand, team.across ? lane : 0) +
               point.offset(operand, team.across ? 0 : lane);
      };
    };

    std::vector<Item> held;
    for (int64_t i = 0; i < items; ++i) {
      const Val index = (team.member(k) + i * team.size) * team.element_lanes();
      const Point point(k, arguments.folded, folded_rank, select(index < length, index, 0));
      held.push_back({index < length, point, operands.prologue(offsets_at(point), team.lanes)});
    }

    TeamFold team_fold(k, team);
    // One result for each row that the thread has a part of.
    const auto fold_rows = [&](const std::function<Val(const Item&, int lane)>& term,
                               const std::function<Val(Val, Val)>& fold) {
      Vals results(team.row_lanes());
      for (const Item& item : held) {
        for (int lane = 0; lane < team.lanes; ++lane) {
          Val& result = results[lane % team.row_lanes()];
          result = result.is_known() ? term(item, lane) : fold(result, term(item, lane));
        }
      }
      return team_fold(results, fold);
    };
    const auto sum_rows = [&](bool squares) {
      return fold_rows(
          [&](const Item& item, int lane) {
            return select(item.inside,
                          squares ? item.values[lane] * item.values[lane] : item.values[lane], 0);
          },
          std::plus<>());
    };
    const auto update = [&](const Vals& by_row, const std::function<Val(Val, Val)>& change) {
      for (Item& item : held) {
        for (int lane = 0; lane < team.lanes; ++lane)
          item.values[lane] = change(item.values[lane], by_row[lane % team.row_lanes()]);
      }
    };

    if (kind == Normalise::Kind::softmax) {
      // An item past the end repeats the first, which leaves the peak as it is.
      update(fold_rows([](const Item& item, int lane) { return item.values[lane]; }, larger),
             [](Val x, Val peak) { return apply(Op::exp, x - peak); });
      update(sum_rows(false), [](Val x, Val total) { return x * (1 / total); });
    } else {
      const Val count = convert(length, type);
      if (kind == Normalise::Kind::layer)
        update(sum_rows(false), [&](Val x, Val total) { return x - total / count; });
      update(sum_rows(true), [&](Val x, Val total) {
        return x * (1 / apply(Op::sqrt, total / count + k.argument(arguments.epsilon, type)));
      });
    }
    for (const Item& item : held)
      k.when(item.inside && row < rows,
             [&] { operands.finish(offsets_at(item.point), item.values); });
  }
};

void offer(Planner& planner, const Step& step, const RowProblem& problem, int lanes,
           int64_t values) {
  const int64_t length = problem.folded.count();
  while (problem.across && length * lanes > Normalise::kMaxLength) lanes /= 2;
  Team team{kThreads, 1, problem.across, lanes, planner.device().subgroups};
  const auto items = [&] { return ceil_div(length / team.element_lanes(), team.size); };
  while (team.size < kThreads && items() * lanes > values && items() > 1) team.size *= 2;
  if (!planner.offer(team.name())) return;
  // Two sizes to an octave bound the number of kernels.
  const auto rounded =
      static_cast<int>(round_up(items(), std::max<int64_t>(power_below(items()) / 2, 1)));
  const auto& normalise = std::get<Normalise>(step.primitive);
  planner.launch(
      NormaliseKernel{Signature(step, [&](int operand) { return team.access(problem, operand); }),
                      normalise.kind, team, problem.kept.rank(), problem.folded.rank(), rounded},
      {OperandArguments(step), SpaceArguments(problem.kept), SpaceArguments(problem.folded),
       static_cast<int64_t>(normalise.epsilon)},
      slots_of(problem.operands), team.workgroups(problem.kept.count()));
}

}  // namespace

void plan_normalise(Planner& planner, const Step& step) {
  const RowProblem problem(step);
  const int lanes = best_lanes(step, problem);
  // A small tensor is spread thin to fill the device. Across rows, smaller teams keep loads whole.
  const int64_t spread =
      step.output.layout.count() / (int64_t{planner.device().compute_units} * 4 * kThreads);
  const int64_t values =
      std::clamp<int64_t>(power_below(spread), 4, problem.across ? kMaxValues : kGoodValues);
  offer(planner, step, problem, lanes, values);
  for (const int64_t other : {4, 8, 16, 32}) offer(planner, step, problem, lanes, other);
  offer(planner, step, problem, 1, values);
}

}  // namespace tilewright::gpu
