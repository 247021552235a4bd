// Integer helpers for sizes.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace tilewright {

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// These give false, and no result, where it would overflow.
constexpr bool add_exactly(int64_t a, int64_t b, int64_t& sum) {
  if (b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b) return false;
  sum = a + b;
  return true;
}
constexpr bool multiply_exactly(int64_t a, int64_t b, int64_t& product) {
  // It errs towards refusing, within a rounding of the limit.
  const double estimate = static_cast<double>(a) * static_cast<double>(b);
  if (estimate >= 0x1p63 - 0x1p12 || estimate <= 0x1p12 - 0x1p63) return false;
  product = a * b;
  return true;
}

// The nearest powers of two at or above, and at or below, max(n, 1).
constexpr int64_t power_above(int64_t n) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(n, 1))));
}
constexpr int64_t power_below(int64_t n) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(n, 1))));
}
constexpr int log2_of(int64_t power) { return std::countr_zero(static_cast<uint64_t>(power)); }

// The largest power of two that divides n, and is at most the power of two `limit`.
constexpr int alignment_of(int64_t n, int limit) { return 1 << log2_of(n | limit); }

}  // namespace tilewright
