// Where a tensor's elements lie in its buffer. Transposes, slices and broadcasts only change this.
#pragma once

#include <optional>

#include "core/dims.h"

namespace tilewright {

struct Layout {
  Sizes shape;
  Sizes strides;  // In elements. Zero repeats an element; a negative one runs backwards.
  Size offset = 0;

  static Layout row_major(const Sizes& shape);
  // No gaps, with the axes nested as in `order`, outermost first.
  static Layout dense(const Sizes& shape, const Dims& order);

  int rank() const { return shape.size(); }
  Size count() const { return shape.product(); }

  // The lowest element touched, and one past the highest. Both are `offset` if there is none.
  Size first() const;
  Size end() const;

  bool is_row_major() const;
  bool is_dense() const;  // Row-major in some order of the axes.
  bool is_broadcast() const;
  Dims memory_order() const;  // The axes by falling stride.

  Layout permuted(const Dims& axes) const {
    return {shape.select(axes), strides.select(axes), offset};
  }
  Layout sliced(int axis, Size start, Size size, Size step = 1) const;
  Layout broadcast_to(const Sizes& target) const;  // The shapes must be compatible.
  // The same elements in the same row-major order, if strides can describe that.
  std::optional<Layout> reshaped(const Sizes& target) const;

  bool is_open() const;

  auto operator<=>(const Layout&) const = default;
};

template <class AnyLayout, class Visitor>
  requires std::same_as<const AnyLayout, const Layout>
void for_each_size(AnyLayout& layout, const Visitor& visit) {
  for (auto& size : layout.shape) visit(size);
  for (auto& stride : layout.strides) visit(stride);
  visit(layout.offset);
}

Dims inverse_permutation(const Dims& axes);

// `dense` and `view` both address one buffer, and `dense` covers it exactly. `operand` has the
// shape of `dense`. Returns the layout with `view`'s shape that reads, wherever `view` meets an
// element of `dense`, the element of `operand` with that index. Empty if strides cannot describe
// it.
std::optional<Layout> compose(const Layout& view, const Layout& dense, const Layout& operand);

}  // namespace tilewright
