// The innermost loop of matrix products.
#include "cpu/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd_product.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Six rows of sums, one row of the right factor and one broadcast fill the registers: 16, or 32.
constexpr int kVectors = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) ? 4 : 2;

template <class T, int kRows, int kUsed>
void multiply(const Panel& panel) {
  const hn::ScalableTag<T> d;
  using V = hn::Vec<decltype(d)>;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const T* left = reinterpret_cast<const T*>(panel.left);
  const T* right = reinterpret_cast<const T*>(panel.right);
  T* const target = reinterpret_cast<T*>(panel.sums);
  const int64_t left_pitch = panel.left_pitch;
  const int64_t right_pitch = panel.right_pitch;
  const int64_t sums_pitch = panel.sums_pitch;
  const bool accumulates = panel.accumulates;
  const std::byte* ahead = panel.right + panel.ahead;
  const int64_t ahead_step = panel.ahead_step;

  // Starting from zero lets the earlier sums arrive meanwhile, and shortens each chain of
  // roundings.
  std::array<std::array<V, kUsed>, kRows> sums;
  HWY_UNROLL(6)
  for (int row = 0; row < kRows; ++row) {
    hwy::Prefetch(target + row * sums_pitch);
    HWY_UNROLL(4)
    for (int i = 0; i < kUsed; ++i) sums[row][i] = hn::Zero(d);
  }
  HWY_UNROLL(4)
  for (const T* end = left + panel.depth; left != end; ++left, right += right_pitch) {
    __builtin_prefetch(ahead, 0, 2);
    ahead += ahead_step;
    std::array<V, kUsed> columns;
    HWY_UNROLL(4)
    for (int i = 0; i < kUsed; ++i) columns[i] = hn::LoadU(d, right + i * lanes);
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row) {
      const V factor = hn::Set(d, left[row * left_pitch]);
      HWY_UNROLL(4)
      for (int i = 0; i < kUsed; ++i) sums[row][i] = hn::MulAdd(factor, columns[i], sums[row][i]);
    }
  }
  HWY_UNROLL(6)
  for (int row = 0; row < kRows; ++row) {
    HWY_UNROLL(4)
    for (int i = 0; i < kUsed; ++i) {
      T* place = target + row * sums_pitch + i * lanes;
      hn::Store(accumulates ? hn::Add(sums[row][i], hn::Load(d, place)) : sums[row][i], d, place);
    }
  }
}

// Goes through a few rows together: each is a stream for the prefetcher, and a panel gets a longer
// run.
template <class T>
void pack(const std::byte* source, int64_t pitch, Extent extent, std::byte* panels) {
  constexpr int64_t kBand = 4;
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int64_t width = kVectors * lanes;
  for (int64_t band = 0; band < extent.rows; band += kBand) {
    for (int64_t column = 0; column < extent.columns; column += width) {
      for (int64_t row = band; row < std::min(band + kBand, extent.rows); ++row) {
        const T* from = reinterpret_cast<const T*>(source) + row * pitch + column;
        T* to = reinterpret_cast<T*>(panels) + column * extent.rows + row * width;
        hwy::Prefetch(from + 2 * kBand * pitch);
        const int64_t rest = extent.columns - column;
        for (int64_t i = 0; i < width; i += lanes) {
          hn::Store(rest >= width ? hn::LoadU(d, from + i)
                                  : hn::LoadN(d, from + i, std::max<int64_t>(rest - i, 0)),
                    d, to + i);
        }
      }
    }
  }
}

template <class T>
void dots(const std::byte* matrix, int64_t pitch, Extent extent, const std::byte* vector,
          std::byte* products) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const T* right = reinterpret_cast<const T*>(vector);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const T* left = reinterpret_cast<const T*>(matrix) + row * pitch;
    auto sum = hn::Zero(d);
    int64_t i = 0;
    for (; i + lanes <= extent.columns; i += lanes)
      sum = hn::MulAdd(hn::LoadU(d, left + i), hn::LoadU(d, right + i), sum);
    if (i < extent.columns)
      sum = hn::MulAdd(hn::LoadN(d, left + i, extent.columns - i),
                       hn::LoadN(d, right + i, extent.columns - i), sum);
    reinterpret_cast<T*>(products)[row] = hn::ReduceSum(d, sum);
  }
}

