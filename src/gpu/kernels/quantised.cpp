// Products with packed weights. A thread takes four columns for a few rows, and a team shares the
// depth, a word at a time. The weights are unpacked in registers.
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/team.h"

namespace tilewright::gpu {

namespace {

using enum QuantisedProblem::Input;
constexpr int64_t kPanel = QuantisedMatmul::kPanel;
// Enough threads on a compute unit to cover the latency of memory.
constexpr int64_t kBusyThreads = 1024;

struct QuantisedKernel {
  static constexpr auto kName = "quantised";
  struct Arguments {
    OperandArguments operands;
    SpaceArguments rows, columns;
    int64_t words, blocks, block_shift, column_workgroups, epsilon;
  };

  Signature signature;
  Team team;
  int bits, rows, unroll, output_lanes;
  bool has_zeros, normalises;

  auto operator<=>(const QuantisedKernel&) const = default;

  void generate(Builder& k, const Arguments& arguments) const {
    const Operands operands(k, signature, arguments.operands);
    const int in_word = 32 / bits;
    const Val across = k.argument(arguments.column_workgroups);
    const Val first_row = k.workgroup() / across * rows;
    const Val column =
        (k.workgroup() % across * team.rows_in_workgroup() + team.row_in_workgroup(k)) * 4;
    const Val row_count = k.argument(arguments.rows.count);
    const Val column_count = k.argument(arguments.columns.count);
    const Val panel = select(column < column_count, column / kPanel, 0);
    const Val words = k.argument(arguments.words);
    const auto place = [&](Val depth, Val depths) {
      return (panel * depths + depth) * kPanel + column % kPanel;
    };

    std::vector<Variable> totals;
    for (int i = 0; i < 4 * rows; ++i) totals.emplace_back(k.literal(0.0, DType::f32));
    std::vector<Variable> squares;
    for (int row = 0; row < rows; ++row) squares.emplace_back(k.literal(0.0, DType::f32));
    k.loop(convert(team.member(k), words.type), words, team.size * unroll, [&](Val first) {
      for (int i = 0; i < unroll; ++i) {
        // A clamped index in place of a branch lets the loads go out together.
        const Val inside = i == 0 ? 1 : first + i * team.size < words;
        const Val word = select(inside, first + i * team.size, first);
        const Val block =
            place(word >> k.argument(arguments.block_shift), k.argument(arguments.blocks));
        const Vals packed = operands.read(kWeights, place(word, words), 4);
        const Vals scales = operands.read(kScales, block, 4);
        const Vals zeros = has_zeros ? operands.read(kZeros, block, 4) : Vals(4, 1 << (bits - 1));
        Vals weights;
        for (int j = 0; j < 4 * in_word; ++j)
          weights.push_back(
              convert((packed[j % 4] >> (j / 4 * bits)) & ((1 << bits) - 1), DType::f32) -
              zeros[j % 4]);
        for (int row = 0; row < rows; ++row) {
          const Point down(k, arguments.rows, 1, min(first_row + row, row_count - 1));
          Vals left;
          for (int j = 0; j < in_word; j += 4) {
            const Val depth = word * in_word + j;
            const Point along(k, arguments.columns, 1, depth);
            const auto offsets = [&](int operand, int lane) {
              return down.offset(operand) + along.offset(operand, lane);
            };
            std::ranges::copy(operands.prologue(offsets, 4), std::back_inserter(left));
            for (const Val& x :
                 normalises ? operands.read(signature.prologue_start, offsets, 4) : Vals())
              squares[row].set(multiply_add(select(inside, x, 0), x, squares[row].get()));
          }
          for (int lane = 0; lane < 4; ++lane) {
            Val sum = left[0] * weights[lane];
            for (int j = 1; j < in_word; ++j)
              sum = multiply_add(left[j], weights[4 * j + lane], sum);
            const Variable& total = totals[4 * row + lane];
            total.set(multiply_add(select(inside, sum, 0), scales[lane], total.get()));
          }
        }
      }
    });

    TeamFold fold(k, team);
    for (int row = 0; row < rows; ++row) {
      Vals sums;
      for (int lane = 0; lane < 4; ++lane) sums.push_back(totals[4 * row + lane].get());
      sums = fold(sums, std::plus<>());
      if (normalises) {
        const Val mean =
            fold({squares[row].get()}, std::plus<>())[0] / convert(words * in_word, DType::f32);
        for (Val& sum : sums)
          sum = sum * (1 / apply(Op::sqrt, mean + k.argument(arguments.epsilon, DType::f32)));
      }
      for (int lane = 0; lane < 4; lane += output_lanes) {
        k.when(equal(team.member(k), row % team.size) && first_row + row < row_count &&
                   column + lane < column_count,
               [&] {
                 const Point down(k, arguments.rows, 1, first_row + row);
                 const Point along(k, arguments.columns, 1, column + lane);
                 operands.finish(
                     [&](int operand, int next) {
                       return down.offset(operand) + along.offset(operand, next);
                     },
                     Vals(sums.begin() + lane, sums.begin() + lane + output_lanes));
               });
      }
    }
  }
};

void offer(Planner& planner, const Step& step, const QuantisedProblem& problem, int rows,
           int team_size) {
  const Team team{kThreads, team_size, true, 4, planner.device().subgroups};
  if (!planner.offer(text("packed rows={} team={}", rows, team_size))) return;
  const int64_t words = problem.depth * problem.bits / 32;
  const int output_lanes = alignment_of(problem.columns.count(), 4);
  const Signature signature(step, [&](int operand) {
    const bool is_left = operand < std::ssize(step.inputs) + std::ssize(step.prologue.operands);
    return access_for(problem.operands[operand], operand, is_left ? 4 : output_lanes,
                      problem.columns, {&problem.rows});
  });
  const int unroll =
      rows > 1 ? 1 : static_cast<int>(std::min<int64_t>(ceil_div(words, team_size), 3));
  const int64_t across = team.workgroups(round_up(problem.columns.count(), 4));
  planner.launch(
      QuantisedKernel{signature, team, problem.bits, rows, unroll, output_lanes, problem.has_zeros,
                      problem.epsilon.has_value()},
      {OperandArguments(step), SpaceArguments(problem.rows), SpaceArguments(problem.columns), words,
       problem.depth / problem.block, log2_of(problem.block * problem.bits / 32), across,
       static_cast<int64_t>(problem.epsilon.value_or(0))},
      slots_of(problem.operands), across * ceil_div(problem.rows.count(), rows));
}

}  // namespace

void plan_quantised(Planner& planner, const Step& step) {
  const QuantisedProblem problem(step);
  const int rows = problem.rows.count() == 1 ? 1 : (problem.rows.count() < 64 ? 4 : 8);
  const int64_t teams = ceil_div(problem.rows.count(), rows) * ceil_div(problem.columns.count(), 4);
  const int64_t most = std::min<int64_t>(power_below(problem.depth * problem.bits / 32), 64);
  const auto size = static_cast<int>(
      std::min(power_above(planner.device().compute_units * kBusyThreads / teams), most));
  for (const int team_size : {size, std::max(size / 2, 1), std::max(size / 4, 1), 2 * size})
    offer(planner, step, problem, rows, team_size);
}

}  // namespace tilewright::gpu
