// Gather, as in an embedding lookup: output[a, i, b] = table[a, indices[i], b].
//
// A thread moves one piece of one picked row, as wide as alignment allows, so that neighbouring
// threads read and write neighbours.
//
//   row = clamp(indices[i], which counts from the end if it is negative)
//   output[piece] = table[a, row, the same piece]
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/common/elements.h"
#include "gpu/kernels/common/size_class.h"

namespace tilewright::gpu {

namespace {

struct GatherKernel {
  static constexpr auto kName = "gather";
  // The table's and the output's sizes count pieces.
  struct Arguments {
    int64_t count, row_length, rows, picks, table_offset, index_offset, output_offset;
  };

  int bytes;
  DType index_type;

  auto operator<=>(const GatherKernel&) const = default;

  void generate(Builder& kernel, const Arguments& args) const {
    const Memory table = kernel.input();
    const Memory indices = kernel.input();
    const Memory output = kernel.output();
    const Val piece = kernel.global_thread();
    kernel.when(piece < kernel.argument(args.count), [&] {
      const Val length = kernel.argument(args.row_length);
      const Val picks = kernel.argument(args.picks);
      const Val pick = piece / length;
      const Val given =
          convert(read_elements(indices, index_type,
                                kernel.argument(args.index_offset) + pick % picks, 1)[0],
                  DType::i64);
      const Val rows = kernel.argument(args.rows, DType::i64);
      const Val row =
          convert(max(min(select(given < 0, given + rows, given), rows - 1), 0), piece.type);
      const Val place = (pick / picks * kernel.argument(args.rows) + row) * length + piece % length;
      output.store(kernel.argument(args.output_offset) + piece, bytes,
                   table.load(kernel.argument(args.table_offset) + place, bytes));
    });
  }
};

}  // namespace

void plan_gather(Planner& planner, const Step& step) {
  const Layout& table = step.inputs[0].layout;
  const Layout& output = step.output.layout;
  const Operand& indices = step.inputs[1];
  const int size = size_of(step.output.dtype);
  const int lanes =
      is_open_from_end(step.output, 1) && is_ragged(step.output)
          ? 1
          : alignment_of(table.shape[2] | table.offset | output.offset, kVectorBytes / size);
  if (!planner.offer(text("rows vector={}", lanes))) return;
  const int64_t count = output.count() / lanes;
  planner.launch(GatherKernel{.bytes = lanes * size, .index_type = indices.dtype},
                 {.count = count,
                  .row_length = table.shape[2] / lanes,
                  .rows = table.shape[1],
                  .picks = output.shape[1],
                  .table_offset = table.offset / lanes,
                  .index_offset = indices.layout.offset,
                  .output_offset = output.offset / lanes},
                 {.workgroups = ceil_div(count, planner.threads()),
                  .slots = {step.inputs[0].slot, indices.slot, step.output.slot}});
}

}  // namespace tilewright::gpu
