// Products with packed weights. A task takes some panels of the weights for a band of rows.
#include <cmath>
#include <numeric>

#include "cpu/kernel.h"

namespace tilewright::cpu {

namespace {

using enum QuantisedProblem::Input;
constexpr int64_t kPanel = QuantisedMatmul::kPanel;
// A band of the left factor stays in the second cache.
constexpr int64_t kDecodedRows = 32;
constexpr int64_t kQuantisedTaskMultiplies = 128 * kKiB;

class QuantisedKernel : public Kernel {
 public:
  explicit QuantisedKernel(const Step& step)
      : problem_(step),
        prologue_(step.prologue, DType::f32),
        epilogue_(step),
        first_left_(static_cast<int>(step.inputs.size())),
        left_operands_(static_cast<int>(step.prologue.operands.size())),
        loop_(quantised_loop(problem_.bits)) {
    for (int shift = 0; shift < 32; shift += problem_.bits)
      place_values_.push_back(shift + problem_.bits == 32 ? 1
                                                          : 1 / static_cast<float>(1U << shift));
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const int64_t depth = problem_.depth;
    const int64_t blocks = depth / problem_.block;
    const int64_t columns = problem_.columns.count();
    for (int64_t first_row = 0; first_row < problem_.rows.count(); first_row += kDecodedRows) {
      const int64_t rows = std::min(kDecodedRows, problem_.rows.count() - first_row);
      auto* left = reinterpret_cast<float*>(
          thread_memory(Use::shared, rows * (depth + blocks) * sizeof(float)));
      float* left_sums = left + rows * depth;
      for (int64_t row = 0; row < rows; ++row)
        prepare(addresses, first_row + row, left + row * depth, left_sums + row * blocks);

      const int64_t width = round_up(
          std::max<int64_t>(kQuantisedTaskMultiplies / (rows * depth), 4 * kPanel), kPanel);
      pool.run(ceil_div(columns, width), [&](int64_t task) {
        std::byte* sums = thread_memory(Use::results, rows * width * sizeof(float));
        const int64_t first = task * width;
        const int64_t count = std::min(width, columns - first);
        for (int64_t column = first; column < first + count; column += kPanel) {
          const auto by_block = [&](int input) {
            return reinterpret_cast<const float*>(addresses[input]) + column * blocks;
          };
          loop_({left, left_sums,
                 reinterpret_cast<const uint32_t*>(addresses[kWeights]) +
                     column * (depth / std::ssize(place_values_)),
                 by_block(kScales), problem_.has_zeros ? by_block(kZeros) : nullptr,
                 reinterpret_cast<float*>(sums) + (column - first), rows, depth, problem_.block,
                 width});
        }
        epilogue_.write({sums, width, 1}, {rows, count}, problem_.operands, addresses,
                        problem_.rows, problem_.columns, [&](int i) {
                          return problem_.rows.offset(i, first_row) +
                                 problem_.columns.offset(i, first);
                        });
      });
    }
  }

 private:
  // A row of the left factor as QuantisedPanel wants it.
  void prepare(const Addresses& addresses, int64_t row, float* values, float* sums) const {
    const Patches left =
        patches_of(problem_.operands, addresses, first_left_, left_operands_, problem_.rows,
                   problem_.columns, [&](int i) { return problem_.rows.offset(i, row); });
    auto* target = reinterpret_cast<std::byte*>(values);
    float* end = values + problem_.depth;
    float gain = 1;
    if (problem_.epsilon) {
      load_loop(problem_.operands[first_left_].dtype)(left[0].data, left[0].column_stride, target,
                                                      1, problem_.depth);
      const float mean =
          std::transform_reduce(values, end, values, 0.0F) / static_cast<float>(problem_.depth);
      gain = 1 / std::sqrt(mean + std::bit_cast<float>(static_cast<uint32_t>(*problem_.epsilon)));
    }
    prologue_.write(left, {target, 0, 1}, {1, problem_.depth});
    std::transform(values, end, values, [gain](float x) { return x * gain; });
    const int64_t blocks = problem_.depth / problem_.block;
    std::fill_n(sums, blocks, 0.0F);
    sum_.along({target, problem_.block * 4, 1}, {blocks, problem_.block},
               reinterpret_cast<std::byte*>(sums));
    for (float* word = values; word < end; word += place_values_.size())
      std::transform(place_values_.begin(), place_values_.end(), word, word, std::multiplies<>());
  }

  QuantisedProblem problem_;
  Evaluator prologue_;
  Epilogue epilogue_;
  int first_left_, left_operands_;
  QuantisedLoop loop_;
  FoldLoops sum_ = fold_loops(Op::add, DType::f32);
  std::vector<float> place_values_;  // Their reciprocals.
};

}  // namespace

std::unique_ptr<Kernel> plan_quantised(Chooser& chooser, const Step& step) {
  return chooser.offer("panels") ? std::make_unique<QuantisedKernel>(step) : nullptr;
}

}  // namespace tilewright::cpu
