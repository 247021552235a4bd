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

#include "cpu/kernels/common/simd_halves.h"

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

constexpr int kWordBits = 32;
constexpr int64_t kWordsAhead = 64;  // Of each column, to prefetch.

constexpr int64_t kPanel = QuantisedMatmul::kPanel;
using Columns = hn::CappedTag<float, kPanel>;
constexpr auto kLanes = static_cast<int>(hn::MaxLanes(Columns()));

using Words = hn::Vec<hn::RebindToSigned<Columns>>;

HWY_INLINE Words load_words(const uint32_t* words) {
  return hn::LoadU(hn::DFromV<Words>(), reinterpret_cast<const int32_t*>(words));
}

// The bits of a word's first weight. If Clang knew them, it would convert weights as unsigned
// numbers, for which a WebAssembly engine on x86 needs eight instructions.
template <int kBits>
HWY_INLINE Words first_mask() {
  const std::conditional_t<HWY_ARCH_WASM, volatile int32_t, int32_t> mask =
      static_cast<int32_t>((int64_t{1} << kBits) - 1);
  return hn::Set(hn::DFromV<Words>(), int32_t{mask});
}

// A word's last weight is shifted down, since its top bit would be a sign. The others stay in
// place, under `mask`.
template <int kBits>
HWY_INLINE hn::Vec<Columns> weights_in(Words words, Words mask, bool is_last) {
  const Columns d;
  if constexpr (kBits == kWordBits) {
    return hn::BitCast(d, words);
  } else if constexpr (kBits == kWordBits / 2) {
    return from_wide_halves(d,
                            hn::ShiftRight<kBits>(is_last ? words : hn::ShiftLeft<kBits>(words)));
  } else {
    return hn::ConvertTo(d,
                         hn::And(is_last ? hn::ShiftRight<kWordBits - kBits>(words) : words, mask));
  }
}

// Several rows share each unpacked vector. A single row takes the whole panel, whose vectors share
// each element of A.
template <int kBits, int kRows, bool kIsRelaxed>
HWY_INLINE void multiply_packed(const QuantisedTile& tile, int64_t first_row, int64_t column) {
  constexpr int kInWord = kWordBits / kBits;
  constexpr int kStep = std::max(kInWord, QuantisedTile::kMr);
  constexpr bool kIsFloat = kBits >= kWordBits / 2;
  constexpr int kVectors = kRows == 1 ? kPanel / kLanes : 1;
  constexpr int kSums = kRows * kVectors;
  constexpr int kChains = std::max(QuantisedTile::kMr / kSums, 1);  // They hide the sums' latency.
  const Columns d;
  const int64_t k = tile.k;
  const int64_t blocks = k / tile.block;
  const float* a = tile.a + first_row * k;
  const uint32_t* words = tile.words + column;
  const Words lowest = first_mask<kBits>();
  std::array<hn::Vec<Columns>, kSums> acc;
  set_all(acc, hn::Zero(d));
  for (int64_t block = 0; block < blocks; ++block) {
    std::array<hn::Vec<Columns>, size_t{kSums} * kChains> sums;
    set_all(sums, hn::Zero(d));
    for (const float* end = a + tile.block; a != end;
         a += kStep, words += kStep / kInWord * kPanel) {
      HWY_UNROLL(4)
      for (int first = 0; first < kStep; first += kInWord) {
        const uint32_t* row = words + first / kInWord * kPanel;
        hwy::Prefetch(row + kWordsAhead * kPanel);
        std::array<Words, kVectors> word;
        HWY_UNROLL(4)
        for (int j = 0; j < kVectors; ++j) word[j] = load_words(row + j * kLanes);
        const auto add = [&](int i, Words mask, bool is_last) HWY_ATTR {
          HWY_UNROLL(4)
          for (int j = 0; j < kSums; ++j) {
            auto& sum = sums[j + i % kChains * kSums];
            sum = multiply_add<kIsRelaxed>(weights_in<kBits>(word[j % kVectors], mask, is_last),
                                           hn::Set(d, a[j / kVectors * k + i]), sum);
          }
        };
        Words mask = lowest;
        TILEWRIGHT_UNROLL_NATIVELY(16)
        for (int i = 0; i < kInWord - 1; ++i, mask = hn::ShiftLeft<kBits % kWordBits>(mask))
          add(first + i, mask, false);
        add(first + kInWord - 1, lowest, true);
      }
    }
    HWY_UNROLL(4)
    for (int j = kSums; j < kSums * kChains; ++j)
      sums[j % kSums] = hn::Add(sums[j % kSums], sums[j]);
    HWY_UNROLL(4)
    for (int j = 0; j < kSums; ++j) {
      const int64_t place = block * kPanel + column + j % kVectors * kLanes;
      if constexpr (!kIsFloat) {
        sums[j] = hn::NegMulAdd(
            tile.zeros ? hn::LoadU(d, tile.zeros + place) : hn::Set(d, 1U << (kBits - 1)),
            hn::Set(d, tile.a_sums[(first_row + j / kVectors) * blocks + block]), sums[j]);
      }
      acc[j] = multiply_add<kIsRelaxed>(sums[j], hn::LoadU(d, tile.scales + place), acc[j]);
    }
  }
  HWY_UNROLL(4)
  for (int j = 0; j < kSums; ++j)
    hn::StoreU(acc[j], d,
               tile.c + (first_row + j / kVectors) * tile.c_pitch + column + j % kVectors * kLanes);
}

