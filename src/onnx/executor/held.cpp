#include "onnx/executor/held.h"

#include "core/arithmetic.h"

namespace tilewright::onnx {

namespace {

bool has_bit(uint32_t mask, int bit) { return (mask >> bit & 1) != 0; }

}  // namespace

Openness Openness::of_input(const Layout& layout, uint32_t axes) {
  Openness open{.shape = axes};
  for (int inner = 0; axes != 0 && inner < layout.rank(); ++inner) {
    for (int outer = 0; has_bit(axes, inner) && layout.shape[inner] > 1 && outer < layout.rank();
         ++outer)
      open.strides |= uint32_t{magnitude(layout.strides[outer]) > magnitude(layout.strides[inner])}
                      << outer;
  }
  return open;
}

Openness Openness::of(const Layout& layout) {
  Openness open{.offset = layout.offset.settled().is_open()};
  for (int axis = 0; axis < layout.rank(); ++axis) {
    open.shape |= uint32_t{layout.shape[axis].settled().is_open()} << axis;
    open.strides |= uint32_t{layout.strides[axis].settled().is_open()} << axis;
  }
  return open;
}

Size Opener::open(int64_t value, bool is_open, Kind kind) {
  if (!is_open || (kind != Kind::alone && value < 2)) {
    key.add(0);
    key.add(value);
    return value;
  }
  size_t number = kind == Kind::alone ? symbols.size() : 0;
  while (number < symbols.size() && (symbols[number] != value || kinds_[number] != kind)) ++number;
  if (number == symbols.size()) {
    symbols.push_back(value);
    kinds_.push_back(kind);
    sizes_.push_back(writer_ ? writer_->add_symbol(value) : Size(value));
  }
  key.add(1 + static_cast<int64_t>(number));
  return sizes_[number];
}

// One that is a whole number of vectors is known to be, so that kernels can load those.
Size Opener::open_stride(int64_t value, bool is_open) {
  constexpr int kVectorElements = 8;
  if (!is_open) return open(value, false, Kind::stride);
  const int unit = value % kVectorElements == 0 ? kVectorElements : 1;
  key.add(-unit);
  return open(value / unit, true, Kind::stride) * unit;
}

Layout Opener::describe(const Held& held, Role role) {
  const auto& [shape, strides, elements, offset] = held.open;
  key.add(elements == 0 ? reinterpret_cast<intptr_t>(held.constant.get()) : 1);
  const bool has_room = role == Role::cache && held.array.has_room();
  const bool is_open = (shape | strides | elements) != 0 || offset;
  key.add(int{held.on_host != nullptr} | int{has_room} << 1 | int{is_open} << 2);
  Layout layout = held.array.layout;
  if (!is_open) {
    key.add(held.array);
    return layout;
  }
  elements_.clear();
  for (int i = 0; elements != 0 && i < std::ssize(held.elements); ++i) {
    elements_.push_back(open(held.elements[i], has_bit(elements, i),
                             role == Role::carried ? Kind::alone : Kind::length));
  }
  // The strides of a dense tensor follow from its shape.
  const bool is_row_major = !has_room && layout.is_row_major();
  const bool is_dense = is_row_major || (!has_room && layout.is_dense());
  const Dims order =
      !is_dense ? Dims() : (is_row_major ? Dims::iota(layout.rank()) : layout.memory_order());
  key.add(static_cast<int64_t>(held.array.dtype) | layout.rank() << 8 |
          std::ssize(elements_) << 16);
  key.add({order.begin(), order.end()});
  for (int axis = 0; axis < layout.rank(); ++axis) {
    layout.shape[axis] = open(layout.shape[axis], has_bit(shape, axis), Kind::length);
    if (!is_dense) layout.strides[axis] = open_stride(layout.strides[axis], has_bit(strides, axis));
  }
  if (is_dense && writer_) layout.strides = Layout::dense(layout.shape, order).strides;
  layout.offset = open_stride(layout.offset, offset);
  return layout;
}

graph::Value Opener::value_for(const Held& held, Role role, graph::Graph& graph) {
  const DType dtype = held.array.dtype;
  const Layout layout = describe(held, role);
  if (held.open.elements != 0) return graph.list(elements_, dtype, layout.shape);
  if (held.constant) return graph.constant(held.constant, dtype, {}).viewed(layout);
  const graph::Value input = graph.input(dtype, layout);
  // An empty cache starts a generation, so it gets room at once.
  if (role == Role::cache)
    graph.allow_growth(input, held.open.shape, held.array.has_room() || layout.count() == 0);
  return input;
}

}  // namespace tilewright::onnx
