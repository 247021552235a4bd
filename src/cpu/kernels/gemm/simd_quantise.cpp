// The loops of dynamic quantisation.
#include <limits>

#include "cpu/kernels/gemm/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/gemm/simd_quantise.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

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

void quantise_all(const float* x, int64_t count, float scale, float zero, uint8_t* bytes) {
  const hn::ScalableTag<float> d;
  const hn::Rebind<int32_t, decltype(d)> words;
  const hn::Rebind<uint8_t, decltype(d)> narrow;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto quantised = [&](auto values) HWY_ATTR {
    const auto level = hn::Add(hn::Round(hn::Div(values, hn::Set(d, scale))), hn::Set(d, zero));
    return hn::DemoteTo(narrow, hn::ConvertTo(words, hn::IfThenZeroElse(hn::IsNaN(level), level)));
  };
  int64_t done = 0;
  for (; done + lanes <= count; done += lanes)
    hn::StoreU(quantised(hn::LoadU(d, x + done)), narrow, bytes + done);
  hn::StoreN(quantised(hn::LoadN(d, x + done, count - done)), narrow, bytes + done, count - done);
}

}  // namespace

QuantiseLoops find_quantise() { return {range_of, quantise_all}; }

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_quantise);

QuantiseLoops quantise_loops() { return HWY_DYNAMIC_DISPATCH(find_quantise)(); }

}  // namespace tilewright::cpu
#endif
