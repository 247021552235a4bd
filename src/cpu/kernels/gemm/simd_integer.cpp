// The integer GEMM microkernel: C[MR, NR] = A[MR, K] B[K, NR] in i32, with A of u8 and B of i8.
//
// A 32-bit lane holds a quad of K of one column of B, and meets the same quad of a row of A.
//
//   acc[MR][vectors] = 0
//   for each quad of K, and each row:
//     with VNNI:  acc += a0 b0 + a1 b1 + a2 b2 + a3 b3
//     without:    acc += (a0 + b1) (a1 + b0) + (a2 + b3) (a3 + b2)        in pairs of i16
//   C = acc - a_zero * b_sum - a_sum * b_zero
//
// The second is Winograd's inner product. It takes one multiplying instruction where widening alone
// takes two, and its excess, a0 a1 + a2 a3 and b0 b1 + b2 b3, is summed once for each row and each
// column. Both ways are exact. The instruction that multiplies bytes and adds pairs in 16 bits
// saturates, and so is not used.

// Only this file gains from the instruction set that has VNNI.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS TILEWRIGHT_UNUSED_TARGETS

#include <utility>

#include "cpu/kernels/gemm/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/gemm/simd_integer.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kPanel = IntegerMatmul::kPanel;
constexpr int kQuad = IntegerMatmul::kQuad;
constexpr bool kHasVnni = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;
// These fill the registers: 16, or 32.
constexpr int kMr = kHasVnni ? 6 : 4;
constexpr int kVectors = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) ? 4 : 2;
// What a quad of a packed row of A takes.
constexpr int kQuadWords = kHasVnni ? 1 : 2;

using Words = hn::CappedTag<int32_t, kPanel>;
using Halves = hn::Repartition<int16_t, Words>;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(Words()));

using Vector = hn::Vec<Words>;

HWY_INLINE Vector dot2(Vector a, Vector b) {
  return hn::WidenMulPairwiseAdd(Words(), hn::BitCast(Halves(), a), hn::BitCast(Halves(), b));
}
HWY_INLINE Vector add_halves(Vector a, Vector b) {
  return hn::BitCast(Words(), hn::Add(hn::BitCast(Halves(), a), hn::BitCast(Halves(), b)));
}

// Without VNNI, a quad becomes its even pair and its odd pair of i16.
RowTerms pack_row(const uint8_t* a, int64_t k, int32_t* packed) {
  const Words d;
  const hn::Repartition<uint8_t, Words> d8;
  const Vector low_bytes = hn::Set(d, 0x00FF00FF);
  const Vector ones = hn::Set(d, 0x00010001);
  Vector sum = hn::Zero(d);
  Vector pairs = hn::Zero(d);
  for (int64_t done = 0; done < k; done += kQuad * kLanes, packed += kQuadWords * kLanes) {
    const Vector quads = hn::BitCast(d, hn::LoadN(d8, a + done, k - done));
    const Vector even = hn::And(quads, low_bytes);
    const Vector odd = hn::And(hn::ShiftRight<8>(quads), low_bytes);
    sum = hn::Add(sum, dot2(add_halves(even, odd), ones));
    if constexpr (kHasVnni) {
      hn::StoreU(quads, d, packed);
    } else {
      pairs = hn::Add(pairs, dot2(even, odd));
      hn::StoreInterleaved2(even, odd, d, packed);
    }
  }
  return {.sum = hn::ReduceSum(d, sum), .pair_products = hn::ReduceSum(d, pairs)};
}

template <int kRows, int kUsed>
void microkernel(const IntegerTile& tile) {
  const Words d;
  std::array<const int32_t*, kUsed> columns;
  for (int i = 0; i < kUsed; ++i) {
    const int64_t n = tile.n + i * kLanes;
    columns[i] = tile.b + n / kPanel * (tile.quads + IntegerMatmul::kTerms) * kPanel + n % kPanel;
  }
  const int32_t* a = tile.a;
  const int64_t a_pitch = tile.a_pitch;
  const int64_t end = tile.quads * kPanel;

  std::array<std::array<Vector, kUsed>, kRows> acc;
  HWY_UNROLL(6)
  for (int row = 0; row < kRows; ++row) {
    HWY_UNROLL(4)
    for (int i = 0; i < kUsed; ++i) acc[row][i] = hn::Zero(d);
  }
  for (int64_t at = 0; at < end; at += kPanel, a += kQuadWords) {
    std::array<Vector, kUsed> b, b_even, b_odd;
    HWY_UNROLL(4)
    for (int i = 0; i < kUsed; ++i) {
      b[i] = hn::LoadU(d, columns[i] + at);
      const auto halves = hn::BitCast(Halves(), b[i]);
      b_even[i] = hn::BitCast(d, hn::ShiftRight<8>(hn::ShiftLeft<8>(halves)));
      b_odd[i] = hn::BitCast(d, hn::ShiftRight<8>(halves));
    }
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row) {
      const Vector first = hn::Set(d, a[row * a_pitch]);
      const Vector last = hn::Set(d, a[row * a_pitch + kQuadWords - 1]);
      HWY_UNROLL(4)
      for (int i = 0; i < kUsed; ++i) {
        Vector& sum = acc[row][i];
        if constexpr (kHasVnni) {
          sum =
              hn::SumOfMulQuadAccumulate(d, hn::BitCast(hn::Repartition<uint8_t, Words>(), first),
                                         hn::BitCast(hn::Repartition<int8_t, Words>(), b[i]), sum);
        } else {
          sum = hn::Add(sum, dot2(add_halves(first, b_odd[i]), add_halves(last, b_even[i])));
        }
      }
    }
  }
  HWY_UNROLL(6)
  for (int row = 0; row < kRows; ++row) {
    const RowTerms& terms = tile.a_terms[row];
    HWY_UNROLL(4)
    for (int i = 0; i < kUsed; ++i) {
      const auto term = [&](IntegerMatmul::Term number)
                            HWY_ATTR { return hn::LoadU(d, columns[i] + end + number * kPanel); };
      Vector excess = hn::Add(hn::Mul(hn::Set(d, terms.zero), term(IntegerMatmul::kSum)),
                              hn::Mul(hn::Set(d, terms.sum), term(IntegerMatmul::kZero)));
      if constexpr (!kHasVnni)
        excess = hn::Add(hn::Add(excess, hn::Set(d, terms.pair_products)),
                         term(IntegerMatmul::kPairProducts));
      hn::StoreU(hn::Sub(acc[row][i], excess), d, tile.c + row * tile.c_pitch + i * kLanes);
    }
  }
}

template <int kUsed, int... kRows>
IntegerLoops::ByRows by_rows(std::integer_sequence<int, kRows...>) {
  return {microkernel<kRows + 1, kUsed>...};
}

}  // namespace

IntegerLoops find_integer() {
  constexpr int kInPanel = std::min<int64_t>(kVectors, kPanel / kLanes);
  constexpr auto kRows = std::make_integer_sequence<int, kMr>();
  return {.mr = kMr,
          .nr = kVectors * kLanes,
          .quad_words = kQuadWords,
          .pack_row = pack_row,
          .wide = by_rows<kVectors>(kRows),
          .one_panel = by_rows<kInPanel>(kRows)};
}

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_integer);

IntegerLoops integer_loops() { return HWY_DYNAMIC_DISPATCH(find_integer)(); }

}  // namespace tilewright::cpu
#endif
