// Dynamic quantisation, in two passes over stretches of the input: one finds the range of each, and
// one writes its bytes.
#include "cpu/kernels/gemm/loops.h"
#include "cpu/kernels/planner.h"

namespace tilewright::cpu {

namespace {

class DynamicQuantiser : public Kernel {
 public:
  explicit DynamicQuantiser(const Step& step) : count_(step.inputs[0].layout.count()) {}

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    constexpr float kLevels = 255;
    const auto* x = reinterpret_cast<const float*>(addresses[0]);
    const int64_t tasks = ceil_div(count_, kTaskElements);
    const auto length = [&](int64_t task) {
      return std::min(kTaskElements, count_ - task * kTaskElements);
    };
    std::vector<float> ends(2 * tasks);
    pool.run(tasks, [&](int64_t task) {
      std::ranges::copy(loops_.range(x + task * kTaskElements, length(task)), &ends[2 * task]);
    });
    const auto [least, most] = loops_.range(ends.data(), 2 * tasks);
    const float scale = most == least ? 1 : (most - least) / kLevels;
    const float negated = -least;
    auto* output = reinterpret_cast<uint8_t*>(addresses[1]);
    std::fill_n(output, Quantise::kHeader, 0);
    *reinterpret_cast<float*>(output) = scale;
    uint8_t* zero = output + sizeof scale;
    loops_.quantise(&negated, 1, scale, 0, zero);
    pool.run(tasks, [&](int64_t task) {
      loops_.quantise(x + task * kTaskElements, length(task), scale, *zero,
                      output + Quantise::kHeader + task * kTaskElements);
    });
  }

 private:
  int64_t count_;
  QuantiseLoops loops_ = quantise_loops();
};

}  // namespace

std::unique_ptr<Kernel> plan_quantise(Chooser& chooser, const Step& step) {
  return chooser.offer("two passes") ? std::make_unique<DynamicQuantiser>(step) : nullptr;
}

}  // namespace tilewright::cpu
