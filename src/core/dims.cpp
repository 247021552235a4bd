#include "core/dims.h"

#include "core/limits.h"
#include "core/text.h"

namespace tilewright {

Dims Dims::filled(int count, int64_t value) {
  Dims dims;
  for (int i = 0; i < count; ++i) dims.push_back(value);
  return dims;
}

Dims Dims::iota(int count) {
  Dims dims;
  for (int i = 0; i < count; ++i) dims.push_back(i);
  return dims;
}

void Dims::insert(int axis, int64_t value) {
  push_back(value);
  std::rotate(begin() + axis, end() - 1, end());
}

void Dims::erase(int axis) {
  std::copy(begin() + axis + 1, end(), begin() + axis);
  --size_;
}

Dims Dims::select(const Dims& axes) const {
  Dims selected;
  for (const int64_t axis : axes) selected.push_back((*this)[axis]);
  return selected;
}

std::strong_ordering Dims::operator<=>(const Dims& other) const {
  return std::lexicographical_compare_three_way(begin(), end(), other.begin(), other.end());
}

void Dims::refuse_rank() { fail("a tensor may have at most {} axes", kMaxRank); }

std::string printable(const Dims& dims) { return "[" + join(dims) + "]"; }

int64_t checked_bytes(const Dims& shape, int element_bytes) {
  int64_t bytes = element_bytes;
  for (const int64_t size : shape) {
    if (size < 0) fail("shape {} has a negative size", shape);
    if (size > (int64_t{1} << kSizeBits) / bytes) {
      fail("shape {} is too large: a tensor may hold at most 2^{} bytes", shape, kSizeBits);
    }
    bytes *= std::max<int64_t>(size, 1);
  }
  return shape.contains(0) ? 0 : bytes;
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

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  Dims common = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (int i = 1; i <= shorter.size(); ++i) {
    int64_t& size = common[common.size() - i];
    const int64_t other = shorter[shorter.size() - i];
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
