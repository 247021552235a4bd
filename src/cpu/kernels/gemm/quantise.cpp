// Dynamic quantisation, in two passes over stretches of the input: one finds the range of each, and
// one writes its bytes.
#include "cpu/kernels/elementwise/loops.h"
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
    std::byte* output = addresses[1];
    std::fill_n(output, Quantise::kHeader, std::byte{});
    *reinterpret_cast<float*>(output) = scale;
    std::byte* zero = output + sizeof scale;
    quantise(&negated, 1, {scale, 0, 0, kLevels}, zero);
    pool.run(tasks, [&](int64_t task) {
      quantise(x + task * kTaskElements, length(task),
               {scale, static_cast<float>(*zero), 0, kLevels},
               output + Quantise::kHeader + task * kTaskElements);
    });
  }

 private:
  void quantise(const float* x, int64_t count, const Levels& levels, std::byte* bytes) const {
    const auto arguments =
        std::to_array<View>({{reinterpret_cast<const std::byte*>(x), 0, 1},
                             {},
                             {},
                             {reinterpret_cast<const std::byte*>(&levels), 0, 0}});
    loops_.to_bytes[0](arguments.data(), bytes, 0, {1, count});
  }

  int64_t count_;
  LevelLoops loops_ = level_loops();
};

}  // namespace

std::unique_ptr<Kernel> plan_quantise(Chooser& chooser, const Step& step) {
  return chooser.offer("two passes") ? std::make_unique<DynamicQuantiser>(step) : nullptr;
}

}  // namespace tilewright::cpu
