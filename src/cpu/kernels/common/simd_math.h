// Vector functions that several loops share. Compiled once for each instruction set.
#if defined(TILEWRIGHT_CPU_SIMD_MATH_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWRIGHT_CPU_SIMD_MATH_H
#undef TILEWRIGHT_CPU_SIMD_MATH_H
#else
#define TILEWRIGHT_CPU_SIMD_MATH_H
#endif

#include <hwy/highway.h>

#include <array>
#include <limits>

#include "primitive/formula.h"

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::Vec<hn::ScalableTag<float>>;

// For sums that belong in registers. GCC makes a memset of `std::array::fill`.
template <class V, size_t kCount>
HWY_INLINE void set_all(std::array<V, kCount>& vectors, V value) {
  HWY_UNROLL(16)
  for (size_t i = 0; i < kCount; ++i) vectors[i] = value;
}

// WebAssembly has a fused multiply-add only in its relaxed SIMD, which not every browser has.
template <bool kIsRelaxed, class V>
HWY_INLINE V multiply_add(V a, V b, V sum) {
#ifdef __wasm_relaxed_simd__
  if constexpr (kIsRelaxed) return V{__builtin_wasm_relaxed_madd_f32x4(a.raw, b.raw, sum.raw)};
#endif
  return hn::MulAdd(a, b, sum);
}

// An add, a multiply, a minimum or a maximum, in which NaN wins.
template <Op kOp, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (kOp == Op::add) return hn::Add(a, b);
  if constexpr (kOp == Op::multiply) return hn::Mul(a, b);
  const V extreme = kOp == Op::minimum ? hn::Min(a, b) : hn::Max(a, b);
  if constexpr (hwy::IsFloat<hn::TFromV<V>>())
    return hn::IfThenElse(hn::IsEitherNaN(a, b), hn::Add(a, b), extreme);
  return extreme;
}

// A NaN fails both comparisons, and so is kept.
template <class V>
HWY_INLINE V clamp(V x, V least, V most) {
  const V raised = hn::IfThenElse(hn::Le(x, least), least, x);
  return hn::IfThenElse(hn::Ge(raised, most), most, raised);
}

template <Op kOp, class T>
constexpr T identity() {
  using Limits = std::numeric_limits<T>;
  if (kOp == Op::add || kOp == Op::multiply) return kOp == Op::multiply;
  if constexpr (Limits::has_infinity)
    return kOp == Op::minimum ? Limits::infinity() : -Limits::infinity();
  return kOp == Op::minimum ? Limits::max() : Limits::min();
}

// Coefficients from the constant term up.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
  const Floats term = hn::Set(hn::DFromV<Floats>(), first);
  if constexpr (sizeof...(rest) == 0) {
    return term;
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, term);
  }
}

// Of what is left of x after so many times log 2.
HWY_INLINE Floats exp_of_rest(Floats x, Floats times) {
  const hn::ScalableTag<float> d;
  const Floats r = hn::NegMulAdd(times, hn::Set(d, 1.42860677e-6F),
                                 hn::NegMulAdd(times, hn::Set(d, 0.693145752F), x));
  return polynomial(r, 1.0F, 1.0F, 0.5F, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);
}

// Splits off the nearest power of two, and applies it in halves so that overflow and underflow
// happen as they should.
HWY_INLINE Floats exp(Floats x) {
  const hn::ScalableTag<float> d;
  const hn::ScalableTag<int32_t> di;
  const auto underflows = hn::Lt(x, hn::Set(d, -104.0F));
  // Reaching zero by arithmetic would take the processor's slow path.
  x = hn::IfThenZeroElse(underflows,
                         hn::IfThenElse(hn::Gt(x, hn::Set(d, 89.0F)), hn::Set(d, 89.0F), x));
  const auto power = hn::NearestInt(hn::Mul(x, hn::Set(d, 1.44269504F)));
  const Floats series = exp_of_rest(x, hn::ConvertTo(d, power));
  const auto half = hn::ShiftRight<1>(power);
  const Floats first = hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(half, hn::Set(di, 127))));
  const Floats second =
      hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(hn::Sub(power, half), hn::Set(di, 127))));
  return hn::IfThenZeroElse(underflows, hn::Mul(hn::Mul(series, first), second));
}

// For a softmax, whose x is not positive. It gives 0 for what would be subnormal.
HWY_INLINE Floats exp_up_to_one(Floats x) {
  const hn::ScalableTag<float> d;
  const auto underflows = hn::Lt(x, hn::Set(d, -87.3F));
  x = hn::IfThenZeroElse(underflows, x);
  // A sum with this has no fraction, and its low bits are the exponent's.
  const Floats rounder = hn::Set(d, 0x1.8p23F + 127);
  const Floats rounded = hn::MulAdd(x, hn::Set(d, 1.44269504F), rounder);
  const Floats power =
      hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::ScalableTag<uint32_t>(), rounded)));
  return hn::IfThenZeroElse(underflows, hn::Mul(exp_of_rest(x, hn::Sub(rounded, rounder)), power));
}

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
