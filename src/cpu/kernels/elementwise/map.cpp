// Elementwise operations with broadcasting: a binary operation, or a whole fused formula.
//
// A task owns some whole rows, or a part of one. The evaluator runs the formula over patches of
// them that stay in L1, with a vectorised loop for each instruction (simd_arithmetic.cpp). An
// output too large for the caches is written with streaming stores.
#include "cpu/kernels/common/epilogue.h"
#include "cpu/kernels/common/row_span.h"
#include "cpu/kernels/planner.h"

namespace tilewright::cpu {

namespace {

class MapKernel : public Kernel {
 public:
  MapKernel(const Step& step, bool streams)
      : problem_(step),
        epilogue_(step),
        columns_(problem_.space.pop_axis()),
        rows_(problem_.space.merged()),
        streams_(streams) {
    column_tasks_ = ceil_div(columns_.count(), kTaskElements);
    task_ = {std::max<int64_t>(kTaskElements / columns_.count(), 1),
             round_up(ceil_div(columns_.count(), column_tasks_), kLineBytes)};
    tasks_ = ceil_div(rows_.count(), task_.rows) * column_tasks_;
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    pool.run(tasks_, [&](int64_t task) {
      const int64_t first = task / column_tasks_ * task_.rows;
      const int64_t column = task % column_tasks_ * task_.columns;
      const int64_t width = std::min(task_.columns, columns_.count() - column);
      for_each_row_span(
          rows_, first, std::min(first + task_.rows, rows_.count()), [&](const RowSpan& rows) {
            epilogue_.write(
                {}, {rows.length, width}, problem_.operands, addresses, rows_, columns_,
                [&](int i) { return rows.offset(i) + columns_.offset(i, column); }, streams_);
          });
      if (streams_) finish_streaming();
    });
  }

 private:
  MapProblem problem_;
  Epilogue epilogue_;
  Space columns_, rows_;
  bool streams_;
  Extent task_{};
  int64_t column_tasks_ = 0, tasks_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> plan_map(Chooser& chooser, const Step& step) {
  const bool is_large = step.output.layout.count() * size_of(step.output.dtype) >= kStreamingBytes;
  for (const bool streams : {is_large, !is_large}) {
    if (chooser.offer(streams ? "direct streaming" : "direct cached"))
      return std::make_unique<MapKernel>(step, streams);
  }
  return nullptr;
}

}  // namespace tilewright::cpu
