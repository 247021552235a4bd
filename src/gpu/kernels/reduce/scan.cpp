// Inclusive prefix sums and products, by reduce-then-scan. A row group owns a row, and each of its
// threads a contiguous chunk of it.
//
//   shared[thread] = the total of this thread's chunk; barrier
//   total = the totals of the chunks before it
//   for each element of the chunk:  total = combine(total, element);  store total
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/common/row_group.h"

namespace tilewright::gpu {

namespace {

struct ScanKernel {
  static constexpr auto kName = "scan";
  struct Arguments {
    std::array<int64_t, 3> strides;
    int64_t offset, output_offset, rows, length, inner, chunk;
  };

  DType type;
  Op combine;
  RowGroup group;

  auto operator<=>(const ScanKernel&) const = default;

  void generate(Builder& kernel, const Arguments& args) const {
    const Memory input = kernel.input();
    const Memory output = kernel.output();
    const Val row = kernel.workgroup() * group.rows_in_workgroup() + group.row_in_workgroup(kernel);
    const Val inner = kernel.argument(args.inner);
    const Val length = kernel.argument(args.length);
    const Val begin = group.rank(kernel) * kernel.argument(args.chunk);
    const Val end = select(row < kernel.argument(args.rows),
                           min(begin + kernel.argument(args.chunk), length), 0);
    const Val source = kernel.argument(args.offset) +
                       row / inner * kernel.argument(args.strides[0]) +
                       row % inner * kernel.argument(args.strides[2]);
    const Val identity = kernel.literal(identity_of(combine, type), type);
    const Variable total(identity);
    const auto take = [&](Val i) {
      total.set(
          apply(combine, total.get(),
                read_elements(input, type, source + i * kernel.argument(args.strides[1]), 1)[0]));
    };

    if (group.size > 1) {
      const Memory totals = kernel.shared(int64_t{kernel.threads()} * size_of(type));
      const int pitch = group.across ? group.rows_in_workgroup() : 1;
      kernel.loop(begin, end, 1, take);
      write_elements(totals, type, kernel.thread(), {total.get()});
      kernel.barrier();
      total.set(identity);
      kernel.loop(
          kernel.thread() - group.rank(kernel) * pitch, kernel.thread(), pitch, [&](Val other) {
            total.set(apply(combine, total.get(), read_elements(totals, type, other, 1)[0]));
          });
    }
    kernel.loop(begin, end, 1, [&](Val i) {
      take(i);
      write_elements(
          output, type,
          kernel.argument(args.output_offset) + (row / inner * length + i) * inner + row % inner,
          {total.get()});
    });
  }
};

}  // namespace

void plan_scan(Planner& planner, const Step& step) {
  const Layout& input = step.inputs[0].layout;
  const int64_t rows = input.shape[0] * input.shape[2];
  const int64_t length = input.shape[1];
  RowGroup group{.threads = planner.threads(), .size = 1, .across = input.shape[2] > 1};
  // A thread adds up the totals of those before it one by one, so its chunk should be no shorter
  // than the group.
  constexpr int kGrowth = 4;
  const int most = group.across ? 16 : 64;
  const int64_t typical =
      is_open_from_end(step.output, 2) ? typical_size(length, planner.device()) : length;
  for (int size = kGrowth; size <= most && size * size <= typical; size *= kGrowth)
    group.size = size;
  if (!planner.offer(group.name())) return;
  planner.launch(
      ScanKernel{.type = step.output.dtype,
                 .combine = std::get<Scan>(step.primitive).combine,
                 .group = group},
      {.strides = {input.strides[0], input.strides[1], input.strides[2]},
       .offset = input.offset,
       .output_offset = step.output.layout.offset,
       .rows = rows,
       .length = length,
       .inner = input.shape[2],
       .chunk = ceil_div(length, group.size)},
      {.workgroups = group.workgroups(rows), .slots = {step.inputs[0].slot, step.output.slot}});
}

}  // namespace tilewright::gpu
