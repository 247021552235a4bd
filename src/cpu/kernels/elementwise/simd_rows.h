// The loop that applies a vector function to some rows. Compiled once for each instruction set.
#if defined(TILEWRIGHT_CPU_SIMD_ROWS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWRIGHT_CPU_SIMD_ROWS_H
#undef TILEWRIGHT_CPU_SIMD_ROWS_H
#else
#define TILEWRIGHT_CPU_SIMD_ROWS_H
#endif

#include "cpu/kernels/common/simd_math.h"
#include "cpu/kernels/common/types.h"

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {

// `function` takes three vectors, of which the last repeats if there are fewer arguments. It gives
// as many lanes of any type.
template <class T, int kArity, class Function>
HWY_INLINE void map_rows(const View* arguments, std::byte* target, int64_t pitch, Extent extent,
                         const Function function) {
  const hn::ScalableTag<T> d;
  const hn::DFromV<decltype(function(hn::Zero(d), hn::Zero(d), hn::Zero(d)))> to;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const View first = arguments[0];
  const View second = arguments[std::min(1, kArity - 1)];
  const View third = arguments[kArity - 1];
  for (int64_t row = 0; row < extent.rows; ++row) {
    const T* a = row_of<T>(first, row);
    const T* b = row_of<T>(second, row);
    const T* c = row_of<T>(third, row);
    auto* results = reinterpret_cast<hn::TFromD<decltype(to)>*>(target + row * pitch);
    int64_t rest = extent.columns;
    for (; rest >= lanes; rest -= lanes, results += lanes, a += first.step * lanes,
                          b += second.step * lanes, c += third.step * lanes) {
      hn::StoreU(function(hn::LoadU(d, a), hn::LoadU(d, b), hn::LoadU(d, c)), to, results);
    }
    if (rest > 0)
      hn::StoreN(function(hn::LoadN(d, a, rest), hn::LoadN(d, b, rest), hn::LoadN(d, c, rest)), to,
                 results, rest);
  }
}

template <Op kOp, bool kConverts>
struct MultiplyThen {
  HWY_INLINE Floats operator()(Floats a, Floats b, Floats c) const {
    const hn::ScalableTag<float> d;
    if constexpr (kConverts) a = hn::ConvertTo(d, hn::BitCast(hn::ScalableTag<int32_t>(), a));
    return combine<kOp>(hn::Mul(a, b), c);
  }
};

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
