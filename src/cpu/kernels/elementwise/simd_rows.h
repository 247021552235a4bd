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
  // A row's last vector steps back to be whole, since masked stores are slow. It is worked out
  // first, as the target may be an argument.
  const int64_t last = std::max<int64_t>(extent.columns - lanes, 0);
  const bool is_short = extent.columns < lanes;
  const auto end_of = [&](const T* values, int64_t step) HWY_ATTR {
    return is_short ? hn::LoadN(d, values, extent.columns) : hn::LoadU(d, values + last * step);
  };
  for (int64_t row = 0; row < extent.rows; ++row) {
    const T* a = row_of<T>(first, row);
    const T* b = row_of<T>(second, row);
    const T* c = row_of<T>(third, row);
    auto* results = reinterpret_cast<hn::TFromD<decltype(to)>*>(target + row * pitch);
    const auto end = function(end_of(a, first.step), end_of(b, second.step), end_of(c, third.step));
    for (int64_t i = 0; i < last;
         i += lanes, a += first.step * lanes, b += second.step * lanes, c += third.step * lanes)
      hn::StoreU(function(hn::LoadU(d, a), hn::LoadU(d, b), hn::LoadU(d, c)), to, results + i);
    if (is_short) {
      hn::StoreN(end, to, results, extent.columns);
    } else {
      hn::StoreU(end, to, results + last);
    }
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
