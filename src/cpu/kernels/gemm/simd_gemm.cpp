// The GEMM microkernel, C[MR, NR] += A[MR, K] B[K, NR], and the packing of B for it.
//
// The whole tile of C stays in vector registers, so each load feeds several multiply-adds.
//
//   acc[MR][vectors] = 0
//   for k:
//     b = the NR elements of B[k]                 contiguous, in a packed panel
//     for each row:  acc[row] += broadcast(A[row, k]) * b
//   C += acc, or output = clamp(C + acc + bias + addend)
#include "cpu/kernels/gemm/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/gemm/simd_gemm.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "cpu/kernels/common/simd_halves.h"

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

// Six rows of sums, one row of B and one broadcast fill the registers: 16, or 32.
constexpr int kVectors = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) ? 4 : 2;

template <class T, int kRows, int kUsed, bool kIsRelaxed>
void microkernel(const MicroTile& tile) {
  const hn::ScalableTag<T> d;
  using V = hn::Vec<decltype(d)>;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const T* a = reinterpret_cast<const T*>(tile.a);
  const T* b = reinterpret_cast<const T*>(tile.b);
  T* const c = reinterpret_cast<T*>(tile.c);
  const int64_t a_pitch = tile.a_pitch;
  const int64_t b_pitch = tile.b_pitch;
  const int64_t c_pitch = tile.c_pitch;
  const bool accumulates = tile.accumulates;
  const std::byte* ahead = tile.b + tile.ahead;
  const int64_t ahead_step = tile.ahead_step;

  // Starting from zero lets the earlier sums arrive meanwhile, and shortens each chain of
  // roundings.
  std::array<std::array<V, kUsed>, kRows> acc;
  HWY_UNROLL(6)
  for (int row = 0; row < kRows; ++row) {
    hwy::Prefetch(c + row * c_pitch);
    HWY_UNROLL(4)
    for (int i = 0; i < kUsed; ++i) acc[row][i] = hn::Zero(d);
  }
  TILEWRIGHT_UNROLL_NATIVELY(4)
  for (const T* end = a + tile.k; a != end; ++a, b += b_pitch) {
    prefetch_line<0, 2>(ahead);
    ahead += ahead_step;
    std::array<V, kUsed> columns;
    HWY_UNROLL(4)
    for (int i = 0; i < kUsed; ++i) columns[i] = hn::LoadU(d, b + i * lanes);
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row) {
      const V broadcast = hn::Set(d, a[row * a_pitch]);
      HWY_UNROLL(4)
      for (int i = 0; i < kUsed; ++i)
        acc[row][i] = multiply_add<kIsRelaxed>(broadcast, columns[i], acc[row][i]);
    }
  }
  if constexpr (std::is_same_v<T, float>) {
    if (tile.epilogue) {
      const TileEpilogue e = *tile.epilogue;
      const V least = hn::Set(d, e.least);
      const V most = hn::Set(d, e.most);
      HWY_UNROLL(4)
      for (int i = 0; i < kUsed; ++i) {
        if (i * lanes >= e.columns) break;
        // Adding this changes nothing, not even the sign of a zero.
        const V bias = e.bias ? hn::LoadU(d, e.bias + i * lanes) : hn::Set(d, -0.0F);
        HWY_UNROLL(6)
        for (int row = 0; row < kRows; ++row) {
          V sum = acc[row][i];
          if (accumulates) sum = hn::Add(sum, hn::Load(d, c + row * c_pitch + i * lanes));
          sum = hn::Add(sum, bias);
          if (e.addend)
            sum = hn::Add(sum, hn::LoadU(d, e.addend + row * e.addend_pitch + i * lanes));
          hn::StoreU(clamp(sum, least, most), d, e.output + row * e.output_pitch + i * lanes);
        }
      }
      return;
    }
  }
  HWY_UNROLL(6)
  for (int row = 0; row < kRows; ++row) {
    HWY_UNROLL(4)
    for (int i = 0; i < kUsed; ++i) {
      T* place = c + row * c_pitch + i * lanes;
      hn::Store(accumulates ? hn::Add(acc[row][i], hn::Load(d, place)) : acc[row][i], d, place);
    }
  }
}

// A uint16_t holds an f16.
template <class D, class V>
HWY_INLINE hn::Vec<D> as_computed(D d, V stored) {
  if constexpr (std::is_same_v<hn::TFromV<V>, uint16_t>) {
    return from_halves(d, stored);
  } else {
    return stored;
  }
}

