// Sorts with Highway's vectorised quicksort. That is slow to compile and large, so there is one for
// each width, and every type is sorted as signed integers in the same order:
//
//   target = key(source);  sort the keys;  target = value(target)
//
// The two zeros, and all NaNs, are equal but differ in their bits. If a row has any but +0, their
// runs are filled again from the source, in its order.
#include <cmath>

#include "cpu/kernels/common/types.h"
#include "cpu/kernels/sort/loops.h"

#ifndef __wasm__
#define VQSORT_ONLY_STATIC 1  // It then needs none of Highway's libraries.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/sort/simd_sort.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/contrib/algo/transform-inl.h>
#include <hwy/contrib/sort/vqsort-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Key>
HWY_NOINLINE void sort_keys(Key* keys, int64_t count) {
  // SSE2 has too few shuffles for it, and with sanitizers it takes minutes to compile.
  if constexpr (VQSORT_ENABLED && !HWY_IS_DEBUG_BUILD && HWY_TARGET != HWY_SSE2) {
    hn::VQSortStatic(keys, count, hwy::SortAscending());
  } else {
    std::sort(keys, keys + count);
  }
}

// The bits to flip, to turn a value into its key or back. They depend on its sign alone.
template <class T, class V>
HWY_INLINE V flips(V bits) {
  const hn::DFromV<V> d;
  using Key = hn::TFromV<V>;
  if constexpr (hwy::IsFloat<T>())
    return hn::And(hn::BroadcastSignBit(bits), hn::Set(d, hwy::LimitsMax<Key>()));
  return hn::Set(d, hwy::IsSigned<T>() ? 0 : hwy::LimitsMin<Key>());
}

template <class T>
void restore_equal_runs(const T* source, T* target, int64_t count, bool descending) {
  const auto precedes = [&](T a, T b) {
    if (descending) std::swap(a, b);
    return std::isnan(b) ? !std::isnan(a) : a < b;
  };
  T* zero = std::lower_bound(target, target + count, T{0}, precedes);
  T* nan = std::lower_bound(target, target + count, std::numeric_limits<T>::quiet_NaN(), precedes);
  for (const T value : std::span(source, count)) {
    if (value == 0) *zero++ = value;
    if (std::isnan(value)) *nan++ = value;
  }
}

template <class T>
void sort_row(const std::byte* source, std::byte* target, int64_t count, bool descending) {
  using Key = hwy::MakeSigned<T>;
  const hn::ScalableTag<Key> d;
  auto* keys = reinterpret_cast<Key*>(target);
  const auto reversal = hn::Set(d, descending ? -1 : 0);
  auto has_ties = hn::MaskFalse(d);
  hn::Transform1(
      d, keys, count, reinterpret_cast<const Key*>(source), [&](auto, auto, auto bits) HWY_ATTR {
        if constexpr (hwy::IsFloat<T>()) {
          const auto largest = hn::Set(d, hwy::LimitsMax<Key>());
          const auto is_nan = hn::Gt(hn::And(bits, largest), hn::Set(d, hwy::ExponentMask<T>()));
          has_ties = hn::Or(has_ties, hn::Or(is_nan, hn::Eq(bits, hn::Not(largest))));
          bits = hn::IfThenElse(is_nan, largest, bits);
        }
        return hn::Xor(hn::Xor(bits, flips<T>(bits)), reversal);
      });
  sort_keys(keys, count);
  if (std::is_same_v<T, Key> && !descending) return;
  hn::Transform(d, keys, count, [&](auto, auto key) HWY_ATTR {
    key = hn::Xor(key, reversal);
    return hn::Xor(key, flips<T>(key));
  });
  if constexpr (hwy::IsFloat<T>()) {
    if (!hn::AllFalse(d, has_ties))
      restore_equal_runs(reinterpret_cast<const T*>(source), reinterpret_cast<T*>(target), count,
                         descending);
  }
}

}  // namespace

void sort_longs(int64_t* values, int64_t count) { sort_keys(values, count); }

SortLoop find_sort(DType type) {
  return with_compute_type(type, []<class T>(T) -> SortLoop { return sort_row<T>; });
}

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(sort_longs);
HWY_EXPORT(find_sort);

void sort_integers(int64_t* values, int64_t count) {
  HWY_DYNAMIC_DISPATCH(sort_longs)(values, count);
}
SortLoop sort_loop(DType type) { return HWY_DYNAMIC_DISPATCH(find_sort)(type); }

}  // namespace tilewright::cpu
#endif
#endif
