// Softmax, layer norm and RMS norm, in one pass over memory.
//
// A row group owns a row, and holds all of it in its threads' registers, so the statistics need no
// second read. Each all-reduce uses subgroup shuffles, where the device has them.
//
//   x = prologue(this thread's vectors of the row)
//   softmax:     x = exp(x - all_reduce(max x));  x /= all_reduce(Σ x)
//   layer norm:  x -= all_reduce(Σ x) / length;   and then as for RMS norm
//   RMS norm:    x /= sqrt(all_reduce(Σ x²) / length + epsilon)
//   store epilogue(x)
#include "core/arithmetic.h"
#include "gpu/kernels/common/row_group.h"

namespace tilewright::gpu {

namespace {

// Enough loads in flight to fill the memory system, with few registers.
constexpr int64_t kGoodValues = 16;
constexpr int kUnitWorkgroups = 4;  // Enough to keep a compute unit busy.

struct NormaliseKernel {
  static constexpr auto kName = "normalise";
  struct Arguments {
    OperandArguments operands;
    SpaceArguments kept, reduced;
    int64_t epsilon;
  };

  Signature signature;
  Normalise::Kind kind;
  RowGroup group;
  int kept_rank, reduced_rank, items;

  auto operator<=>(const NormaliseKernel&) const = default;

  struct Item {
    Val inside;
    Point point;
    Vals values;
  };

  void generate(Builder& kernel, const Arguments& args) const {
    const Operands operands(kernel, signature, args.operands);
    const DType type = signature.prologue.back().type;
    const Val row =
        (kernel.workgroup() * group.rows_in_workgroup() + group.row_in_workgroup(kernel)) *
        group.row_lanes();
    const Val rows = kernel.argument(args.kept.count);
    const Val length = kernel.argument(args.reduced.count);
    const Point kept(kernel, args.kept, kept_rank, min(row, rows - group.row_lanes()));
    const auto offsets_at = [&](const Point& point) {
      return [&](int operand, int lane) {
        return kept.offset(operand, group.across ? lane : 0) +
               point.offset(operand, group.across ? 0 : lane);
      };
    };

    std::vector<Item> held;
    for (int64_t i = 0; i < items; ++i) {
      const Val index = (group.rank(kernel) + i * group.size) * group.element_lanes();
      const Point point(kernel, args.reduced, reduced_rank, select(index < length, index, 0));
      held.push_back({index < length, point, operands.prologue(offsets_at(point), group.lanes)});
    }

    AllReduce all_reduce(kernel, group);
    // One result for each row that the thread has a part of.
    const auto reduce_rows = [&](const std::function<Val(const Item&, int lane)>& term,
                                 const std::function<Val(Val, Val)>& combine) {
      Vals results(group.row_lanes());
      for (const Item& item : held) {
        for (int lane = 0; lane < group.lanes; ++lane) {
          Val& result = results[lane % group.row_lanes()];
          result = result.is_known() ? term(item, lane) : combine(result, term(item, lane));
        }
      }
      return all_reduce(results, combine);
    };
    const auto sum_rows = [&](bool squares) {
      return reduce_rows(
          [&](const Item& item, int lane) {
            return select(item.inside,
                          squares ? item.values[lane] * item.values[lane] : item.values[lane], 0);
          },
          std::plus<>());
    };
    const auto update = [&](const Vals& by_row, const std::function<Val(Val, Val)>& change) {
      for (Item& item : held) {
        for (int lane = 0; lane < group.lanes; ++lane)
          item.values[lane] = change(item.values[lane], by_row[lane % group.row_lanes()]);
      }
    };

    if (kind == Normalise::Kind::softmax) {
      // An item past the end repeats the first, which leaves the max as it is.
      update(reduce_rows([](const Item& item, int lane) { return item.values[lane]; }, larger),
             [](Val x, Val row_max) { return apply(Op::exp, x - row_max); });
      update(sum_rows(false), [](Val x, Val sum) { return x * (1 / sum); });
    } else {
      const Val count = convert(length, type);
      if (kind == Normalise::Kind::layer)
        update(sum_rows(false), [&](Val x, Val sum) { return x - sum / count; });
      update(sum_rows(true), [&](Val x, Val sum) {
        return x * (1 / apply(Op::sqrt, sum / count + kernel.argument(args.epsilon, type)));
      });
    }
    for (const Item& item : held)
      kernel.when(item.inside && row < rows,
                  [&] { operands.finish(offsets_at(item.point), item.values); });
  }
};

void offer(Planner& planner, const Step& step, const RowProblem& problem, int lanes,
           int64_t values) {
  int64_t length = problem.reduced.count();
  const Dims& axes = std::get<Normalise>(step.primitive).axes;
  if (std::ranges::any_of(axes,
                          [&](int64_t axis) { return (step.output.open_axes >> axis & 1) != 0; }))
    length = power_above(std::max<int64_t>(length, planner.threads()));
  while (problem.across && length * lanes > Normalise::kMaxLength) lanes /= 2;
  RowGroup group{.threads = planner.threads(),
                 .size = 1,
                 .across = problem.across,
                 .lanes = lanes,
                 .subgroups = planner.device().subgroups};
  const auto items = [&] { return ceil_div(length / group.element_lanes(), group.size); };
  while (group.size < planner.threads() && items() * lanes > values && items() > 1) group.size *= 2;
  if (!planner.offer(group.name())) return;
  // Two sizes to an octave bound the number of kernels.
  const auto rounded =
      static_cast<int>(round_up(items(), std::max<int64_t>(power_below(items()) / 2, 1)));
  const auto& normalise = std::get<Normalise>(step.primitive);
  const Signature signature(step, [&](int operand) { return group.access(problem, operand); });
  planner.launch(
      NormaliseKernel{.signature = signature,
                      .kind = normalise.kind,
                      .group = group,
                      .kept_rank = problem.kept.rank(),
                      .reduced_rank = problem.reduced.rank(),
                      .items = rounded},
      {.operands = OperandArguments(step),
       .kept = SpaceArguments(problem.kept),
       .reduced = SpaceArguments(problem.reduced),
       .epsilon = static_cast<int64_t>(normalise.epsilon)},
      {.workgroups = group.workgroups(problem.kept.count()), .slots = slots_of(problem.operands)});
}

}  // namespace

void plan_normalise(Planner& planner, const Step& step) {
  const RowProblem problem(step);
  const int lanes = best_lanes(step, problem);
  // A small tensor is spread thin to fill the device. Across rows, smaller groups keep loads whole.
  const int64_t spread = step.output.layout.count() / (int64_t{planner.device().compute_units} *
                                                       kUnitWorkgroups * planner.threads());
  const int64_t most =
      problem.across ? power_above(planner.device().thread_registers) / 4 : kGoodValues;
  const int64_t values = std::clamp<int64_t>(power_below(spread), kVec4, most);
  offer(planner, step, problem, lanes, values);
  for (const int64_t other : {4, 8, 16, 32}) offer(planner, step, problem, lanes, other);
  offer(planner, step, problem, 1, values);
}

}  // namespace tilewright::gpu
