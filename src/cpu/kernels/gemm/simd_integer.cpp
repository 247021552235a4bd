// The integer GEMM microkernel: C[MR, NR] = A[MR, K] B[K, NR] in i32, with A of u8 and B of i8.
//
// A 32-bit lane holds a quad of K of one column of B, and meets the same quad of a row of A.
//
//   acc[MR][vectors] = 0
//   for each quad of K, and each row:
//     with a dot product, as VNNI and Arm have:  acc += a0 b0 + a1 b1 + a2 b2 + a3 b3
//     without:    acc += (a0 + b1) (a1 + b0) + (a2 + b3) (a3 + b2)        in pairs of i16
//   C = acc - a_zero * b_sum - a_sum * b_zero
//
// The second is Winograd's inner product. It takes one multiplying instruction where widening alone
// takes two, and its excess, a0 a1 + a2 a3 and b0 b1 + b2 b3, is summed once for each row and each
// column. Both ways are exact. So is x86's instruction that multiplies bytes and adds pairs in 16
// bits, but only where no sum can saturate: on weights of at most 64 in size, as a quantiser's
// `reduce_range` gives, and on 4-bit ones, at the end of this file.

// Only this file gains from the instruction set that has VNNI.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS TILEWRIGHT_UNUSED_TARGETS

#include <hwy/x86_cpuid.h>

#include <utility>

#include "cpu/kernels/gemm/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/gemm/simd_integer.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/highway.h>

#include "cpu/kernels/common/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanel = IntegerMatmul::kPanel;
constexpr int kQuad = IntegerMatmul::kQuad;
// The instruction for a quad. Arm's takes two signed factors, and Highway has no target for the
// VNNI that came to AVX2. Small weights can go by `pairs`, in three. WebAssembly's relaxed
// instruction stands for `pairs` or for `arm`, as the engine reads its first factor.
enum class Dot : uint8_t { none, pairs, vnni, avx_vnni, arm };
#ifdef __ARM_FEATURE_DOTPROD
constexpr Dot kTargetDot = Dot::arm;
#else
constexpr Dot kTargetDot = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL ? Dot::vnni : Dot::none;
#endif
// These fill the registers: 16, or 32.
template <Dot kDot>
constexpr int kMr = kDot == Dot::none || kDot == Dot::pairs ? 4 : 6;
constexpr int kVectors = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) ? 4 : 2;
// What a quad of a packed row of A takes.
template <Dot kDot>
constexpr int kQuadWords = kDot == Dot::none ? 2 : 1;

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

// For a loop's sums. GCC otherwise copies each to and fro in every round, since the intrinsics see
// lanes of another width than their type has.
#if HWY_ARCH_X86 && !HWY_COMPILER_MSVC && HWY_TARGET <= HWY_SSE2
using Sum [[gnu::vector_size(sizeof(Vector))]] = int32_t;
HWY_INLINE Sum as_sum(Vector x) { return reinterpret_cast<Sum>(x.raw); }
HWY_INLINE Vector as_vector(Sum x) { return Vector{reinterpret_cast<decltype(Vector::raw)>(x)}; }
#else
using Sum = Vector;
HWY_INLINE Sum as_sum(Vector x) { return x; }
HWY_INLINE Vector as_vector(Sum x) { return x; }
#endif

// Of bytes, in i16. The first factor has no sign.
[[maybe_unused]] HWY_INLINE Vector small_dot2(Vector a, Vector b) {
  return hn::BitCast(Words(), hn::SatWidenMulPairwiseAdd(
                                  Halves(), hn::BitCast(hn::Repartition<uint8_t, Words>(), a),
                                  hn::BitCast(hn::Repartition<int8_t, Words>(), b)));
}
HWY_INLINE Vector sum_halves(Vector x) { return dot2(x, hn::Set(Words(), 0x00010001)); }

// The first factor has no sign, or no top bit.
template <Dot kDot>
HWY_INLINE Vector dot4(Vector a, Vector b, Vector sum) {
#ifdef __wasm_relaxed_simd__
  return Vector{__builtin_wasm_relaxed_dot_i8x16_i7x16_add_s_i32x4(b.raw, a.raw, sum.raw)};
#endif
  if constexpr (kDot == Dot::pairs) return hn::Add(sum, sum_halves(small_dot2(a, b)));
#if HWY_TARGET == HWY_AVX2 && !HWY_COMPILER_MSVC
  if constexpr (kDot == Dot::avx_vnni) {
    Sum total = as_sum(sum);
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total) : "x"(a.raw), "x"(b.raw));
    return as_vector(total);
  }
#endif
  using First = std::conditional_t<kDot == Dot::arm, int8_t, uint8_t>;
  return hn::SumOfMulQuadAccumulate(Words(), hn::BitCast(hn::Repartition<First, Words>(), a),
                                    hn::BitCast(hn::Repartition<int8_t, Words>(), b), sum);
}

