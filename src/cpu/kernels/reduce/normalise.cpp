// Softmax, layer norm and RMS norm, in one pass over main memory.
//
//   for each batch of rows that fits L1:
//     buffer = prologue(rows)
//     normalise each row of it in place                simd_reduce.cpp
//     store epilogue(buffer)
#include "cpu/kernels/common/epilogue.h"
#include "cpu/kernels/common/row_span.h"
#include "cpu/kernels/planner.h"
#include "cpu/kernels/reduce/loops.h"

namespace tilewright::cpu {

namespace {

constexpr int64_t kBatchElements = 4 * kKiB;

class NormaliseKernel : public Kernel {
 public:
  explicit NormaliseKernel(const Step& step)
      : problem_(step),
        bytes_(size_of(step.prologue.type())),
        operands_(static_cast<int>(step.prologue.operands.size())),
        prologue_(step.prologue, step.prologue.type()),
        epilogue_(step),
        pitch_(round_up(problem_.reduced.count(), kLineBytes / bytes_)) {
    const auto& normalise = std::get<Normalise>(step.primitive);
    loop_ = normalise_loop(normalise.kind, step.prologue.type());
    epsilon_ = std::get<double>(
        read_number(reinterpret_cast<const std::byte*>(&normalise.epsilon), step.prologue.type()));
    // Across rows, a batch takes whole cache lines.
    batch_ = std::max<int64_t>(kBatchElements / pitch_, problem_.across ? kLineBytes / bytes_ : 1);
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const int64_t rows = problem_.kept.count();
    const int64_t task_rows = round_up(ceil_div(kTaskElements / 4, pitch_), batch_);
    pool.run(ceil_div(rows, task_rows), [&](int64_t task) {
      for_each_row_span(problem_.kept, task * task_rows, std::min((task + 1) * task_rows, rows),
                        [&](const RowSpan& kept) {
                          for (int64_t done = 0; done < kept.length; done += batch_)
                            run_batch(addresses, kept, done);
                        });
    });
  }

 private:
  void run_batch(const Addresses& addresses, const RowSpan& kept, int64_t first) const {
    const int64_t rows = std::min(batch_, kept.length - first);
    std::byte* values = thread_memory(Use::results, rows * pitch_ * bytes_);
    // Patches run along whichever axis is contiguous in the tensors.
    const Space& down = problem_.across ? problem_.reduced : problem_.kept;
    const Space& along = problem_.across ? problem_.kept : problem_.reduced;
    const auto for_each_patch = [&](const auto& visit) {
      for_each_row_span(problem_.reduced, 0, problem_.reduced.count(), [&](const RowSpan& reduced) {
        const auto offset = [&](int i) { return kept.offset(i, first) + reduced.offset(i); };
        std::byte* held = values + reduced.begin * bytes_;
        visit(problem_.across ? Patch{held, 1, pitch_} : Patch{held, pitch_, 1},
              problem_.across ? Extent{reduced.length, rows} : Extent{rows, reduced.length},
              offset);
      });
    };
    for_each_patch([&](const Patch& held, Extent extent, const auto& offset) {
      prologue_.write(patches_of(problem_.operands, addresses, 0, operands_, down, along, offset),
                      held, extent);
    });
    for (int64_t row = 0; row < rows; ++row)
      loop_(values + row * pitch_ * bytes_, problem_.reduced.count(), epsilon_);
    for_each_patch([&](const Patch& held, Extent extent, const auto& offset) {
      epilogue_.write(held, extent, problem_.operands, addresses, down, along, offset);
    });
  }

  RowProblem problem_;
  int bytes_, operands_;
  Evaluator prologue_;
  Epilogue epilogue_;
  int64_t pitch_, batch_ = 0;
  NormaliseLoop loop_ = nullptr;
  double epsilon_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> plan_normalise(Chooser& chooser, const Step& step) {
  return chooser.offer("rows") ? std::make_unique<NormaliseKernel>(step) : nullptr;
}

}  // namespace tilewright::cpu
