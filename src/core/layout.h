// Where a tensor's elements lie in its buffer. Transposes, slices and broadcasts only change this.
#pragma once

#include <optional>

#include "core/dims.h"

namespace tilewright {

struct Layout {
  Dims shape;
  Dims strides;  // In elements. Zero repeats an element; a negative one runs backwards.
  int64_t offset = 0;

  static Layout row_major(const Dims& shape);
  // No gaps, with the axes nested as in `order`, outermost first.
  static Layout dense(const Dims& shape, const Dims& order);

  int rank() const { return shape.size(); }
  int64_t count() const { return shape.product(); }

  // The lowest element touched, and one past the highest. Both are `offset` if there is none.
  int64_t first() const;
  int64_t end() const;

  bool is_row_major() const;
  bool is_dense() const;  // Row-major in some order of the axes.
  bool is_broadcast() const;
  Dims memory_order() const;  // The axes by falling stride.

  Layout permuted(const Dims& axes) const {
    return {shape.select(axes), strides.select(axes), offset};
  }
  Layout sliced(int axis, int64_t start, int64_t size, int64_t step = 1) const;
  Layout broadcast_to(const Dims& target) const;  // The shapes must be compatible.
  // The same elements in the same row-major order, if strides can describe that.
  std::optional<Layout> reshaped(const Dims& target) const;

  auto operator<=>(const Layout&) const = default;
};

Dims inverse_permutation(const Dims& axes);

// `dense` and `view` both address one buffer, and `dense` covers it exactly. `operand` has the
// shape of `dense`. Returns the layout with `view`'s shape that reads, wherever `view` meets an
// element of `dense`, the element of `operand` with that index. Empty if strides cannot describe
// it.
std::optional<Layout> compose(const Layout& view, const Layout& dense, const Layout& operand);

}  // namespace tilewright
