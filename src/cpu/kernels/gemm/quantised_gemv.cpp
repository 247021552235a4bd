// GEMV on 2-, 4- or 8-bit weights, quantised in blocks along K:
// C[M, N] = epilogue(A[M, K] ((W[K, N] - zero) * scale)), where A is the prologue.
//
//   for each band of rows of A that fits L2:
//     evaluate it once, with its sum over each block, and any fused RMS norm
//     for each task, which owns some panels of W:
//       C = epilogue(the band times each panel)                     simd_quantised.cpp
//
// Where the model allows it, 4-bit weights meet A in i8 instead: simd_integer.cpp. Otherwise many
// rows go to blocked_gemm.cpp. In a grouped GEMM, a band is a run of tiles that take the same
// matrix.
#include <climits>
#include <cmath>
#include <numeric>

#include "cpu/kernels/common/epilogue.h"
#include "cpu/kernels/gemm/loops.h"
#include "cpu/kernels/planner.h"
#include "cpu/kernels/reduce/loops.h"

namespace tilewright::cpu {

namespace {

using enum QuantisedProblem::Input;
constexpr int64_t kPanel = QuantisedMatmul::kPanel;
// A band of A stays in L2.
constexpr int64_t kRowsInBand = 32;
constexpr int64_t kQuantisedTaskMultiplies = 128 * kKiB;
constexpr int64_t kLeastTaskPanels = 4;
constexpr int kWordBits = 32;

class QuantisedGemv : public Kernel {
 public:
  QuantisedGemv(const Step& step, bool narrows)
      : problem_(step),
        prologue_(step.prologue, DType::f32),
        epilogue_(step),
        first_a_(static_cast<int>(step.inputs.size())),
        a_operands_(static_cast<int>(step.prologue.operands.size())),
        loop_(quantised_loop(problem_.bits)),
        narrowed_(narrows ? narrowed_loops() : NarrowedLoops()) {
    for (int shift = 0; shift < kWordBits; shift += problem_.bits)
      place_values_.push_back(problem_.bits > CHAR_BIT || shift + problem_.bits == kWordBits
                                  ? 1
                                  : 1 / static_cast<float>(1U << shift));
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const int64_t k = problem_.k;
    const int64_t blocks = k / problem_.block;
    const int64_t columns = problem_.n.count();
    for (int64_t first_row = 0, rows = 0; first_row < problem_.m.count(); first_row += rows) {
      const Band band = band_from(addresses, first_row);
      rows = band.rows;
      auto* a = reinterpret_cast<float*>(
          thread_memory(Use::shared, rows * ((k + 2 * blocks) * sizeof(float) + k)));
      float* a_sums = a + rows * k;
      float* a_scales = a_sums + rows * blocks;
      auto* bytes = reinterpret_cast<int8_t*>(a_scales + rows * blocks);
      pool.run(band.first_column ? rows : 0, [&](int64_t row) {
        prepare(addresses, first_row + row, a + row * k);
        if (!narrowed_.narrow) return divide_by_places(a + row * k, a_sums + row * blocks);
        narrowed_.narrow(a + row * k, blocks, problem_.block, bytes + row * k,
                         a_scales + row * blocks, a_sums + row * blocks);
      });

      const int64_t width = round_up(
          std::max<int64_t>(kQuantisedTaskMultiplies / (rows * k), kLeastTaskPanels * kPanel),
          kPanel);
      pool.run(ceil_div(columns, width), [&](int64_t task) {
        std::byte* sums = thread_memory(Use::results, rows * width * sizeof(float));
        const int64_t first = task * width;
        const int64_t count = std::min(width, columns - first);
        if (!band.first_column) std::fill_n(reinterpret_cast<float*>(sums), rows * width, 0.0F);
        for (int64_t n = first; band.first_column && n < first + count; n += kPanel) {
          const int64_t column = *band.first_column + n;
          const auto by_block = [&](int input) {
            return reinterpret_cast<const float*>(addresses[input]) + column * blocks;
          };
          const QuantisedTile tile{.a = narrowed_.narrow ? a_scales : a,
                                   .a_sums = a_sums,
                                   .words = reinterpret_cast<const uint32_t*>(addresses[kWeights]) +
                                            column * (k / std::ssize(place_values_)),
                                   .scales = by_block(kScales),
                                   .zeros = problem_.has_zeros ? by_block(kZeros) : nullptr,
                                   .c = reinterpret_cast<float*>(sums) + (n - first),
                                   .m = rows,
                                   .k = k,
                                   .block = problem_.block,
                                   .c_pitch = width};
          narrowed_.narrow ? narrowed_.multiply({tile, bytes}) : loop_(tile);
        }
        epilogue_.write(
            {sums, width, 1}, {rows, count}, problem_.operands, addresses, problem_.m, problem_.n,
            [&](int i) { return problem_.m.offset(i, first_row) + problem_.n.offset(i, first); });
      });
    }
  }