// A weight is masked and not shifted, since the left factor makes up for its place. The zero point
// is taken off once for each block.
template <int kBits, int kRows>
HWY_INLINE void multiply_packed(const QuantisedPanel& panel, int64_t first_row, int64_t column) {
  constexpr int64_t kPanel = QuantisedMatmul::kPanel;
  constexpr int kInWord = 32 / kBits;
  constexpr int kChains = QuantisedPanel::kRows / kRows;  // They hide the latency of the sums.
  const hn::CappedTag<float, kPanel> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const hn::RebindToSigned<decltype(d)> di;
  const int64_t depth = panel.depth;
  const int64_t blocks = depth / panel.block;
  const float* left = panel.left + first_row * depth;
  const uint32_t* words = panel.words + column;
  std::array<hn::Vec<decltype(d)>, kRows> totals;
  totals.fill(hn::Zero(d));
  for (int64_t block = 0; block < blocks; ++block) {
    std::array<hn::Vec<decltype(d)>, QuantisedPanel::kRows> sums;
    sums.fill(hn::Zero(d));
    for (const float* end = left + panel.block; left != end; left += kInWord, words += kPanel) {
      hwy::Prefetch(words + 64 * kPanel);
      const auto word = hn::LoadU(du, words);
      HWY_UNROLL(16)
      for (int i = 0; i < kInWord; ++i) {
        const auto weights = hn::ConvertTo(
            d, hn::BitCast(di, i + 1 == kInWord ? hn::ShiftRight<32 - kBits>(word)
                                                : hn::And(word, hn::Set(du, ((1U << kBits) - 1)
                                                                                << (kBits * i)))));
        HWY_UNROLL(4)
        for (int row = 0; row < kRows; ++row) {
          auto& sum = sums[row + i % kChains];
          sum = hn::MulAdd(weights, hn::Set(d, left[row * depth + i]), sum);
        }
      }
    }
    for (int chain = 1; chain < kChains; ++chain) sums[0] = hn::Add(sums[0], sums[chain]);
    const int64_t place = block * kPanel + column;
    const auto zeros =
        panel.zeros ? hn::LoadU(d, panel.zeros + place) : hn::Set(d, 1 << (kBits - 1));
    HWY_UNROLL(4)
    for (int row = 0; row < kRows; ++row) {
      const auto left_sum = hn::Set(d, panel.left_sums[(first_row + row) * blocks + block]);
      totals[row] = hn::MulAdd(hn::NegMulAdd(zeros, left_sum, sums[row]),
                               hn::LoadU(d, panel.scales + place), totals[row]);
    }
  }
  for (int row = 0; row < kRows; ++row)
    hn::StoreU(totals[row], d, panel.sums + (first_row + row) * panel.sums_pitch + column);
}

template <int kBits>
void multiply_quantised(const QuantisedPanel& panel) {
  constexpr int kRows = QuantisedPanel::kRows;
  const auto lanes =
      static_cast<int64_t>(hn::Lanes(hn::CappedTag<float, QuantisedMatmul::kPanel>()));
  for (int64_t column = 0; column < QuantisedMatmul::kPanel; column += lanes) {
    int64_t row = 0;
    for (; row + kRows <= panel.rows; row += kRows)
      multiply_packed<kBits, kRows>(panel, row, column);
    for (; row < panel.rows; ++row) multiply_packed<kBits, 1>(panel, row, column);
  }
}

template <class T>
ProductLoops loops_of() {
  return {kVectors * static_cast<int64_t>(hn::Lanes(hn::ScalableTag<T>())),
          {multiply<T, 1, kVectors>, multiply<T, 2, kVectors>, multiply<T, 3, kVectors>,
           multiply<T, 4, kVectors>, multiply<T, 5, kVectors>, multiply<T, 6, kVectors>},
          multiply<T, 6, kVectors / 2>,
          pack<T>,
          dots<T>};
}

}  // namespace

ProductLoops find_product(DType type) {
  return type == DType::f64 ? loops_of<double>() : loops_of<float>();
}

QuantisedLoop find_quantised(int bits) {
  if (bits == 2) return multiply_quantised<2>;
  return bits == 4 ? multiply_quantised<4> : multiply_quantised<8>;
}

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_product);
HWY_EXPORT(find_quantised);

ProductLoops product_loops(DType type) { return HWY_DYNAMIC_DISPATCH(find_product)(type); }
QuantisedLoop quantised_loop(int bits) { return HWY_DYNAMIC_DISPATCH(find_quantised)(bits); }

}  // namespace tilewright::cpu
#endif
