// Each thread moves one piece of a picked row, as wide as alignment allows.
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/elements.h"
#include "gpu/kernels/planner.h"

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

  void generate(Builder& k, const Arguments& arguments) const {
    const Memory table = k.input();
    const Memory indices = k.input();
    const Memory output = k.output();
    const Val piece = k.global_thread();
    k.when(piece < k.argument(arguments.count), [&] {
      const Val length = k.argument(arguments.row_length);
      const Val picks = k.argument(arguments.picks);
      const Val pick = piece / length;
      const Val given =
          convert(read_elements(indices, index_type,
                                k.argument(arguments.index_offset) + pick % picks, 1)[0],
                  DType::i64);
      const Val rows = k.argument(arguments.rows, DType::i64);
      const Val row =
          convert(max(min(select(given < 0, given + rows, given), rows - 1), 0), piece.type);
      const Val place = (pick / picks * k.argument(arguments.rows) + row) * length + piece % length;
      output.store(k.argument(arguments.output_offset) + piece, bytes,
                   table.load(k.argument(arguments.table_offset) + place, bytes));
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
      alignment_of(table.shape[2] | table.offset | output.offset, kVectorBytes / size);
  if (!planner.offer(text("rows vector={}", lanes))) return;
  const int64_t count = output.count() / lanes;
  planner.launch(GatherKernel{lanes * size, indices.dtype},
                 {count, table.shape[2] / lanes, table.shape[1], output.shape[1],
                  table.offset / lanes, indices.layout.offset, output.offset / lanes},
                 {step.inputs[0].slot, indices.slot, step.output.slot}, ceil_div(count, kThreads));
}

}  // namespace tilewright::gpu
