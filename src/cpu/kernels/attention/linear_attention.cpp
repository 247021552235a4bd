// Linear attention, with the loop over time inside. The columns of a head's state do not affect
// each other, so a task owns a strip of them, which stays in L1 from the first step to the last.
//
//   S = the strip of the state, as f32
//   for each step:
//     load its query, key, gains and strip of the value
//     update S, and store the strip of the output                   simd_linear.cpp
//     store S, if it is one of the states that are kept
#include "cpu/kernels/attention/loops.h"
#include "cpu/kernels/common/epilogue.h"

namespace tilewright::cpu {

namespace {

class LinearAttentionKernel : public Kernel {
 public:
  explicit LinearAttentionKernel(const Step& step) : problem_(step) {
    for (const Operand& input : step.inputs) loads_.push_back(load_loop(input.dtype));
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const int64_t strips = ceil_div(problem_.columns.count(), loop_.width);
    pool.run(problem_.batch.count() * strips, [&](int64_t task) {
      run_strip(patches_of(problem_.operands, addresses, 0, std::ssize(problem_.operands),
                           problem_.rows, problem_.columns,
                           [&](int i) { return problem_.batch.offset(i, task / strips); }),
                task % strips * loop_.width);
    });
  }

 private:
  using enum LinearAttentionProblem::Input;

  void run_strip(const Patches& patches, int64_t column) const {
    const int64_t head = problem_.head;
    const int64_t width = loop_.width;
    const int64_t count = std::min(width, problem_.columns.count() - column);
    const auto load = [&](int input, int64_t row, int64_t first, int64_t length, float* target) {
      const Patch from = patches[input].moved(row, first, size_of(problem_.operands[input].dtype));
      loads_[input](from.data, from.column_stride, reinterpret_cast<std::byte*>(target), 1, length);
      return target;
    };
    const auto store = [&](const float* values, int64_t row) {
      std::copy_n(
          values, count,
          reinterpret_cast<float*>(patches[loads_.size()].moved(row, column, sizeof(float)).data));
    };
    auto* state = reinterpret_cast<float*>(
        thread_memory(Use::results, ((head + 1) * width + 3 * head) * sizeof(float)));
    float* row = state + head * width;
    float* vectors = row + width;
    if (count < width) std::fill(state, vectors, 0.0F);
    for (int64_t i = 0; i < head; ++i) load(kState, i, column, count, state + i * width);

    for (int64_t t = 0; t < problem_.steps; ++t) {
      float rate = 0;
      loop_.step({.state = state,
                  .query = load(kQueries, t, 0, head, vectors),
                  .key = load(kKeys, t, 0, head, vectors + head),
                  .gains = load(kGains, t, 0, head, vectors + 2 * head),
                  .rate = problem_.has_rates ? load(kRates, t, 0, 1, &rate) : nullptr,
                  .row = load(kValues, t, column, count, row),
                  .head = head});
      store(row, t);
      const int64_t kept = t - (problem_.steps - problem_.states);
      for (int64_t i = 0; kept >= 0 && i < head; ++i)
        store(state + i * width, problem_.steps + kept * head + i);
    }
  }

  LinearAttentionProblem problem_;
  std::vector<ConvertLoop> loads_;
  LinearLoop loop_ = linear_loop();
};

}  // namespace

std::unique_ptr<Kernel> plan_linear_attention(Chooser& chooser, const Step& step) {
  return chooser.offer("strips") ? std::make_unique<LinearAttentionKernel>(step) : nullptr;
}

}  // namespace tilewright::cpu
