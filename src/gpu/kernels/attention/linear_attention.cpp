// Linear attention, with the loop over time inside. The columns of a head's state S do not affect
// each other, so a row group owns a vec4 of them. Its threads share the rows, and keep S in
// registers from the first step to the last.
//
//   S = this thread's rows of the state
//   for each step:
//     S *= gains
//     u = value, or by the delta rule  rate * (value - all_reduce(keyᵀ S))
//     S += key ⊗ u
//     output = all_reduce(queryᵀ S)
//     store S, if it is one of the states that are kept
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/common/row_group.h"

namespace tilewright::gpu {

namespace {

struct LinearAttentionKernel {
  using enum LinearAttentionProblem::Input;
  static constexpr auto kName = "linear_attention";
  struct Arguments {
    OperandArguments operands;
    SpaceArguments batch, rows, columns;
    int64_t steps, head, states;
  };

  Signature signature;
  RowGroup group;
  int batch_rank;
  // A thread's rows of S come in `runs` of `run_rows` neighbours, and each has `lanes` columns.
  int runs, run_rows, lanes;
  bool has_rates;

  auto operator<=>(const LinearAttentionKernel&) const = default;

  void generate(Builder& kernel, const Arguments& args) const {
    kernel.set_threads(group.threads);
    const Operands operands(kernel, signature, args.operands);
    const Val head = kernel.argument(args.head);
    const Val steps = kernel.argument(args.steps);
    const Val strips = kernel.argument(args.columns.count) / lanes;
    const Val all_strips = kernel.argument(args.batch.count) * strips;
    const Val own = kernel.workgroup() * group.rows_in_workgroup() + group.row_in_workgroup(kernel);
    // A group past the last repeats it, since every thread must reach the barriers.
    const Val strip = min(own, all_strips - 1);
    const Point batch(kernel, args.batch, batch_rank, strip / strips);
    const Val column = strip % strips * lanes;
    const auto at = [&](Val row, Val first) {
      return [&, row, first](int operand, int lane) {
        return batch.offset(operand) + row * kernel.argument(args.rows.strides[operand][0]) +
               (first + lane) * kernel.argument(args.columns.strides[operand][0]);
      };
    };

    // Rows past the head hold zeros.
    Vals firsts;
    Vals insides;
    for (int run = 0; run < runs; ++run) {
      const Val first = convert((group.rank(kernel) + run * group.size) * run_rows, head.type);
      insides.push_back(first < head);
      firsts.push_back(select(insides.back(), first, 0));
    }
    const auto by_row = [&](int input, Val step) {
      Vals values;
      for (int run = 0; run < runs; ++run) {
        for (const Val& x : operands.read(input, at(step, firsts[run]), run_rows))
          values.push_back(select(insides[run], x, 0));
      }
      return values;
    };
    std::vector<Variable> state;  // As [row][lane].
    for (int row = 0; row < runs * run_rows; ++row) {
      for (const Val& x :
           operands.read(kState, at(firsts[row / run_rows] + row % run_rows, column), lanes))
        state.emplace_back(select(insides[row / run_rows], x, 0));
    }

    AllReduce all_reduce(kernel, group);
    const auto times = [&](const Vals& vector, const Vals& matrix) {
      Vals sums(lanes, kernel.literal(0.0, DType::f32));
      for (size_t i = 0; i < matrix.size(); ++i)
        sums[i % lanes] = multiply_add(vector[i / lanes], matrix[i], sums[i % lanes]);
      return all_reduce(sums, std::plus<>());
    };
    const Val first_kept = steps - kernel.argument(args.states);
    kernel.loop(0, steps, 1, [&](Val step) {
      const Vals gains = by_row(kGains, step);
      const Vals key = by_row(kKeys, step);
      const Vals query = by_row(kQueries, step);
      Vals u = operands.read(kValues, at(step, column), lanes);
      Vals s = values_of(state);
      for (size_t i = 0; i < s.size(); ++i) s[i] = s[i] * gains[i / lanes];
      if (has_rates) {
        const Val rate = operands.read(kRates, at(step, 0)(kRates, 0), 1)[0];
        const Vals recalled = times(key, s);
        for (int lane = 0; lane < lanes; ++lane) u[lane] = rate * (u[lane] - recalled[lane]);
      }
      for (size_t i = 0; i < s.size(); ++i)
        state[i].set(s[i] = multiply_add(key[i / lanes], u[i % lanes], s[i]));
      const Vals output = times(query, s);
      kernel.when(own < all_strips && equal(group.rank(kernel), 0),
                  [&] { operands.finish(at(step, column), output); });
      for (int run = 0; run < runs; ++run) {
        kernel.when(own < all_strips && insides[run] && first_kept <= step, [&] {
          const Val first = steps + (step - first_kept) * head + firsts[run];
          for (int i = 0; i < run_rows; ++i)
            operands.finish(at(first + i, column), part_of(s, (run * run_rows + i) * lanes, lanes));
        });
      }
      kernel.barrier();  // The next all-reduce may write what this one has read.
    });
  }
};

}  // namespace

void plan_linear_attention(Planner& planner, const Step& step) {
  using Input = LinearAttentionProblem::Input;
  // More rows in a thread shorten the all-reduce, but leave fewer threads to fill the device.
  constexpr std::array kThreadRows = {8, 16, 4};
  constexpr int kLeastThreads = 64;
  const LinearAttentionProblem problem(step);
  const int lanes = alignment_of(problem.columns.count(), kVec4);
  const int run_rows = alignment_of(problem.head, kVec4);
  Step plain = step;
  plain.epilogue = Formula::of_result(DType::f32);
  const Signature signature(plain, [&](int operand) {
    const bool is_by_row =
        operand == Input::kQueries || operand == Input::kKeys || operand == Input::kGains;
    return access_for(problem.operands[operand], operand, is_by_row ? run_rows : lanes,
                      problem.columns, {&problem.batch, &problem.rows});
  });
  for (const int rows : kThreadRows) {
    const auto size = static_cast<int>(
        std::min<int64_t>(power_above(ceil_div(problem.head, rows)), planner.threads()));
    if (!planner.offer(text("registers team={}", size))) continue;
    const RowGroup group{.threads = std::max(size, kLeastThreads),
                         .size = size,
                         .subgroups = planner.device().subgroups};
    planner.launch(
        LinearAttentionKernel{
            .signature = signature,
            .group = group,
            .batch_rank = problem.batch.rank(),
            .runs = static_cast<int>(ceil_div(problem.head, int64_t{size} * run_rows)),
            .run_rows = run_rows,
            .lanes = lanes,
            .has_rates = problem.has_rates},
        {.operands = OperandArguments(step),
         .batch = SpaceArguments(problem.batch),
         .rows = SpaceArguments(problem.rows),
         .columns = SpaceArguments(problem.columns),
         .steps = problem.steps,
         .head = problem.head,
         .states = problem.states},
        {.workgroups = group.workgroups(problem.batch.count() * problem.columns.count() / lanes),
         .slots = slots_of(problem.operands)});
  }
}

}  // namespace tilewright::gpu