// Without a dot product, a quad becomes its even pair and its odd pair of i16. For Arm's, the bytes
// and their zero point all lose 128.
template <Dot kDot>
void pack_rows(const ByteRows& given, int32_t* packed, int64_t pitch, RowTerms* terms) {
  constexpr int kBias = kDot == Dot::arm ? 128 : 0;
  const Words d;
  const hn::Repartition<uint8_t, Words> d8;
  const Vector low_bytes = hn::Set(d, 0x00FF00FF);
  const ByteRows a = given;
  for (int64_t row = 0; row < a.count; ++row) {
    const uint8_t* bytes = a.bytes + row * a.pitch;
    int32_t* target = packed + row * pitch;
    Vector sum = hn::Zero(d);
    Vector pairs = hn::Zero(d);
    for (int64_t done = 0; done < a.k;
         done += kQuad * kLanes, target += kQuadWords<kDot> * kLanes) {
      const Vector quads = hn::BitCast(d, hn::LoadN(d8, bytes + done, a.k - done));
      const Vector even = hn::And(quads, low_bytes);
      const Vector odd = hn::And(hn::ShiftRight<8>(quads), low_bytes);
      if (a.needs_sums) sum = hn::Add(sum, sum_halves(add_halves(even, odd)));
      if constexpr (kDot != Dot::none) {
        hn::StoreU(hn::Xor(quads, hn::BitCast(d, hn::Set(d8, kBias))), d, target);
      } else {
        pairs = hn::Add(pairs, dot2(even, odd));
        hn::StoreInterleaved2(even, odd, d, target);
      }
    }
    if (a.needs_sums) terms[row].sum = static_cast<int32_t>(hn::ReduceSum(d, sum) - kBias * a.k);
    if (kDot == Dot::none) terms[row].pair_products = hn::ReduceSum(d, pairs);
    terms[row].zero = a.zeros[row * a.zero_pitch] - kBias;
  }
}

template <Dot kDot, int kRows, int kUsed>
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

  std::array<std::array<Sum, kUsed>, kRows> acc;
  HWY_UNROLL(6)
  for (int row = 0; row < kRows; ++row) {
    HWY_UNROLL(4)
    for (int i = 0; i < kUsed; ++i) acc[row][i] = as_sum(hn::Zero(d));
  }
  uintptr_t ahead = reinterpret_cast<uintptr_t>(tile.b) + tile.ahead * sizeof(int32_t);
  const int64_t ahead_step = tile.ahead_step * sizeof(int32_t);
  for (int64_t at = 0; at < end; at += kPanel, a += kQuadWords<kDot>, ahead += ahead_step) {
    prefetch_line<0, 2>(reinterpret_cast<const void*>(ahead));  // NOLINT(performance-no-int-to-ptr)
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
      const Vector last = hn::Set(d, a[row * a_pitch + kQuadWords<kDot> - 1]);
      HWY_UNROLL(4)
      for (int i = 0; i < kUsed; ++i) {
        Vector sum = as_vector(acc[row][i]);
        if constexpr (kDot != Dot::none) {
          sum = dot4<kDot>(first, b[i], sum);
        } else {
          sum = hn::Add(sum, dot2(add_halves(first, b_odd[i]), add_halves(last, b_even[i])));
        }
        acc[row][i] = as_sum(sum);
      }
    }
  }
  int32_t* const c = tile.c;
  const int64_t c_pitch = tile.c_pitch;
  const RowTerms* const rows = tile.a_terms;
  const bool is_centred = tile.is_centred;
  const bool is_uniform = tile.is_uniform;
  HWY_UNROLL(4)
  for (int i = 0; i < kUsed; ++i) {
    const auto term = [&](IntegerMatmul::Term number)
                          HWY_ATTR { return hn::LoadU(d, columns[i] + end + number * kPanel); };
    const Vector sums = term(IntegerMatmul::kSum);
    Vector shared = kDot == Dot::none ? term(IntegerMatmul::kPairProducts) : hn::Zero(d);
    if (is_uniform) shared = hn::Add(shared, hn::Mul(hn::Set(d, rows->zero), sums));
    HWY_UNROLL(6)
    for (int row = 0; row < kRows; ++row) {
      Vector excess = shared;
      if (kDot == Dot::none) excess = hn::Add(excess, hn::Set(d, rows[row].pair_products));
      if (!is_uniform) excess = hn::Add(excess, hn::Mul(hn::Set(d, rows[row].zero), sums));
      if (!is_centred)
        excess = hn::Add(excess, hn::Mul(hn::Set(d, rows[row].sum), term(IntegerMatmul::kZero)));
      hn::StoreU(hn::Sub(as_vector(acc[row][i]), excess), d, c + row * c_pitch + i * kLanes);
    }
  }
}

