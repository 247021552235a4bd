// The microkernel for 2-, 4- and 8-bit weights: C[m, panel] = A[m, K] ((W - zero) * scale).
//
// A vector holds one word of weights for each of several columns, and is unpacked in registers.
//
//   for each block of K:
//     for each word of the block, and each weight i in a word:
//       sum += float(word & mask_i) * broadcast(A[row, k])
//     acc += (sum - zero * Σ A[row, the block]) * scale
//
// A weight is masked and not shifted, which saves an instruction: A has been divided by its place
// value beforehand. The zero point costs one multiplication for each block. Floats of 16 or
// 32 bits take the same way, with neither.
#include <bit>

#include "cpu/kernels/gemm/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/gemm/simd_quantised.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "cpu/kernels/common/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

constexpr int kWordBits = 32;
constexpr int64_t kWordsAhead = 64;  // Of each column, to prefetch.

template <int kBits, class D, class Words>
HWY_INLINE auto weights_in(D d, Words words, int i) {
  const hn::RebindToUnsigned<D> du;
  if constexpr (kBits == kWordBits) {
    return hn::BitCast(d, words);
  } else if constexpr (kBits == kWordBits / 2) {
    const auto halves =
        hn::TruncateTo(hn::Rebind<uint16_t, D>(), i == 0 ? words : hn::ShiftRight<kBits>(words));
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), halves));
  } else {
    const auto masked = (i + 1) * kBits == kWordBits
                            ? hn::ShiftRight<kWordBits - kBits>(words)
                            : hn::And(words, hn::Set(du, ((1U << kBits) - 1) << (kBits * i)));
    return hn::ConvertTo(d, hn::BitCast(hn::RebindToSigned<D>(), masked));
  }
}

template <int kBits, int kRows>
HWY_INLINE void multiply_packed(const QuantisedTile& tile, int64_t first_row, int64_t column) {
  constexpr int64_t kPanel = QuantisedMatmul::kPanel;
  constexpr int kInWord = kWordBits / kBits;
  constexpr int kStep = std::max(kInWord, QuantisedTile::kMr);
  constexpr bool kIsFloat = kBits >= kWordBits / 2;
  constexpr int kChains = QuantisedTile::kMr / kRows;  // They hide the latency of the sums.
  const hn::CappedTag<float, kPanel> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const int64_t k = tile.k;
  const int64_t blocks = k / tile.block;
  const float* a = tile.a + first_row * k;
  const uint32_t* words = tile.words + column;
  std::array<hn::Vec<decltype(d)>, kRows> acc;
  set_all(acc, hn::Zero(d));
  for (int64_t block = 0; block < blocks; ++block) {
    std::array<hn::Vec<decltype(d)>, QuantisedTile::kMr> sums;
    set_all(sums, hn::Zero(d));
    for (const float* end = a + tile.block; a != end;
         a += kStep, words += kStep / kInWord * kPanel) {
      HWY_UNROLL(16)
      for (int i = 0; i < kStep; ++i) {
        const uint32_t* word = words + i / kInWord * kPanel;
        if (i % kInWord == 0) hwy::Prefetch(word + kWordsAhead * kPanel);
        const auto weights = weights_in<kBits>(d, hn::LoadU(du, word), i % kInWord);
        HWY_UNROLL(4)
        for (int row = 0; row < kRows; ++row) {
          auto& sum = sums[row + i % kChains];
          sum = hn::MulAdd(weights, hn::Set(d, a[row * k + i]), sum);
        }
      }
    }
    for (int chain = 1; chain < kChains; ++chain) sums[0] = hn::Add(sums[0], sums[chain]);
    const int64_t place = block * kPanel + column;
    const auto zeros =
        tile.zeros ? hn::LoadU(d, tile.zeros + place) : hn::Set(d, 1U << (kBits - 1));
    HWY_UNROLL(4)
    for (int row = 0; row < kRows; ++row) {
      const auto a_sum = hn::Set(d, tile.a_sums[(first_row + row) * blocks + block]);
      acc[row] = hn::MulAdd(kIsFloat ? sums[row] : hn::NegMulAdd(zeros, a_sum, sums[row]),
                            hn::LoadU(d, tile.scales + place), acc[row]);
    }
  }
  for (int row = 0; row < kRows; ++row)
    hn::StoreU(acc[row], d, tile.c + (first_row + row) * tile.c_pitch + column);
}

template <int kBits>
void multiply_quantised(const QuantisedTile& tile) {
  constexpr int kRows = QuantisedTile::kMr;
  const auto lanes =
      static_cast<int64_t>(hn::Lanes(hn::CappedTag<float, QuantisedMatmul::kPanel>()));
  for (int64_t column = 0; column < QuantisedMatmul::kPanel; column += lanes) {
    int64_t row = 0;
    for (; row + kRows <= tile.m; row += kRows) multiply_packed<kBits, kRows>(tile, row, column);
    for (; row < tile.m; ++row) multiply_packed<kBits, 1>(tile, row, column);
  }
}

template <int kBits>
void unpack(const PackedPanel& panel, int64_t first, Extent extent, float* target, int64_t pitch) {
  constexpr int64_t kPanel = QuantisedMatmul::kPanel;
  constexpr int kInWord = kWordBits / kBits;
  const hn::CappedTag<float, kPanel> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const int block_shift = std::countr_zero(static_cast<uint64_t>(panel.block));
  for (int64_t k = first; k < first + extent.rows; k += kInWord, target += kInWord * pitch) {
    const uint32_t* row = panel.words + k / kInWord * kPanel;
    hwy::Prefetch(row + kWordsAhead * kPanel);
    for (int64_t column = 0; column < extent.columns; column += hn::Lanes(d)) {
      const int64_t place = (k >> block_shift) * kPanel + column;
      const auto scales = hn::LoadU(d, panel.scales + place);
      const auto zeros =
          panel.zeros ? hn::LoadU(d, panel.zeros + place) : hn::Set(d, 1U << (kBits - 1));
      auto words = hn::LoadU(du, row + column);
      HWY_UNROLL(4)
      for (int i = 0; i < kInWord; ++i, words = hn::ShiftRight<kBits>(words))
        hn::Store(hn::Mul(hn::Sub(weights_in<kBits>(d, words, 0), zeros), scales), d,
                  target + i * pitch + column);
    }
  }
}

}  // namespace

UnpackLoop find_unpack(int bits) {
  if (bits == 2) return unpack<2>;
  return bits == 4 ? unpack<4> : unpack<8>;
}

QuantisedLoop find_quantised(int bits) {
  if (bits == 2) return multiply_quantised<2>;
  if (bits > 8) return bits == 16 ? multiply_quantised<16> : multiply_quantised<32>;
  return bits == 4 ? multiply_quantised<4> : multiply_quantised<8>;
}

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_quantised);
HWY_EXPORT(find_unpack);

UnpackLoop unpack_loop(int bits) { return HWY_DYNAMIC_DISPATCH(find_unpack)(bits); }
QuantisedLoop quantised_loop(int bits) { return HWY_DYNAMIC_DISPATCH(find_quantised)(bits); }

}  // namespace tilewright::cpu
#endif
