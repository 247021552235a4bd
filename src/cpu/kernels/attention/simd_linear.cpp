// One step of linear attention, on a strip of the state S that is four vectors wide.
//
//   u = value, or by the delta rule  rate * (value - Σ key[i] * gain[i] * S[i])
//   for each row i:  S[i] = gain[i] * S[i] + key[i] * u;  output += query[i] * S[i]
//
// u and the output stay in registers, and the strip in L1.
#include "cpu/kernels/attention/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/attention/simd_linear.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/highway.h>

#include "cpu/kernels/common/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

constexpr int kVectors = 4;  // Enough sums to hide their latency.
constexpr hn::CappedTag<float, kLineBytes / sizeof(float)> kFloats;

void linear_step(const LinearStep& step) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(kFloats));
  std::array<hn::Vec<decltype(kFloats)>, kVectors> u;
  std::array<hn::Vec<decltype(kFloats)>, kVectors> output;
  set_all(output, hn::Zero(kFloats));
  HWY_UNROLL(4)
  for (int j = 0; j < kVectors; ++j) u[j] = hn::LoadU(kFloats, step.row + j * lanes);
  if (step.rate) {
    for (int64_t i = 0; i < step.head; ++i) {
      const auto weight = hn::Set(kFloats, step.key[i] * step.gains[i]);
      HWY_UNROLL(4)
      for (int j = 0; j < kVectors; ++j)
        u[j] = hn::NegMulAdd(weight, hn::LoadU(kFloats, step.state + (i * kVectors + j) * lanes),
                             u[j]);
    }
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) u[j] = hn::Mul(u[j], hn::Set(kFloats, *step.rate));
  }
  for (int64_t i = 0; i < step.head; ++i) {
    const auto gain = hn::Set(kFloats, step.gains[i]);
    const auto key = hn::Set(kFloats, step.key[i]);
    const auto query = hn::Set(kFloats, step.query[i]);
    float* row = step.state + i * kVectors * lanes;
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) {
      const auto state = hn::MulAdd(key, u[j], hn::Mul(gain, hn::LoadU(kFloats, row + j * lanes)));
      hn::StoreU(state, kFloats, row + j * lanes);
      output[j] = hn::MulAdd(query, state, output[j]);
    }
  }
  HWY_UNROLL(4)
  for (int j = 0; j < kVectors; ++j) hn::StoreU(output[j], kFloats, step.row + j * lanes);
}

}  // namespace

LinearLoop find_linear() {
  return {kVectors * static_cast<int64_t>(hn::Lanes(kFloats)), linear_step};
}

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_linear);

LinearLoop linear_loop() { return HWY_DYNAMIC_DISPATCH(find_linear)(); }

}  // namespace tilewright::cpu
#endif
