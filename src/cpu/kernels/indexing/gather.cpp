// Gather, as in an embedding lookup: output[a, i, b] = table[a, indices[i], b]. A task owns some
// rows of the output, and copies each whole.
#include <cstring>

#include "cpu/kernels/planner.h"

namespace tilewright::cpu {

namespace {

struct GatherTable {
  const std::byte* data;
  int64_t rows, row_bytes;
};

// If `kBytes` is not 0 it is the size of a row, which is then one load and one store. The shorter
// the loop, the more of its cache misses overlap.
template <class Index, int kBytes>
void copy_rows(GatherTable table, const std::byte* indices, std::byte* target, int64_t count) {
  const int64_t bytes = kBytes > 0 ? kBytes : table.row_bytes;
  for (int64_t i = 0; i < count; ++i) {
    int64_t row = reinterpret_cast<const Index*>(indices)[i];
    if (static_cast<uint64_t>(row) >= static_cast<uint64_t>(table.rows)) [[unlikely]]
      row = row < 0 ? std::max<int64_t>(row + table.rows, 0) : table.rows - 1;
    std::memcpy(target + i * bytes, table.data + row * bytes, bytes);
  }
}

template <class Index>
auto loop_for([[maybe_unused]] int64_t row_bytes) {
#ifndef __wasm__  // There they are not worth their download.
  if (row_bytes == 1) return copy_rows<Index, 1>;
  if (row_bytes == 2) return copy_rows<Index, 2>;
  if (row_bytes == 4) return copy_rows<Index, 4>;
  if (row_bytes == 8) return copy_rows<Index, 8>;
#endif
  return copy_rows<Index, 0>;
}

class GatherKernel : public Kernel {
 public:
  explicit GatherKernel(const Step& step)
      : shape_(step.output.layout.shape),
        rows_(step.inputs[0].layout.shape[1]),
        row_bytes_(shape_[2] * size_of(step.output.dtype)),
        index_bytes_(size_of(step.inputs[1].dtype)),
        loop_(index_bytes_ == 8 ? loop_for<int64_t>(row_bytes_) : loop_for<int32_t>(row_bytes_)) {}

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const int64_t picks = shape_[1];
    const int64_t count = shape_[0] * picks;
    const int64_t task_rows = ceil_div(kTaskElements, shape_[2]);
    pool.run(ceil_div(count, task_rows), [&](int64_t task) {
      const int64_t end = std::min((task + 1) * task_rows, count);
      for (int64_t i = task * task_rows, length = 0; i < end; i += length) {
        length = std::min(end - i, picks - i % picks);
        loop_({addresses[0] + i / picks * rows_ * row_bytes_, rows_, row_bytes_},
              addresses[1] + i % picks * index_bytes_, addresses[2] + i * row_bytes_, length);
      }
    });
  }

 private:
  Dims shape_;
  int64_t rows_, row_bytes_, index_bytes_;
  void (*loop_)(GatherTable table, const std::byte* indices, std::byte* target, int64_t count);
};

}  // namespace

std::unique_ptr<Kernel> plan_gather(Chooser& chooser, const Step& step) {
  return chooser.offer("rows") ? std::make_unique<GatherKernel>(step) : nullptr;
}

}  // namespace tilewright::cpu
