// Reductions: output[row] = epilogue(prologue[row, 0] + prologue[row, 1] + ...), or the same with a
// product, a minimum or a maximum. With a product of two inputs as its prologue, this is also GEMV.
//
//   for each task, which owns some rows and one split of their length:
//     totals = identity
//     for each patch:  totals = reduce(totals, prologue(patch))     simd_reduce.cpp
//   output = epilogue(the splits' totals, combined in order)
//
// Long rows are split by their length alone, so the result does not depend on the threads.
#include <cstring>

#include "cpu/kernels/common/epilogue.h"
#include "cpu/kernels/common/row_span.h"
#include "cpu/kernels/planner.h"
#include "cpu/kernels/reduce/loops.h"

namespace tilewright::cpu {

namespace {

// A task's totals stay in L1.
constexpr int64_t kMaxTaskRows = 4096;
// A split adds to its total about this many times, unless there would be too many splits. Each
// addition rounds, and with equal terms they all round the same way.
constexpr int64_t kSplitLength = 256;
constexpr int64_t kMaxPartialTotals = 256 * kKiB;

class ReduceKernel : public Kernel {
 public:
  ReduceKernel(const Step& step, RowProblem problem)
      : problem_(std::move(problem)),
        bytes_(size_of(step.prologue.type())),
        operands_(static_cast<int>(step.prologue.operands.size())),
        prologue_(step.prologue, step.prologue.type()),
        epilogue_(step),
        fill_(load_loop(step.prologue.type())) {
    const Op combine = std::get<Reduce>(step.primitive).combine;
    loops_ = reduce_loops(combine, step.prologue.type());
    identity_ = number_bits(identity_of(combine, step.prologue.type()), step.prologue.type());
    results_ = problem_.kept;
    for (int i = 0; i < operands_; ++i) std::ranges::fill(results_.strides[i], 0);
    results_ = results_.merged();
    const int64_t rows = problem_.kept.count();
    const int64_t length = problem_.reduced.count();
    const int64_t least =
        problem_.across ? std::clamp(kTaskElements / rows, kSplitLength, 4 * kSplitLength)
                        : std::min(2 * kTaskElements, kSplitLength * problem_.reduced.shape.back());
    split_length_ =
        std::max(least, ceil_div(length, std::max<int64_t>(kMaxPartialTotals / rows, 1)));
    splits_ = ceil_div(length, split_length_);
    task_rows_ = std::clamp<int64_t>(2 * kTaskElements / std::min(length, split_length_),
                                     problem_.across ? kMaxTaskRows / 2 : 1, kMaxTaskRows);
    reads_in_place_ = prologue_.is_plain() && operands_ == 1 &&
                      (problem_.across ? problem_.kept : problem_.reduced).strides[0].back() == 1;
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const int64_t rows = problem_.kept.count();
    const int64_t row_tasks = ceil_div(rows, task_rows_);
    std::byte* partials =
        splits_ > 1 ? thread_memory(Use::shared, splits_ * rows * bytes_) : nullptr;
    pool.run(row_tasks * splits_, [&](int64_t task) {
      const int64_t first = task % row_tasks * task_rows_;
      const int64_t count = std::min(task_rows_, rows - first);
      const int64_t split = task / row_tasks;
      // Totals of different tasks could share a cache line, so they build up in private.
      std::byte* totals = thread_memory(Use::results, count * bytes_);
      fill_(reinterpret_cast<const std::byte*>(&identity_), 0, totals, 1, count);
      for_each_row_span(problem_.kept, first, first + count, [&](const RowSpan& kept) {
        for_each_row_span(problem_.reduced, split * split_length_,
                          std::min((split + 1) * split_length_, problem_.reduced.count()),
                          [&](const RowSpan& reduced) {
                            reduce_block(addresses, kept, reduced,
                                         totals + (kept.begin - first) * bytes_);
                          });
      });
      if (partials) {
        std::memcpy(partials + (split * rows + first) * bytes_, totals, count * bytes_);
      } else {
        finish(addresses, first, count, totals);
      }
    });
    if (!partials) return;
    if (rows == 1) {
      loops_.along({partials + bytes_, 0, 1}, {1, splits_ - 1}, partials);
    } else {
      loops_.across({partials + rows * bytes_, rows * bytes_, 1}, {splits_ - 1, rows}, partials);
    }
    finish(addresses, 0, rows, partials);
  }

 private:
  void reduce_block(const Addresses& addresses, const RowSpan& kept, const RowSpan& reduced,
                    std::byte* totals) const {
    const bool across = problem_.across;
    const RowSpan& down = across ? reduced : kept;
    const RowSpan& along = across ? kept : reduced;
    const auto loop = across ? loops_.across : loops_.along;
    if (reads_in_place_) {
      loop({addresses[0] + (down.offset(0) + along.offset(0)) * bytes_,
            down.space->strides[0].back() * bytes_, 1},
           {down.length, along.length}, totals);
      return;
    }
    const int64_t width = std::min(along.length, Evaluator::kCapacity);
    const int64_t height = Evaluator::kCapacity / width;
    for (int64_t y = 0; y < down.length; y += height) {
      for (int64_t x = 0; x < along.length; x += width) {
        const auto offset = [&](int i) { return down.offset(i, y) + along.offset(i, x); };
        const Extent part{std::min(height, down.length - y), std::min(width, along.length - x)};
        const View values = prologue_.read(patches_of(problem_.operands, addresses, 0, operands_,
                                                      *down.space, *along.space, offset),
                                           part);
        loop(values, part, totals + (across ? x : y) * bytes_);
      }
    }
  }

  void finish(const Addresses& addresses, int64_t first, int64_t count, std::byte* totals) const {
    for_each_row_span(results_, first, first + count, [&](const RowSpan& kept) {
      epilogue_.write({totals + (kept.begin - first) * bytes_, 0, 1}, {1, kept.length},
                      problem_.operands, addresses, results_, results_,
                      [&](int i) { return kept.offset(i); });
    });
  }

  RowProblem problem_;
  Space results_;  // The kept axes, in the longer rows that the epilogue alone allows.
  int bytes_, operands_;
  Evaluator prologue_;
  Epilogue epilogue_;
  ConvertLoop fill_;
  ReduceLoops loops_{};
  uint64_t identity_ = 0;
  int64_t split_length_ = 0, splits_ = 0, task_rows_ = 0;
  bool reads_in_place_ = false;
};

}  // namespace

std::unique_ptr<Kernel> plan_reduce(Chooser& chooser, const Step& step, const RowProblem& problem) {
  return chooser.offer(problem.across ? "across" : "along")
             ? std::make_unique<ReduceKernel>(step, problem)
             : nullptr;
}

}  // namespace tilewright::cpu
