// A short list of integers, one for each axis, that never allocates.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "core/size.h"

namespace tilewright {

// Twice the rank of any tensor in a published model, since some operators split every axis in two.
constexpr int kMaxRank = 16;

template <class T>
class AxisList {
 public:
  AxisList() = default;
  AxisList(std::span<const int64_t> values);
  AxisList(std::span<const Size> values);
  AxisList(const std::vector<int64_t>& values) : AxisList(std::span(values)) {}
  AxisList(const std::vector<Size>& values) : AxisList(std::span(values)) {}
  AxisList(std::initializer_list<T> values) : AxisList(std::span(values.begin(), values.size())) {}
  template <class Other>
  AxisList(const AxisList<Other>& other) : AxisList(std::span(other.begin(), other.end())) {}

  static AxisList filled(int count, T value);
  static AxisList iota(int count);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() { return values_.data(); }
  T* end() { return begin() + size_; }
  const T* begin() const { return values_.data(); }
  const T* end() const { return begin() + size_; }
  T& operator[](int64_t axis) { return values_[axis]; }
  const T& operator[](int64_t axis) const { return values_[axis]; }
  T& back() { return values_[size_ - 1]; }
  T back() const { return values_[size_ - 1]; }

  void push_back(T value) {
    if (size_ == kMaxRank) refuse_rank();
    values_[size_++] = value;
  }
  T pop_back() { return values_[--size_]; }
  void insert(int axis, T value);
  void erase(int axis);

  AxisList slice(int first, int last) const { return std::span(begin() + first, begin() + last); }
  AxisList select(const AxisList<int64_t>& axes) const;  // Entry i is (*this)[axes[i]].
  bool contains(T value) const;
  std::vector<int64_t> to_vector() const { return {begin(), end()}; }
  T product() const;  // It wraps, since the axes before a zero may overflow.

  bool operator==(const AxisList& other) const;
  std::strong_ordering operator<=>(const AxisList& other) const;

 private:
  [[noreturn]] static void refuse_rank();

  std::array<T, kMaxRank> values_{};
  int size_ = 0;
};

using Dims = AxisList<int64_t>;
// A shape or strides, which may be open. Converting them to Dims pins them.
using Sizes = AxisList<Size>;

extern template class AxisList<int64_t>;
extern template class AxisList<Size>;

// Joins two lists. If either is of Sizes, so is the result.
template <class A, class B>
auto operator+(const AxisList<A>& first, const AxisList<B>& second) {
  AxisList<std::conditional_t<std::same_as<A, B>, A, Size>> both = first;
  for (const B value : second) both.push_back(value);
  return both;
}
inline bool operator==(const Sizes& a, const std::same_as<Dims> auto& b) { return a == Sizes(b); }

std::string printable(const Dims& dims);
inline std::string printable(const Sizes& sizes) { return printable(Dims(sizes)); }

// The bytes of a dense tensor. Throws for a negative size, or a total that no machine could hold.
Size checked_bytes(const Sizes& shape, int element_bytes);

// An axis counted from the front. Throws unless -rank <= axis < rank.
int checked_axis(int64_t axis, int rank);

// The same for a list, which may not repeat an axis.
Dims checked_axes(const Dims& axes, int rank);

// The axes by falling magnitude of stride, with ties left in order.
Dims falling_order(const Sizes& strides);

// NumPy's common shape. Throws if there is none.
Sizes broadcast_shapes(const Sizes& a, const Sizes& b);

}  // namespace tilewright
