#include "ops/shape.h"

#include "ops/elementwise.h"
#include "ops/reduction.h"

namespace tilewright::ops {

namespace {

void require_in_range(const Value& indices, int axis, int64_t size) {
  const Value wide = cast(indices, DType::i64);
  const Value passed = scalar(wide, graph::Check::kPassed);
  const Value inside = binary(Op::bit_and, binary(Op::less, wide, scalar(wide, size)),
                              binary(Op::less_equal, scalar(wide, -size), wide));
  // The lowest index of all is reported as its neighbour, since its own value means "passed".
  const Value offenders =
      where(inside, passed, binary(Op::maximum, wide, scalar(wide, graph::Check::kPassed + 1)));
  wide.graph->require({reduce(Op::maximum, offenders, Dims::iota(wide.rank()), true), "index ",
                       text(" is out of range for axis {} of size {}", axis, size)});
}

}  // namespace

Value row_major(const Value& x) {
  if (x.layout.is_row_major()) return x.viewed(*x.layout.reshaped(x.shape()));
  return x.graph->emit(x.dtype, Layout::row_major(x.shape()),
                       Step{.primitive = Copy{}, .inputs = {x.operand()}});
}

Dims checked_permutation(const Dims& permutation, int rank) {
  const auto refuse = [&](const std::string& fault) {
    fail("permutation {} {}; it must list each of the {} axes once", permutation, fault, rank);
  };
  if (permutation.size() != rank) refuse(text("has {} entries", permutation.size()));
  Dims axes;
  for (const int64_t given : permutation) {
    if (given < -rank || given >= rank) refuse(text("names axis {}, which is out of range", given));
    const int axis = checked_axis(given, rank);
    if (axes.contains(axis)) refuse(text("repeats axis {}", axis));
    axes.push_back(axis);
  }
  return axes;
}

Value transpose(const Value& x, const Dims& permutation) {
  return x.viewed(x.layout.permuted(checked_permutation(permutation, x.rank())));
}

Value reshape(const Value& x, const Dims& shape) {
  Dims target = shape;
  int64_t* open = std::ranges::find(target, -1);
  if (open != target.end()) *open = 1;
  const int64_t known = checked_bytes(target, 1);
  if (open != target.end() && known > 0) *open = x.count() / known;
  if (target.product() != x.count() || (open != target.end() && known == 0)) {
    fail("cannot reshape {} to {}; the number of elements, {}, must stay the same", x.shape(),
         shape, x.count());
  }
  if (const auto layout = x.layout.reshaped(target)) return x.viewed(*layout);
  return reshape(row_major(x), target);
}

Value squeeze(const Value& x, const Dims& axes) {
  const Dims dropped = checked_axes(axes, x.rank());
  Dims kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!dropped.contains(axis)) {
      kept.push_back(axis);
    } else if (x.shape()[axis] != 1) {
      fail("axis {} of shape {} cannot be squeezed; its size must be 1", axis, x.shape());
    }
  }
  return x.viewed(x.layout.permuted(kept));
}

Value unsqueeze(const Value& x, const Dims& axes) {
  Dims added = checked_axes(axes, x.rank() + axes.size());
  std::ranges::sort(added);
  Layout layout = x.layout;
  for (const int64_t axis : added) {
    layout.shape.insert(static_cast<int>(axis), 1);
    layout.strides.insert(static_cast<int>(axis), 0);
  }
  return x.viewed(layout);
}

Value broadcast_to(const Value& x, const Dims& shape) {
  checked_bytes(shape, size_of(x.dtype));
  if (broadcast_shapes(x.shape(), shape) != shape)
    fail("shape {} does not broadcast to {}", x.shape(), shape);
  return x.viewed(x.layout.broadcast_to(shape));
}

Value slice(const Value& x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  const int along = checked_axis(axis, x.rank());
  if (step == 0) fail("the step on axis {} is 0; it must not be", axis);
  const int64_t size = x.shape()[along];
  const int64_t lowest = step < 0 ? -1 : 0;
  const auto position = [&](int64_t index) {
    return std::clamp(index < 0 ? index + size : index, lowest, size + lowest);
  };
  step = std::clamp(step, -size - 1, size + 1);
  const int64_t distance = (position(stop) - position(start)) * (step < 0 ? -1 : 1);
  const int64_t count = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
  return x.viewed(x.layout.sliced(along, position(start), count, step));
}

Value concatenate(std::span<const Value> parts, int64_t axis) {
  const Value& first = parts[0];
  const int along = checked_axis(axis, first.rank());
  Dims shape = first.shape();
  int64_t total = 0;
  for (const Value& part : parts) {
    require_same_type(first, part);
    if (part.rank() == first.rank()) shape[along] = part.shape()[along];
    if (part.shape() != shape)
      fail("shapes {} and {} cannot be joined; they may differ only on axis {}", first.shape(),
           part.shape(), along);
    shape[along] = total += shape[along];
    checked_bytes(shape, size_of(first.dtype));
  }
  const Layout layout = Layout::row_major(shape);
  std::vector<Step> steps;
  for (int64_t start = 0; const Value& part : parts) {
    steps.push_back({.primitive = Copy{},
                     .inputs = {part.operand()},
                     .output = {.layout = layout.sliced(along, start, part.shape()[along])}});
    start += part.shape()[along];
  }
  return first.graph->emit(first.dtype, layout, std::move(steps));
}

Value take(const Value& x, const Value& indices, int64_t axis) {
  if (indices.dtype != DType::i32 && indices.dtype != DType::i64)
    fail("the indices are {}; they must be int32 or int64", indices.dtype);
  const int along = checked_axis(axis, x.rank());
  const int64_t size = x.shape()[along];
  const Dims before = x.shape().slice(0, along);
  const Dims after = x.shape().slice(along + 1, x.rank());
  const Dims shape = before + indices.shape() + after;
  checked_bytes(shape, size_of(x.dtype));
  if (indices.count() == 1 && x.graph->is_constant(indices)) {
    const int64_t index = std::get<int64_t>(x.graph->read(indices)[0]);
    if (index >= -size && index < size)
      return reshape(x.viewed(x.layout.sliced(along, index < 0 ? index + size : index, 1)), shape);
  }
  if (indices.count() > 0) {
    if (size == 0) fail("axis {} of shape {} is empty, so no index is in range", along, x.shape());
    require_in_range(indices, along, size);
  }
  const Value table = row_major(reshape(x, {before.product(), size, after.product()}));
  const Value flat = row_major(reshape(indices, {indices.count()}));
  const Layout layout = Layout::row_major({before.product(), indices.count(), after.product()});
  return reshape(
      x.graph->emit(x.dtype, layout,
                    Step{.primitive = Gather{}, .inputs = {table.operand(), flat.operand()}}),
      shape);
}

}  // namespace tilewright::ops
