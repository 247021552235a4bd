#include "core/dims.h"

#include "core/limits.h"
#include "core/text.h"

namespace tilewright {

template <class T>
AxisList<T>::AxisList(std::span<const int64_t> values) {
  for (const int64_t value : values) push_back(value);
}

template <class T>
AxisList<T>::AxisList(std::span<const Size> values) {
  for (const Size value : values) push_back(value);
}

template <class T>
AxisList<T> AxisList<T>::filled(int count, T value) {
  AxisList list;
  for (int i = 0; i < count; ++i) list.push_back(value);
  return list;
}

template <class T>
AxisList<T> AxisList<T>::iota(int count) {
  AxisList list;
  for (int i = 0; i < count; ++i) list.push_back(i);
  return list;
}

template <class T>
void AxisList<T>::insert(int axis, T value) {
  push_back(value);
  std::copy_backward(begin() + axis, end() - 1, end());
  values_[axis] = value;
}

template <class T>
void AxisList<T>::erase(int axis) {
  std::copy(begin() + axis + 1, end(), begin() + axis);
  --size_;
}

template <class T>
AxisList<T> AxisList<T>::select(const Dims& axes) const {
  AxisList selected;
  for (const int64_t axis : axes) selected.push_back((*this)[axis]);
  return selected;
}

template <class T>
bool AxisList<T>::contains(T value) const {
  return std::find(begin(), end(), value) != end();
}

template <class T>
T AxisList<T>::product() const {
  uint64_t plain = 1;
  Size open = 1;
  for (const Size value : *this) {
    if (value.is_open()) {
      open *= value;
    } else {
      plain *= static_cast<uint64_t>(value.identity());
    }
  }
  return open.is_open() || open != 1 ? open * plain : Size(plain);
}

// Plain entries go first, so that lists which those tell apart need no guard.
template <class T>
bool AxisList<T>::operator==(const AxisList& other) const {
  const auto may_equal = [](Size a, Size b) { return a.is_open() || b.is_open() || a == b; };
  return (std::same_as<T, int64_t> ||
          std::equal(begin(), end(), other.begin(), other.end(), may_equal)) &&
         std::equal(begin(), end(), other.begin(), other.end());
}

template <class T>
std::strong_ordering AxisList<T>::operator<=>(const AxisList& other) const {
  return std::lexicographical_compare_three_way(begin(), end(), other.begin(), other.end(),
                                                [](T a, T b) { return a <=> b; });
}

template <class T>
void AxisList<T>::refuse_rank() {
  fail("a tensor may have at most {} axes", kMaxRank);
}

template class AxisList<int64_t>;
template class AxisList<Size>;

std::string printable(const Dims& dims) { return "[" + join(dims) + "]"; }

Size checked_bytes(const Sizes& shape, int element_bytes) {
  Size bytes = element_bytes;
  for (const Size size : shape) {
    if (size < 0) fail("shape {} has a negative size", shape);
    if (size > (int64_t{1} << kSizeBits) / bytes) {
      fail("shape {} is too large: a tensor may hold at most 2^{} bytes", shape, kSizeBits);
    }
    bytes *= max(size, 1);
  }
  return shape.contains(0) ? Size(0) : bytes;
}

int checked_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    fail("axis {} is out of range for a tensor with {} axes", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims checked_axes(const Dims& axes, int rank) {
  Dims checked;
  for (const int64_t given : axes) {
    const int axis = checked_axis(given, rank);
    if (checked.contains(axis)) fail("axes {} repeat axis {}; each may appear once", axes, axis);
    checked.push_back(axis);
  }
  return checked;
}

Dims falling_order(const Sizes& strides) {
  Dims order;
  for (int axis = 0; axis < strides.size(); ++axis) {
    int place = axis;
    while (place > 0 && magnitude(strides[order[place - 1]]) < magnitude(strides[axis])) --place;
    order.insert(place, axis);
  }
  return order;
}

Sizes broadcast_shapes(const Sizes& a, const Sizes& b) {
  Sizes common = a.size() >= b.size() ? a : b;
  const Sizes& shorter = a.size() >= b.size() ? b : a;
  for (int i = 1; i <= shorter.size(); ++i) {
    Size& size = common[common.size() - i];
    const Size other = shorter[shorter.size() - i];
    if (size == 1) {
      size = other;
    } else if (other != 1 && other != size) {
      fail(
          "shapes {} and {} do not broadcast: axis {} has sizes {} and {}, which must be equal or "
          "1",
          a, b, -i, a[a.size() - i], b[b.size() - i]);
    }
  }
  return common;
}

}  // namespace tilewright
