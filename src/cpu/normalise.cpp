// Softmax and norms. A few rows at a time are brought into the first cache and finished there.
#include "cpu/kernel.h"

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
        pitch_(round_up(problem_.folded.count(), kLineBytes / bytes_)) {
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
      for_each_stretch(problem_.kept, task * task_rows, std::min((task + 1) * task_rows, rows),
                       [&](const Stretch& kept) {
                         for (int64_t done = 0; done < kept.length; done += batch_)
                           run_batch(addresses, kept, done);
                       });
    });
  }

 private:
  void run_batch(const Addresses& addresses, const Stretch& kept, int64_t first) const {
    const int64_t rows = std::min(batch_, kept.length - first);
    std::byte* values = thread_memory(Use::results, rows * pitch_ * bytes_);
    // Patches run along whichever axis is contiguous in the tensors.
    const Space& down = problem_.across ? problem_.folded : problem_.kept;
    const Space& along = problem_.across ? problem_.kept : problem_.folded;
    const auto for_each_patch = [&](const auto& visit) {
      for_each_stretch(problem_.folded, 0, problem_.folded.count(), [&](const Stretch& folded) {
        const auto offset = [&](int i) { return kept.offset(i, first) + folded.offset(i); };
        std::byte* held = values + folded.begin * bytes_;
        visit(problem_.across ? Patch{held, 1, pitch_} : Patch{held, pitch_, 1},
              problem_.across ? Extent{folded.length, rows} : Extent{rows, folded.length}, offset);
      });
    };
    for_each_patch([&](const Patch& held, Extent extent, const auto& offset) {
      prologue_.write(patches_of(problem_.operands, addresses, 0, operands_, down, along, offset),
                      held, extent);
    });
    for (int64_t row = 0; row < rows; ++row)
      loop_(values + row * pitch_ * bytes_, problem_.folded.count(), epsilon_);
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
