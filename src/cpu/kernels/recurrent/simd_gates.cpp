// The product in one step of a recurrent layer. A few vectors of sums for each of a few rows stay
// in registers while the weights stream past them.
#include "cpu/kernels/recurrent/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/recurrent/simd_gates.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/highway.h>

#include "cpu/kernels/common/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanel = Recurrent::kPanel;
constexpr hn::CappedTag<float, kPanel> kFloats;

template <int kRows, int kVectors>
void multiply_strip(const GateTile<float>& tile, int64_t row, int64_t column) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(kFloats));
  std::array<hn::Vec<decltype(kFloats)>, size_t{kRows} * kVectors> sums;
  set_all(sums, hn::Zero(kFloats));
  const float* weights = tile.weights + column;
  const float* hidden = tile.hidden + row * tile.row_pitch;
  for (int64_t k = 0; k < tile.k; ++k, weights += tile.weight_pitch) {
    std::array<hn::Vec<decltype(kFloats)>, kRows> values;
    HWY_UNROLL(6)
    for (int i = 0; i < kRows; ++i) values[i] = hn::Set(kFloats, hidden[i * tile.row_pitch + k]);
    HWY_UNROLL(8)
    for (int j = 0; j < kVectors; ++j) {
      const auto weight = hn::LoadU(kFloats, weights + j * lanes);
      HWY_UNROLL(6)
      for (int i = 0; i < kRows; ++i)
        sums[i * kVectors + j] = hn::MulAdd(values[i], weight, sums[i * kVectors + j]);
    }
  }
  HWY_UNROLL(24)
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int64_t place = column + i % kVectors * lanes;
    hn::StoreU(sums[i], kFloats,
               tile.sums + place / kPanel * tile.gate_pitch +
                   (row + i / kVectors) * tile.row_pitch + place % kPanel);
  }
}

// As many rows as it can from `first` on, in sets of kRows. Gives the first that is left.
template <int kRows, int kVectors>
int64_t multiply_rows(const GateTile<float>& tile, int64_t first) {
  const auto width = static_cast<int64_t>(kVectors * hn::Lanes(kFloats));
  const int64_t end = tile.rows - (tile.rows - first) % kRows;
  for (int64_t column = 0; column < tile.gates * kPanel; column += width) {
    for (int64_t row = first; row < end; row += kRows)
      multiply_strip<kRows, kVectors>(tile, row, column);
  }
  return end;
}

// Twelve sums fit 16 registers, and eight hide their latency.
void multiply_gates(const GateTile<float>& tile) {
  const int64_t vectors = tile.gates * kPanel / static_cast<int64_t>(hn::Lanes(kFloats));
  if (vectors % 4 == 0) {
    const int64_t left = multiply_rows<3, 4>(tile, 0);
    vectors % 8 == 0 ? multiply_rows<1, 8>(tile, left) : multiply_rows<1, 4>(tile, left);
  } else if (vectors % 3 == 0) {
    const int64_t left = multiply_rows<3, 3>(tile, 0);
    vectors % 6 == 0 ? multiply_rows<1, 6>(tile, left) : multiply_rows<1, 3>(tile, left);
  } else {
    const int64_t left = multiply_rows<6, 1>(tile, 0);
    vectors % 2 == 0 ? multiply_rows<1, 2>(tile, left) : multiply_rows<1, 1>(tile, left);
  }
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
