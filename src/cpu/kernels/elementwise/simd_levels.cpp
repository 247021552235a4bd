// The loops between floats and the levels of a quantised tensor:
//
//   level = clip(round(x / scale) + zero)        x = (level - zero) * scale
//
// With a fused multiply-add, the quotient is a product by the reciprocal, which its remainder then
// corrects (Markstein).
#include <limits>

#include "cpu/kernels/common/types.h"
#include "cpu/kernels/elementwise/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/elementwise/simd_levels.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/highway.h>

#include "cpu/kernels/elementwise/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

std::array<float, 2> range_of(const float* x, int64_t count) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  auto least = hn::Zero(d);
  auto most = hn::Zero(d);
  auto has_nan = hn::MaskFalse(d);
  const auto take = [&](auto values) HWY_ATTR {
    least = hn::Min(least, values);
    most = hn::Max(most, values);
    has_nan = hn::Or(has_nan, hn::IsNaN(values));
  };
  int64_t done = 0;
  for (; done + lanes <= count; done += lanes) take(hn::LoadU(d, x + done));
  take(hn::LoadN(d, x + done, count - done));
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  if (!hn::AllFalse(d, has_nan)) return {kNan, kNan};
  return {hn::ReduceMin(d, least), hn::ReduceMax(d, most)};
}

// NaN becomes the level 0.
template <class To, int kArity, bool kDivides>
struct Quantiser {
  explicit Quantiser(const Levels& levels)
      : scale(all(levels.scale)),
        reciprocal(all(1 / levels.scale)),
        least(all((levels.least - levels.zero) * (kDivides ? 1 : levels.scale))),
        most(all((levels.most - levels.zero) * (kDivides ? 1 : levels.scale))),
        shift(all(levels.zero)) {}

  static HWY_INLINE Floats all(float x) { return hn::Set(hn::ScalableTag<float>(), x); }

  HWY_INLINE auto operator()(Floats x, Floats second, Floats third) const {
    // A sum with this has no fraction, and keeps the whole number in its low bits.
    constexpr float kRounder = 0x1.8p23F;
    const hn::ScalableTag<uint32_t> words;
    if constexpr (kArity == 2) x = hn::Add(x, second);
    if constexpr (kArity == 3) x = MultiplyThen<Op::add, true>()(x, second, third);
    if constexpr (kDivides) x = hn::Div(x, scale);
    Floats quotient = hn::Min(hn::Max(x, least), most);
    if constexpr (!kDivides) {
      const Floats near = hn::Mul(quotient, reciprocal);
      quotient = hn::MulAdd(hn::NegMulAdd(near, scale, quotient), reciprocal, near);
    }
    const auto level =
        hn::IfThenZeroElse(hn::RebindMask(words, hn::IsNaN(x)),
                           hn::Sub(hn::BitCast(words, hn::Add(quotient, all(kRounder))),
                                   hn::BitCast(words, hn::Sub(all(kRounder), shift))));
    if constexpr (sizeof(To) == 1) {
      return hn::TruncateTo(hn::Rebind<To, decltype(words)>(), level);
    } else {
      return level;
    }
  }

  Floats scale, reciprocal, least, most, shift;
};

template <class To, int kArity>
void quantise(const View* arguments, std::byte* target, int64_t pitch, Extent extent) {
  const Levels& levels = *row_of<Levels>(arguments[kParameters], 0);
  // Within these, no step of the correction overflows or underflows.
  if (HWY_NATIVE_FMA && levels.scale > 1e-20F && levels.scale < 1e20F)
    return map_rows<float, kArity>(arguments, target, pitch, extent,
                                   Quantiser<To, kArity, false>(levels));
  map_rows<float, kArity>(arguments, target, pitch, extent, Quantiser<To, kArity, true>(levels));
}

template <class To>
constexpr LevelLoops::ByArity kQuantisers = {quantise<To, 1>, quantise<To, 2>, quantise<To, 3>};

struct Dequantiser {
  template <class V>
  HWY_INLINE Floats operator()(V level, V, V) const {
    return hn::Mul(hn::Sub(hn::ConvertTo(hn::ScalableTag<float>(), level), zero), scale);
  }

  Floats zero, scale;
};

void dequantise(const View* arguments, std::byte* target, int64_t pitch, Extent extent) {
  const hn::ScalableTag<float> d;
  const Levels& levels = *row_of<Levels>(arguments[kParameters], 0);
  map_rows<int32_t, 1>(arguments, target, pitch, extent,
                       Dequantiser{hn::Set(d, levels.zero), hn::Set(d, levels.scale)});
}

}  // namespace

LevelLoops find_levels() {
  return {kQuantisers<uint32_t>, kQuantisers<uint8_t>, dequantise, range_of};
}

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_levels);

LevelLoops level_loops() { return HWY_DYNAMIC_DISPATCH(find_levels)(); }

}  // namespace tilewright::cpu
#endif