template <int kBits, bool kIsRelaxed>
void multiply_quantised(const QuantisedTile& given) {
  constexpr int kRows = QuantisedTile::kMr;
  const QuantisedTile tile = given;
  int64_t row = 0;
  for (; row + kRows <= tile.m; row += kRows) {
    for (int64_t column = 0; column < kPanel; column += kLanes)
      multiply_packed<kBits, kRows, kIsRelaxed>(tile, row, column);
  }
  for (; row < tile.m; ++row) multiply_packed<kBits, 1, kIsRelaxed>(tile, row, 0);
}

template <bool kIsRelaxed>
QuantisedLoop quantised_of(int bits) {
  switch (bits) {
    case 2: return multiply_quantised<2, kIsRelaxed>;
    case 4: return multiply_quantised<4, kIsRelaxed>;
    case 8: return multiply_quantised<8, kIsRelaxed>;
    case 16: return multiply_quantised<16, kIsRelaxed>;
    default: return multiply_quantised<32, kIsRelaxed>;
  }
}

template <int kBits>
void unpack(const PackedPanel& panel, int64_t first, Extent extent, float* target, int64_t pitch) {
  constexpr int kInWord = kWordBits / kBits;
  const Columns d;
  const Words mask = first_mask<kBits>();
  const int block_shift = std::countr_zero(static_cast<uint64_t>(panel.block));
  for (int64_t k = first; k < first + extent.rows; k += kInWord, target += kInWord * pitch) {
    const uint32_t* row = panel.words + k / kInWord * kPanel;
    hwy::Prefetch(row + kWordsAhead * kPanel);
    for (int64_t column = 0; column < extent.columns; column += hn::Lanes(d)) {
      const int64_t place = (k >> block_shift) * kPanel + column;
      const auto scales = hn::LoadU(d, panel.scales + place);
      const auto zeros =
          panel.zeros ? hn::LoadU(d, panel.zeros + place) : hn::Set(d, 1U << (kBits - 1));
      auto words = load_words(row + column);
      HWY_UNROLL(16)
      for (int i = 0; i < kInWord; ++i, words = hn::ShiftRight<kBits>(words))
        hn::Store(hn::Mul(hn::Sub(weights_in<kBits>(words, mask, false), zeros), scales), d,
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
#ifdef __wasm_relaxed_simd__
  if (has_relaxed_simd()) return quantised_of<true>(bits);
#endif
  return quantised_of<false>(bits);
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
