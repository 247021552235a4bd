// Scatter along one axis, which also appends to a KV cache. A task evaluates a span of the values
// into a buffer, and then moves each to its position, or all at once if they share one.
#include <cstring>

#include "cpu/kernels/common/epilogue.h"
#include "cpu/kernels/common/row_span.h"
#include "cpu/kernels/planner.h"

namespace tilewright::cpu {

namespace {

class ScatterKernel : public Kernel {
 public:
  explicit ScatterKernel(const Step& step)
      : problem_(step),
        values_(step.epilogue, step.output.dtype),
        bytes_(size_of(step.output.dtype)),
        size_(step.output.layout.shape[std::get<Scatter>(step.primitive).axis]),
        stride_(step.output.layout.strides[std::get<Scatter>(step.primitive).axis]) {}

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const Space& space = problem_.space;
    const int output = space.operands() - 1;
    const int64_t position_step = space.strides[0].back();
    const int64_t output_step = space.strides[output].back();
    pool.run(ceil_div(space.count(), kTaskElements), [&](int64_t task) {
      for_each_row_span(
          space, task * kTaskElements, std::min((task + 1) * kTaskElements, space.count()),
          [&](const RowSpan& span) {
            const int64_t length = span.length;
            const auto offset = [&](int i) { return span.offset(i); };
            std::byte* values = thread_memory(Use::results, length * bytes_);
            values_.write(
                patches_of(problem_.operands, addresses, 1, output - 1, space, space, offset),
                {values, 0, 1}, {1, length});
            const int32_t* positions = reinterpret_cast<const int32_t*>(addresses[0]) + offset(0);
            std::byte* target = addresses[output] + offset(output) * bytes_;
            const int64_t together = position_step == 0 && output_step == 1 ? length : 1;
            for (int64_t i = 0; i < length; i += together) {
              const int64_t position = positions[i * position_step];
              if (position >= 0 && position < size_)
                std::memcpy(target + (i * output_step + position * stride_) * bytes_,
                            values + i * bytes_, together * bytes_);
            }
          });
    });
  }

 private:
  MapProblem problem_;
  Evaluator values_;
  int64_t bytes_, size_, stride_;
};

}  // namespace

std::unique_ptr<Kernel> plan_scatter(Chooser& chooser, const Step& step) {
  return chooser.offer("direct") ? std::make_unique<ScatterKernel>(step) : nullptr;
}

}  // namespace tilewright::cpu
