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

namespace tilewright {

// Twice the rank of any tensor in a published model, since some operators split every axis in two.
constexpr int kMaxRank = 16;

class Dims {
 public:
  Dims() = default;
  Dims(std::span<const int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }
  Dims(const std::vector<int64_t>& values) : Dims(std::span(values)) {}
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values.begin(), values.size())) {}

  static Dims filled(int count, int64_t value);
  static Dims iota(int count);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return begin() + size_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return begin() + size_; }
  int64_t& operator[](int64_t axis) { return values_[axis]; }
  const int64_t& operator[](int64_t axis) const { return values_[axis]; }
  int64_t& back() { return values_[size_ - 1]; }
  int64_t back() const { return values_[size_ - 1]; }

  void push_back(int64_t value) {
    if (size_ == kMaxRank) refuse_rank();
    values_[size_++] = value;
  }
  int64_t pop_back() { return values_[--size_]; }
  void insert(int axis, int64_t value);
  void erase(int axis);

  Dims slice(int first, int last) const { return std::span(begin() + first, begin() + last); }
  Dims select(const Dims& axes) const;  // Entry i is (*this)[axes[i]].
  bool contains(int64_t value) const { return std::find(begin(), end(), value) != end(); }
  std::vector<int64_t> to_vector() const { return {begin(), end()}; }

  int64_t product() const {
    uint64_t product = 1;  // Unsigned, since the axes before a zero may overflow.
    for (const int64_t value : *this) product *= static_cast<uint64_t>(value);
    return static_cast<int64_t>(product);
  }

  friend Dims operator+(Dims first, const Dims& second) {
    for (const int64_t value : second) first.push_back(value);
    return first;
  }
  bool operator==(const Dims& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }
  std::strong_ordering operator<=>(const Dims& other) const;

 private:
  [[noreturn]] static void refuse_rank();

  std::array<int64_t, kMaxRank> values_{};
  int size_ = 0;
};

std::string printable(const Dims& dims);

// The bytes of a dense tensor. Throws for a negative size, or a total that no machine could hold.
int64_t checked_bytes(const Dims& shape, int element_bytes);

// An axis counted from the front. Throws unless -rank <= axis < rank.
int checked_axis(int64_t axis, int rank);

// The same for a list, which may not repeat an axis.
Dims checked_axes(const Dims& axes, int rank);

// NumPy's common shape. Throws if there is none.
Dims broadcast_shapes(const Dims& a, const Dims& b);

}  // namespace tilewright
