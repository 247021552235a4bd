// Running sums and products. Each member of a team folds a stretch of its row, learns what the
// members before it came to, and goes over the stretch again.
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/team.h"

namespace tilewright::gpu {

namespace {

struct ScanKernel {
  static constexpr auto kName = "scan";
  struct Arguments {
    std::array<int64_t, 3> strides;
    int64_t offset, output_offset, rows, length, inner, stretch;
  };

  DType type;
  Op fold;
  Team team;

  auto operator<=>(const ScanKernel&) const = default;

  void generate(Builder& k, const Arguments& arguments) const {
    const Memory input = k.input();
    const Memory output = k.output();
    const Val row = k.workgroup() * team.rows_in_workgroup() + team.row_in_workgroup(k);
    const Val inner = k.argument(arguments.inner);
    const Val length = k.argument(arguments.length);
    const Val begin = team.member(k) * k.argument(arguments.stretch);
    const Val end = select(row < k.argument(arguments.rows),
                           min(begin + k.argument(arguments.stretch), length), 0);
    const Val source = k.argument(arguments.offset) +
                       row / inner * k.argument(arguments.strides[0]) +
                       row % inner * k.argument(arguments.strides[2]);
    const Val identity = k.literal(identity_of(fold, type), type);
    const Variable total(identity);
    const auto take = [&](Val i) {
      total.set(
          apply(fold, total.get(),
                read_elements(input, type, source + i * k.argument(arguments.strides[1]), 1)[0]));
    };

    if (team.size > 1) {
      const Memory totals = k.shared(int64_t{kThreads} * size_of(type));
      const int pitch = team.across ? team.rows_in_workgroup() : 1;
      k.loop(begin, end, 1, take);
      write_elements(totals, type, k.thread(), {total.get()});
      k.barrier();
      total.set(identity);
      k.loop(k.thread() - team.member(k) * pitch, k.thread(), pitch, [&](Val other) {
        total.set(apply(fold, total.get(), read_elements(totals, type, other, 1)[0]));
      });
    }
    k.loop(begin, end, 1, [&](Val i) {
      take(i);
      write_elements(
          output, type,
          k.argument(arguments.output_offset) + (row / inner * length + i) * inner + row % inner,
          {total.get()});
    });
  }
};

}  // namespace

void plan_scan(Planner& planner, const Step& step) {
  const Layout& input = step.inputs[0].layout;
  const int64_t rows = input.shape[0] * input.shape[2];
  const int64_t length = input.shape[1];
  Team team{kThreads, 1, input.shape[2] > 1, 1, false};
  // A member adds up the totals of those before it one by one, so its stretch should be no shorter
  // than the team.
  while (team.size < (team.across ? 16 : 64) && 16 * team.size * team.size <= length)
    team.size *= 4;
  if (!planner.offer(team.name())) return;
  planner.launch(ScanKernel{step.output.dtype, std::get<Scan>(step.primitive).fold, team},
                 {{input.strides[0], input.strides[1], input.strides[2]},
                  input.offset,
                  step.output.layout.offset,
                  rows,
                  length,
                  input.shape[2],
                  ceil_div(length, team.size)},
                 {step.inputs[0].slot, step.output.slot}, team.workgroups(rows));
}

}  // namespace tilewright::gpu
