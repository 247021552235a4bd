// For the primitives that walk each row in order. Threads share the rows.
#pragma once

#include "cpu/kernels/planner.h"

namespace tilewright::cpu {

template <class Row>
class RowsKernel : public Kernel {
 public:
  RowsKernel(int64_t rows, int64_t row_elements, Row row)
      : rows_(rows), task_rows_(ceil_div(kTaskElements, row_elements)), row_(std::move(row)) {}

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    pool.run(ceil_div(rows_, task_rows_), [&](int64_t task) {
      for (int64_t row = task * task_rows_; row < std::min((task + 1) * task_rows_, rows_); ++row)
        row_(addresses, row);
    });
  }

 private:
  int64_t rows_, task_rows_;
  Row row_;
};

// A row is an index along the first axis of the output.
template <class Row>
std::unique_ptr<Kernel> by_rows(Chooser& chooser, const Step& step, const Row& row) {
  const Layout& output = step.output.layout;
  if (!chooser.offer("rows")) return nullptr;
  return std::make_unique<RowsKernel<Row>>(output.shape[0], output.count() / output.shape[0], row);
}

}  // namespace tilewright::cpu
