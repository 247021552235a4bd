// Vectors between f16 and f32. Compiled once for each instruction set.
//
// Where the processor has no such instructions, Highway's stand-ins lose infinities and NaN, so
// these are our own. They do no arithmetic on a subnormal f32, which takes a slow path.
#if defined(TILEWRIGHT_CPU_SIMD_HALVES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWRIGHT_CPU_SIMD_HALVES_H
#undef TILEWRIGHT_CPU_SIMD_HALVES_H
#else
#define TILEWRIGHT_CPU_SIMD_HALVES_H
#endif

#include "cpu/kernels/common/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {

constexpr bool kHasHalves = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2);

// Of f16 whose bits have been widened as signed integers.
template <class D>
HWY_INLINE hn::Vec<D> from_wide_halves(D d, hn::Vec<hn::RebindToSigned<D>> words) {
  if constexpr (kHasHalves) {
    const auto halves =
        hn::TruncateTo(hn::Rebind<uint16_t, D>(), hn::BitCast(hn::RebindToUnsigned<D>(), words));
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), halves));
  } else {
    const hn::RebindToSigned<D> di;
    const auto bits = hn::ShiftLeft<13>(words);
    // The largest exponent becomes that of f32, so the product keeps infinities and NaN.
    const auto raised =
        hn::Add(hn::And(bits, hn::Set(di, 0x0FFFE000)), hn::Set(di, (255 - 31) << 23));
    const auto normal = hn::Mul(hn::BitCast(d, raised), hn::Set(d, 0x1p-112F));
    // This takes off the leading 1 that a subnormal lacks, and is larger for any other.
    const auto subnormal = hn::Sub(hn::Add(normal, normal), hn::Set(d, 0x1p-14F));
    return hn::OrAnd(hn::Min(normal, subnormal), hn::BitCast(d, bits), hn::SignBit(d));
  }
}

template <class D>
HWY_INLINE hn::Vec<D> from_halves(D d, hn::Vec<hn::Rebind<uint16_t, D>> halves) {
  if constexpr (kHasHalves) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), halves));
  } else {
    return from_wide_halves(
        d, hn::PromoteTo(hn::RebindToSigned<D>(), hn::BitCast(hn::Rebind<int16_t, D>(), halves)));
  }
}

// To the nearest, with ties to even.
template <class D>
HWY_INLINE hn::Vec<hn::Rebind<uint16_t, D>> to_halves(D d, hn::Vec<D> x) {
  const hn::Rebind<uint16_t, D> dh;
  if constexpr (kHasHalves) {
    return hn::BitCast(dh, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), x));
  } else {
    const hn::RebindToSigned<D> di;
    const auto bits_of = [&](auto value) HWY_ATTR { return hn::BitCast(di, value); };
    const auto least = bits_of(hn::Set(d, 0x1p-14F));
    const auto size = hn::Min(bits_of(hn::Abs(x)), bits_of(hn::Set(d, 0x1p16F)));
    const auto power = hn::Max(hn::And(size, bits_of(hn::Inf(d))), least);
    // The last place of this is that of the f16, so adding it does the rounding.
    const auto rounder = hn::Add(power, hn::Set(di, 13 << 23));
    const auto places =
        hn::Sub(bits_of(hn::Add(hn::BitCast(d, size), hn::BitCast(d, rounder))), rounder);
    const auto half =
        hn::Or3(hn::Add(hn::ShiftRight<13>(hn::Sub(power, least)), places),
                hn::IfThenElseZero(hn::RebindMask(di, hn::IsNaN(x)), hn::Set(di, 0x200)),
                hn::And(hn::ShiftRight<16>(bits_of(x)), hn::Set(di, 0x8000)));
    return hn::TruncateTo(dh, hn::BitCast(hn::RebindToUnsigned<D>(), half));
  }
}

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
