#include "core/layout.h"

namespace tilewright {

namespace {

// `dense` and `operand` with their axes in the memory order of the first, and joined into stretches
// over which each has one stride.
std::array<Layout, 2> stretches(const Layout& dense, const Layout& operand) {
  std::array<Layout, 2> joined;
  for (const int64_t axis : dense.memory_order()) {
    const Size size = dense.shape[axis];
    if (size == 1) continue;
    const std::array strides = {dense.strides[axis], operand.strides[axis]};
    const bool joins = joined[0].rank() > 0 && joined[0].strides.back() == strides[0] * size &&
                       joined[1].strides.back() == strides[1] * size;
    for (int side = 0; side < 2; ++side) {
      Layout& layout = joined[side];
      layout.shape.push_back(joins ? layout.shape.pop_back() * size : size);
      if (joins) layout.strides.pop_back();
      layout.strides.push_back(strides[side]);
    }
  }
  return joined;
}

}  // namespace

Layout Layout::row_major(const Sizes& shape) {
  Layout layout{shape, shape};
  Size stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    layout.strides[axis] = stride;
    // The check divides, which small calls would feel, so only a large shape gets it.
    if (stride > INT32_MAX || shape[axis] > INT32_MAX || shape[axis] < 0) checked_bytes(shape, 1);
    stride *= max(shape[axis], 1);
  }
  return layout;
}

Layout Layout::dense(const Sizes& shape, const Dims& order) {
  return row_major(shape.select(order)).permuted(inverse_permutation(order));
}

Size Layout::first() const {
  if (count() == 0) return offset;
  Size lowest = offset;
  for (int i = 0; i < rank(); ++i) lowest += min(strides[i], 0) * (shape[i] - 1);
  return lowest;
}

Size Layout::end() const {
  if (count() == 0) return offset;
  Size highest = offset;
  for (int i = 0; i < rank(); ++i) highest += max(strides[i], 0) * (shape[i] - 1);
  return highest + 1;
}

bool Layout::is_row_major() const {
  if (count() == 0) return true;
  Size stride = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != stride) return false;
    stride *= shape[axis];
  }
  return true;
}

bool Layout::is_dense() const { return permuted(memory_order()).is_row_major(); }

bool Layout::is_broadcast() const {
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] == 0) return true;
  }
  return false;
}

bool Layout::is_open() const {
  bool found = false;
  for_each_size(*this, [&](Size size) { found |= size.settled().is_open(); });
  return found;
}

Dims Layout::memory_order() const { return falling_order(strides); }

Layout Layout::sliced(int axis, Size start, Size size, Size step) const {
  Layout result = *this;
  result.shape[axis] = size;
  if (size > 0) result.offset += start * strides[axis];
  if (size > 1) result.strides[axis] *= step;
  return result;
}

Layout Layout::broadcast_to(const Sizes& target) const {
  Layout result{target, Sizes::filled(target.size(), 0), offset};
  const int added = target.size() - rank();
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1) result.strides[added + axis] = strides[axis];
  }
  return result;
}

std::optional<Layout> Layout::reshaped(const Sizes& target) const {
  Layout result = row_major(target);
  result.offset = offset;
  if (is_row_major()) return result;
  const Layout numbering = row_major(shape);
  result.offset = 0;
  return compose(result, numbering, *this);
}

Dims inverse_permutation(const Dims& axes) {
  Dims inverse = axes;
  for (int i = 0; i < axes.size(); ++i) inverse[axes[i]] = i;
  return inverse;
}

std::optional<Layout> compose(const Layout& view, const Layout& dense, const Layout& operand) {
  if (dense.count() == 0 || view.count() == 0) return std::nullopt;
  const auto [whole, read] = stretches(dense, operand);
  Layout result{view.shape, Sizes::filled(view.rank(), 0), operand.offset};

  for (int axis = 0; axis < view.rank(); ++axis) {
    const Size size = view.shape[axis];
    if (size == 1 || view.strides[axis] >= 0) continue;
    const auto forwards = compose(view.sliced(axis, size - 1, size, -1), dense, operand);
    return forwards ? std::optional(forwards->sliced(axis, size - 1, size, -1)) : std::nullopt;
  }

  Sizes reach = whole.shape;  // The highest coordinate that the view visits on each axis.
  Size rest = view.offset - dense.offset;
  for (int i = 0; i < whole.rank(); ++i) {
    reach[i] = magnitude(rest) < whole.strides[i] ? Size(0) : rest / whole.strides[i];
    rest -= reach[i] * whole.strides[i];
    result.offset += reach[i] * read.strides[i];
  }
  for (int axis = 0; axis < view.rank(); ++axis) {
    const Size stride = view.strides[axis];
    if (view.shape[axis] == 1 || stride == 0) continue;
    int i = 0;
    while (i < whole.rank() && whole.strides[i] > stride) ++i;
    if (i == whole.rank() || stride % whole.strides[i] != 0) return std::nullopt;
    const Size step = stride / whole.strides[i];
    reach[i] += step * (view.shape[axis] - 1);
    if (reach[i] >= whole.shape[i]) return std::nullopt;
    result.strides[axis] = step * read.strides[i];
  }
  return result;
}

}  // namespace tilewright
