// Gather, as in an embedding lookup: output[a, i, b] = table[a, indices[i], b]. A task owns some
// rows of the output, and copies each whole.
#include <cstring>

#include "cpu/kernels/planner.h"

namespace tilewright::cpu {

namespace {

class GatherKernel : public Kernel {
 public:
  explicit GatherKernel(const Step& step)
      : shape_(step.output.layout.shape),
        rows_(step.inputs[0].layout.shape[1]),
        row_bytes_(shape_[2] * size_of(step.output.dtype)),
        has_long_indices_(step.inputs[1].dtype == DType::i64) {}

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const int64_t count = shape_[0] * shape_[1];
    const int64_t task_rows = ceil_div(kTaskElements, shape_[2]);
    pool.run(ceil_div(count, task_rows), [&](int64_t task) {
      for (int64_t i = task * task_rows; i < std::min((task + 1) * task_rows, count); ++i) {
        const int64_t pick = i % shape_[1];
        const int64_t given = has_long_indices_
                                  ? reinterpret_cast<const int64_t*>(addresses[1])[pick]
                                  : reinterpret_cast<const int32_t*>(addresses[1])[pick];
        const int64_t row = std::clamp<int64_t>(given < 0 ? given + rows_ : given, 0, rows_ - 1);
        std::memcpy(addresses[2] + i * row_bytes_,
                    addresses[0] + (i / shape_[1] * rows_ + row) * row_bytes_, row_bytes_);
      }
    });
  }

 private:
  Dims shape_;
  int64_t rows_, row_bytes_;
  bool has_long_indices_;
};

}  // namespace

std::unique_ptr<Kernel> plan_gather(Chooser& chooser, const Step& step) {
  return chooser.offer("rows") ? std::make_unique<GatherKernel>(step) : nullptr;
}

}  // namespace tilewright::cpu