template <Dot kDot, int kUsed, int... kRows>
IntegerLoops::ByRows by_rows(std::integer_sequence<int, kRows...>) {
  return {microkernel<kDot, kRows + 1, kUsed>...};
}

template <Dot kDot>
IntegerLoops loops_with() {
  constexpr int kInPanel = std::min<int64_t>(kVectors, kPanel / kLanes);
  constexpr int kRowVectors = 4;
  constexpr auto kRows = std::make_integer_sequence<int, kMr<kDot>>();
  return {.mr = kMr<kDot>,
          .nr = kVectors * kLanes,
          .quad_words = kQuadWords<kDot>,
          .pack_rows = pack_rows<kDot>,
          .wide = by_rows<kDot, kVectors>(kRows),
          .one_panel = by_rows<kDot, kInPanel>(kRows),
          .one_row = microkernel<kDot, 1, kRowVectors>,
          .row_columns = kRowVectors * kLanes};
}

// For 4-bit weights, a word's low nibbles meet one quad of A, and its high nibbles the next:
//
//   for each block of K:  acc += (Σ quads * a_scale - zero * Σ A[row, the block]) * scale
constexpr int kInWord = 2 * kQuad;
using Reals = hn::RebindToFloat<Words>;

[[maybe_unused]] void narrow(const float* a, int64_t blocks, int64_t block, int8_t* bytes,
                             float* scales, float* sums) {
  constexpr float kMostLevel = 127;
  const hn::CappedTag<float, kInWord> d;
  const hn::RebindToSigned<decltype(d)> di;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (int64_t i = 0; i < blocks; ++i, a += block) {
    // The bits of sizes order as those do, with NaN last.
    auto sizes = hn::Zero(di);
    for (int64_t k = 0; k < block; k += lanes)
      sizes = hn::Max(sizes, hn::BitCast(di, hn::Abs(hn::LoadU(d, a + k))));
    scales[i] = hwy::BitCastScalar<float>(hn::ReduceMax(di, sizes)) / kMostLevel;
    const auto divisor = hn::Set(d, scales[i] > 0 ? scales[i] : 1);
    auto sum = hn::Zero(di);
    for (int64_t k = 0; k < block; k += kInWord, bytes += kInWord) {
      std::array<int32_t, kInWord> levels;
      for (int64_t j = 0; j < kInWord; j += lanes) {
        const auto level =
            hn::NearestInt(hn::Clamp(hn::Div(hn::LoadU(d, a + k + j), divisor),
                                     hn::Set(d, -kMostLevel), hn::Set(d, kMostLevel)));
        hn::StoreU(level, di, &levels[j]);
        sum = hn::Add(sum, level);
      }
      for (int j = 0; j < kInWord; ++j)
        bytes[j % 2 * kQuad + j / 2] = static_cast<int8_t>(levels[j]);
    }
    sums[i] = static_cast<float>(hn::ReduceSum(di, sum)) * scales[i];
  }
}

// Several rows share each vector of nibbles. A single row takes the whole panel.
template <Dot kDot, int kRows>
HWY_INLINE void multiply_nibbles(const NarrowedTile& narrowed, int64_t first_row, int64_t column) {
  constexpr int kRunWords = 4;  // Their products fit an i16.
  constexpr int kUsed = kRows == 1 ? kPanel / kLanes : 1;
  constexpr int kSums = kRows * kUsed;
  const Words d;
  const Reals df;
  const QuantisedTile& tile = narrowed.rest;
  const int64_t k = tile.k;
  const int64_t blocks = k / tile.block;
  const int8_t* a = narrowed.a + first_row * k;
  const auto* words = reinterpret_cast<const int32_t*>(tile.words) + column;
  std::array<hn::Vec<Reals>, kSums> acc;
  set_all(acc, hn::Zero(df));
  for (int64_t block = 0; block < blocks; ++block) {
    for (const int8_t* end = a + tile.block; a != end;) {
      std::array<Vector, kSums> sums;
      set_all(sums, hn::Zero(d));
      TILEWRIGHT_UNROLL_NATIVELY(4)
      for (int i = 0; i < kRunWords; ++i, a += kInWord, words += kPanel) {
        hwy::Prefetch(words + 64 * kPanel);
        HWY_UNROLL(16)
        for (int j = 0; j < 2 * kSums; ++j) {
          const int half = j / kSums;
          Vector& sum = sums[j % kSums];
          const Vector word = hn::LoadU(d, words + j % kUsed * kLanes);
          const Vector nibbles =
              hn::And(half == 0 ? word : hn::ShiftRight<4>(word), hn::Set(d, 0x0F0F0F0F));
          int32_t quad = 0;
          hwy::CopyBytes<kQuad>(a + j % kSums / kUsed * k + half * kQuad, &quad);
          if constexpr (kDot == Dot::none) {
            sum = add_halves(sum, small_dot2(nibbles, hn::Set(d, quad)));
          } else {
            sum = dot4<kDot>(nibbles, hn::Set(d, quad), sum);
          }
        }
      }
      HWY_UNROLL(8)
      for (int j = 0; j < kSums; ++j) {
        const int64_t in_a = (first_row + j / kUsed) * blocks + block;
        const int64_t in_b = block * kPanel + column + j % kUsed * kLanes;
        const Vector sum = kDot == Dot::none ? sum_halves(sums[j]) : sums[j];
        auto value = hn::Mul(hn::ConvertTo(df, sum), hn::Set(df, tile.a[in_a]));
        if (a == end) {
          value =
              hn::NegMulAdd(tile.zeros ? hn::LoadU(df, tile.zeros + in_b) : hn::Set(df, kInWord),
                            hn::Set(df, tile.a_sums[in_a]), value);
        }
        acc[j] = hn::MulAdd(value, hn::LoadU(df, tile.scales + in_b), acc[j]);
      }
    }
  }
  HWY_UNROLL(8)
  for (int j = 0; j < kSums; ++j)
    hn::StoreU(acc[j], df,
               tile.c + (first_row + j / kUsed) * tile.c_pitch + column + j % kUsed * kLanes);
}

