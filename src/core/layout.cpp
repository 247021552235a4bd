#include "core/layout.h"

#include <cstdlib>

#include "core/space.h"

namespace tilewright {

Layout Layout::row_major(const Dims& shape) {
  Layout layout{shape, shape};
  int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    layout.strides[axis] = stride;
    // The check divides, which small calls would feel, so only a large shape gets it.
    if ((stride | shape[axis]) >> 31) checked_bytes(shape, 1);
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return layout;
}

Layout Layout::dense(const Dims& shape, const Dims& order) {
  return row_major(shape.select(order)).permuted(inverse_permutation(order));
}

int64_t Layout::first() const {
  if (count() == 0) return offset;
  int64_t lowest = offset;
  for (int i = 0; i < rank(); ++i) lowest += std::min<int64_t>(strides[i], 0) * (shape[i] - 1);
  return lowest;
}

int64_t Layout::end() const {
  if (count() == 0) return offset;
  int64_t highest = offset;
  for (int i = 0; i < rank(); ++i) highest += std::max<int64_t>(strides[i], 0) * (shape[i] - 1);
  return highest + 1;
}

bool Layout::is_row_major() const {
  if (count() == 0) return true;
  int64_t stride = 1;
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

Dims Layout::memory_order() const { return falling_order(strides); }

Layout Layout::sliced(int axis, int64_t start, int64_t size, int64_t step) const {
  Layout result = *this;
  result.shape[axis] = size;
  if (size > 0) result.offset += start * strides[axis];
  if (size > 1) result.strides[axis] *= step;
  return result;
}

Layout Layout::broadcast_to(const Dims& target) const {
  Layout result{target, Dims::filled(target.size(), 0), offset};
  const int added = target.size() - rank();
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1) result.strides[added + axis] = strides[axis];
  }
  return result;
}

std::optional<Layout> Layout::reshaped(const Dims& target) const {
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
  // Once merged, each axis of `space` is a stretch over which the operand has one stride.
  const Space space = Space{dense.shape, {dense.strides, operand.strides}}.sorted_by(0).merged();
  const Dims& dense_strides = space.strides[0];
  Layout result{view.shape, Dims::filled(view.rank(), 0), operand.offset};

  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t size = view.shape[axis];
    if (size == 1 || view.strides[axis] >= 0) continue;
    const auto forwards = compose(view.sliced(axis, size - 1, size, -1), dense, operand);
    return forwards ? std::optional(forwards->sliced(axis, size - 1, size, -1)) : std::nullopt;
  }

  Dims reach = space.shape;  // The highest coordinate that the view visits on each axis.
  int64_t rest = view.offset - dense.offset;
  for (int i = 0; i < space.rank(); ++i) {
    reach[i] = space.shape[i] == 1 ? 0 : rest / dense_strides[i];
    rest -= reach[i] * dense_strides[i];
    result.offset += reach[i] * space.strides[1][i];
  }
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t stride = view.strides[axis];
    if (view.shape[axis] == 1 || stride == 0) continue;
    int i = 0;
    while (dense_strides[i] > stride) ++i;
    const int64_t step = stride / dense_strides[i];
    reach[i] += step * (view.shape[axis] - 1);
    if (stride % dense_strides[i] != 0 || reach[i] >= space.shape[i]) return std::nullopt;
    result.strides[axis] = step * space.strides[1][i];
  }
  return result;
}

}  // namespace tilewright