template <class T, bool kIsRelaxed, class Stored = T>
void multiply_row(const MicroTile& tile) {
  constexpr int kSums = GemmLoops::kRowPanels * kVectors;
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const T* a = reinterpret_cast<const T*>(tile.a);
  const hn::Rebind<Stored, decltype(d)> ds;
  const auto* b = reinterpret_cast<const Stored*>(tile.b);
  std::array<hn::Vec<decltype(d)>, kSums> acc;
  set_all(acc, hn::Zero(d));
  for (const T* end = a + tile.k; a != end; ++a, b += tile.b_pitch) {
    HWY_UNROLL(16)
    for (int i = 0; i < kSums; ++i) {
      const Stored* place = b + i / kVectors * tile.panel_pitch + i % kVectors * lanes;
      acc[i] =
          multiply_add<kIsRelaxed>(hn::Set(d, *a), as_computed(d, hn::LoadU(ds, place)), acc[i]);
    }
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kSums; ++i) {
    T* place = reinterpret_cast<T*>(tile.c) + i * lanes;
    hn::Store(tile.accumulates ? hn::Add(acc[i], hn::Load(d, place)) : acc[i], d, place);
  }
}

// Goes through a few rows together: each is a stream for the prefetcher, and a panel gets a longer
// run.
template <class T, class Stored = T>
void pack(const std::byte* source, int64_t pitch, Extent extent, std::byte* panels) {
  constexpr int64_t kBand = 4;
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const hn::Rebind<Stored, decltype(d)> ds;
  const int64_t width = kVectors * lanes;
  for (int64_t band = 0; band < extent.rows; band += kBand) {
    for (int64_t column = 0; column < extent.columns; column += width) {
      for (int64_t row = band; row < std::min(band + kBand, extent.rows); ++row) {
        const Stored* from = reinterpret_cast<const Stored*>(source) + row * pitch + column;
        T* to = reinterpret_cast<T*>(panels) + column * extent.rows + row * width;
        hwy::Prefetch(from + 2 * kBand * pitch);
        const int64_t rest = extent.columns - column;
        HWY_UNROLL(4)
        for (int64_t i = 0; i < width; i += lanes) {
          const auto values = rest >= width
                                  ? hn::LoadU(ds, from + i)
                                  : hn::LoadN(ds, from + i, std::max<int64_t>(rest - i, 0));
          hn::Store(as_computed(d, values), d, to + i);
        }
      }
    }
  }
}

template <class T>
void gemv(const std::byte* matrix, int64_t pitch, Extent extent, const std::byte* vector,
          std::byte* results) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const T* x = reinterpret_cast<const T*>(vector);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const T* a = reinterpret_cast<const T*>(matrix) + row * pitch;
    auto sum = hn::Zero(d);
    int64_t i = 0;
    for (; i + lanes <= extent.columns; i += lanes)
      sum = hn::MulAdd(hn::LoadU(d, a + i), hn::LoadU(d, x + i), sum);
    if (i < extent.columns)
      sum = hn::MulAdd(hn::LoadN(d, a + i, extent.columns - i),
                       hn::LoadN(d, x + i, extent.columns - i), sum);
    reinterpret_cast<T*>(results)[row] = hn::ReduceSum(d, sum);
  }
}

template <class T, bool kIsRelaxed = false>
GemmLoops loops_of() {
  return {.nr = kVectors * static_cast<int64_t>(hn::Lanes(hn::ScalableTag<T>())),
          .lanes = static_cast<int64_t>(hn::Lanes(hn::ScalableTag<T>())),
          .whole_panel = {microkernel<T, 1, kVectors, kIsRelaxed>,
                          microkernel<T, 2, kVectors, kIsRelaxed>,
                          microkernel<T, 3, kVectors, kIsRelaxed>,
                          microkernel<T, 4, kVectors, kIsRelaxed>,
                          microkernel<T, 5, kVectors, kIsRelaxed>,
                          microkernel<T, 6, kVectors, kIsRelaxed>},
          .narrow = {microkernel<T, 6, 1, kIsRelaxed>, microkernel<T, 6, 2, kIsRelaxed>,
                     microkernel<T, 6, std::min(3, kVectors), kIsRelaxed>},
          .one_row = multiply_row<T, kIsRelaxed>,
          .one_row_of_halves = multiply_row<float, kIsRelaxed, uint16_t>,
          .pack = pack<T>,
          .pack_halves = pack<float, uint16_t>,
          .gemv = gemv<T>};
}

}  // namespace

GemmLoops find_gemm(DType type) {
#ifdef __wasm_relaxed_simd__
  if (type == DType::f32 && has_relaxed_simd()) return loops_of<float, true>();
#endif
  return type == DType::f64 ? loops_of<double>() : loops_of<float>();
}

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_gemm);

GemmLoops gemm_loops(DType type) { return HWY_DYNAMIC_DISPATCH(find_gemm)(type); }

}  // namespace tilewright::cpu
#endif