template <Dot kDot>
void multiply_narrowed(const NarrowedTile& given) {
  constexpr int kRows = 2 * kVectors;
  const NarrowedTile tile = given;
  int64_t row = 0;
  for (; row + kRows <= tile.rest.m; row += kRows) {
    for (int64_t column = 0; column < kPanel; column += kLanes)
      multiply_nibbles<kDot, kRows>(tile, row, column);
  }
  for (; row < tile.rest.m; ++row) multiply_nibbles<kDot, 1>(tile, row, 0);
}

constexpr bool kHasSmallDot = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

// `make` takes the best instruction that the processor has, as a constant.
template <class Make>
auto with_best_dot(const Make& make) {
#if HWY_TARGET == HWY_AVX2 && !HWY_COMPILER_MSVC
  static const bool kHasVnni = [] {
    std::array<uint32_t, 4> registers{};
    hwy::x86::Cpuid(7, 1, registers.data());
    return hwy::x86::IsBitSet(registers[0], 4);
  }();
  if (kHasVnni) return make(std::integral_constant<Dot, Dot::avx_vnni>());
#endif
  return make(std::integral_constant<Dot, kTargetDot>());
}

}  // namespace

IntegerLoops find_integer() {
  return with_best_dot([](auto dot) { return loops_with<dot()>(); });
}

// Two products have a sum in i16 up to these sizes of weight: with 255, and with -128.
constexpr int kMostWithUnsigned = 64;
[[maybe_unused]] constexpr int kMostWithSigned = 127;

std::optional<SmallWeightLoops> find_small() {
#ifdef __wasm_relaxed_simd__
  // No sum of a pair may overflow, since V8's two compilers then give different answers on Arm.
  if (has_relaxed_simd()) {
    const volatile int32_t top_bit = 128;  // The compiler must not answer for the engine.
    const Words d;
    const int32_t read =
        hn::GetLane(dot4<Dot::pairs>(hn::Set(d, top_bit), hn::Set(d, 1), hn::Zero(d)));
    if (read == 128) return {{kMostWithUnsigned, loops_with<Dot::pairs>()}};
    if (read == -128) return {{kMostWithSigned, loops_with<Dot::arm>()}};
  }
#endif
  return with_best_dot([](auto dot) -> std::optional<SmallWeightLoops> {
    if constexpr (dot() == Dot::none && kHasSmallDot)
      return {{kMostWithUnsigned, loops_with<Dot::pairs>()}};
    return std::nullopt;
  });
}

NarrowedLoops find_narrowed() {
#ifdef __wasm_relaxed_simd__
  if (has_relaxed_simd()) return {narrow, multiply_narrowed<Dot::pairs>};
#endif
  if constexpr (kTargetDot == Dot::none && !kHasSmallDot) {
    return {};
  } else {
    return with_best_dot([](auto dot) { return NarrowedLoops{narrow, multiply_narrowed<dot()>}; });
  }
}

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_integer);
HWY_EXPORT(find_small);
HWY_EXPORT(find_narrowed);

NarrowedLoops narrowed_loops() { return HWY_DYNAMIC_DISPATCH(find_narrowed)(); }
IntegerLoops integer_loops() { return HWY_DYNAMIC_DISPATCH(find_integer)(); }
std::optional<SmallWeightLoops> small_weight_loops() { return HWY_DYNAMIC_DISPATCH(find_small)(); }

}  // namespace tilewright::cpu
#endif
