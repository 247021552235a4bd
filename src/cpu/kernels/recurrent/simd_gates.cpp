// The product in one step of a recurrent layer. A few vectors of sums for each of a few rows stay in
// registers while the weights stream past them.
#include "cpu/kernels/recurrent/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/recurrent/simd_gates.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kPanel = Recurrent::kPanel;
constexpr hn::CappedTag<float, kPanel> kFloats;
constexpr int kManyRows = 3;  // With four vectors each, their sums fit 16 registers.

template <int kRows, int kVectors>
void multiply_strip(const GateTile<float>& tile, int64_t row, int64_t column) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(kFloats));
  std::array<hn::Vec<decltype(kFloats)>, size_t{kRows} * kVectors> sums;
  sums.fill(hn::Zero(kFloats));
  const float* weights = tile.weights + column;
  const float* hidden = tile.hidden + row * tile.row_pitch;
  for (int64_t k = 0; k < tile.k; ++k, weights += tile.weight_pitch) {
    HWY_UNROLL(3)
    for (int i = 0; i < kRows; ++i) {
      const auto value = hn::Set(kFloats, hidden[i * tile.row_pitch + k]);
      HWY_UNROLL(4)
      for (int j = 0; j < kVectors; ++j)
        sums[i * kVectors + j] =
            hn::MulAdd(value, hn::LoadU(kFloats, weights + j * lanes), sums[i * kVectors + j]);
    }
  }
  HWY_UNROLL(12)
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int64_t place = column + i % kVectors * lanes;
    hn::StoreU(sums[i], kFloats,
               tile.sums + place / kPanel * tile.gate_pitch + (row + i / kVectors) * tile.row_pitch +
                   place % kPanel);
  }
}

template <int kVectors>
void multiply_by_strips(const GateTile<float>& tile) {
  const auto width = static_cast<int64_t>(kVectors * hn::Lanes(kFloats));
  for (int64_t column = 0; column < tile.gates * kPanel; column += width) {
    int64_t row = 0;
    for (; row + kManyRows <= tile.rows; row += kManyRows)
      multiply_strip<kManyRows, kVectors>(tile, row, column);
    for (; row < tile.rows; ++row) multiply_strip<1, kVectors>(tile, row, column);
  }
}

void multiply_gates(const GateTile<float>& tile) {
  const int64_t vectors = tile.gates * kPanel / static_cast<int64_t>(hn::Lanes(kFloats));
  if (vectors % 4 == 0) return multiply_by_strips<4>(tile);
  if (vectors % 3 == 0) return multiply_by_strips<3>(tile);
  vectors % 2 == 0 ? multiply_by_strips<2>(tile) : multiply_by_strips<1>(tile);
}

}  // namespace

GateLoop find_gates() { return multiply_gates; }

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_gates);

GateLoop gate_loop() { return HWY_DYNAMIC_DISPATCH(find_gates)(); }

}  // namespace tilewright::cpu
#endif