 private:
  struct Band {
    int64_t rows;
    std::optional<int64_t> first_column;  // Among those of all the matrices. Absent for zeros.
  };

  Band band_from(const Addresses& addresses, int64_t row) const {
    const int64_t most = std::min(kRowsInBand, problem_.m.count() - row);
    const int64_t tile = problem_.tile_rows;
    if (tile == 0) return {most, 0};
    const auto* choices =
        reinterpret_cast<const uint32_t*>(addresses[problem_.choices]) + row / tile;
    int64_t rows = tile;
    while (rows < most && choices[rows / tile] == choices[0]) rows += tile;
    if (choices[0] >= problem_.matrices) return {rows, std::nullopt};
    return {rows, choices[0] * problem_.panels * kPanel};
  }

  void prepare(const Addresses& addresses, int64_t row, float* values) const {
    const Patches a = patches_of(problem_.operands, addresses, first_a_, a_operands_, problem_.m,
                                 problem_.n, [&](int i) { return problem_.m.offset(i, row); });
    auto* target = reinterpret_cast<std::byte*>(values);
    float* end = values + problem_.k;
    float gain = 1;
    if (problem_.epsilon) {
      load_loop(problem_.operands[first_a_].dtype)(a[0].data, a[0].column_stride, target, 1,
                                                   problem_.k);
      const float mean =
          std::transform_reduce(values, end, values, 0.0F) / static_cast<float>(problem_.k);
      gain = 1 / std::sqrt(mean + std::bit_cast<float>(static_cast<uint32_t>(*problem_.epsilon)));
    }
    prologue_.write(a, {target, 0, 1}, {1, problem_.k});
    std::transform(values, end, values, [gain](float x) { return x * gain; });
  }

  // Makes a row of A as QuantisedTile wants it.
  void divide_by_places(float* values, float* sums) const {
    const float* end = values + problem_.k;
    const int64_t blocks = problem_.k / problem_.block;
    std::fill_n(sums, blocks, 0.0F);
    sum_.along({reinterpret_cast<std::byte*>(values), problem_.block * size_of(DType::f32), 1},
               {blocks, problem_.block}, reinterpret_cast<std::byte*>(sums));
    for (float* word = values; word < end; word += place_values_.size())
      std::transform(place_values_.begin(), place_values_.end(), word, word, std::multiplies<>());
  }

  QuantisedProblem problem_;
  Evaluator prologue_;
  Epilogue epilogue_;
  int first_a_, a_operands_;
  QuantisedLoop loop_;
  NarrowedLoops narrowed_;
  ReduceLoops sum_ = reduce_loops(Op::add, DType::f32);
  std::vector<float> place_values_;  // Their reciprocals.
};

}  // namespace

std::unique_ptr<Kernel> plan_quantised(Chooser& chooser, const Step& step, int threads) {
  constexpr int64_t kLeastNarrowedBlock = 32;
  const QuantisedProblem problem(step);
  if (problem.may_narrow && problem.bits == 4 && problem.block >= kLeastNarrowedBlock &&
      narrowed_loops().narrow && chooser.offer("int8 panels"))
    return std::make_unique<QuantisedGemv>(step, true);
  // Past one tile of rows, dequantising each weight once costs less than doing so for each tile.
  if (problem.is_plain_product && problem.m.count() > QuantisedTile::kMr) {
    if (auto kernel = plan_packed_gemm(chooser, step, threads)) return kernel;
  }
  return chooser.offer("panels") ? std::make_unique<QuantisedGemv>(step, false) : nullptr;
}

}  // namespace tilewright::cpu
