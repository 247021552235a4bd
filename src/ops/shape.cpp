#include "ops/shape.h"

#include <numeric>

#include "core/arithmetic.h"
#include "core/limits.h"
#include "ops/functions.h"
#include "ops/indexing.h"

namespace tilewright::ops {

namespace {

Value copied(const Value& x) {
  return x.graph->emit(x.dtype, Layout::row_major(x.shape()),
                       Step{.primitive = Copy{}, .inputs = {x.operand()}});
}

// That of the parts, joined.
Sizes joined_shape(std::span<const Value> parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to join; at least one tensor is needed");
  const Value& first = parts[0];
  const int along = checked_axis(axis, first.rank());
  Sizes shape = first.shape();
  Size total = 0;
  for (const Value& part : parts) {
    require_same_type(first, part);
    if (part.rank() == first.rank()) shape[along] = part.shape()[along];
    if (part.shape() != shape)
      fail("shapes {} and {} cannot be joined; they may differ only on axis {}", first.shape(),
           part.shape(), along);
    shape[along] = total += shape[along];
    checked_bytes(shape, size_of(first.dtype));
  }
  return shape;
}

// They put the parts in `layout` one after another, from `start` on.
std::vector<Step> copies_into(const Layout& layout, std::span<const Value> parts, int axis,
                              Size start) {
  std::vector<Step> steps;
  for (const Value& part : parts) {
    steps.push_back({.primitive = Copy{},
                     .inputs = {part.operand()},
                     .output = {.layout = layout.sliced(axis, start, part.shape()[axis])}});
    start += part.shape()[axis];
  }
  return steps;
}

constexpr int64_t kLargestSize = int64_t{1} << kSizeBits;

}  // namespace

Value row_major(const Value& x) {
  return x.layout.is_row_major() ? x.viewed(*x.layout.reshaped(x.shape())) : copied(x);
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

Value move_axis(const Value& x, int64_t from, int64_t to) {
  Dims order = Dims::iota(x.rank());
  order.erase(checked_axis(from, x.rank()));
  order.insert(checked_axis(to, x.rank()), checked_axis(from, x.rank()));
  return x.viewed(x.layout.permuted(order));
}

Value reshape(const Value& x, const Sizes& shape) {
  Sizes target = shape;
  Size* open = std::find(target.begin(), target.end(), -1);
  if (open != target.end()) *open = 1;
  const Size known = checked_bytes(target, 1);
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

Value broadcast_to(const Value& x, const Sizes& shape) {
  checked_bytes(shape, size_of(x.dtype));
  if (broadcast_shapes(x.shape(), shape) != shape)
    fail("shape {} does not broadcast to {}", x.shape(), shape);
  return x.viewed(x.layout.broadcast_to(shape));
}

Value slice(const Value& x, int64_t axis, Size start, Size stop, int64_t step) {
  const int along = checked_axis(axis, x.rank());
  if (step == 0) fail("the step on axis {} is 0; it must not be", axis);
  const Size size = x.shape()[along];
  const int64_t lowest = step < 0 ? -1 : 0;
  const auto position = [&](Size index) {
    return min(max(index < 0 ? index + size : index, lowest), size + lowest);
  };
  step = std::clamp(step, -kLargestSize, kLargestSize);
  const Size distance = (position(stop) - position(start)) * (step < 0 ? -1 : 1);
  const Size count = distance > 0 ? (distance - 1) / std::abs(step) + 1 : Size(0);
  return x.viewed(x.layout.sliced(along, position(start), count, step));
}

Value pick(const Value& x, int64_t axis, Size index) {
  const int along = checked_axis(axis, x.rank());
  const Size size = x.shape()[along];
  if (index < -size || index >= size)
    fail("index {} is out of range for axis {} of size {}", index, along, size);
  return squeeze(x.viewed(x.layout.sliced(along, index < 0 ? index + size : index, 1)), {along});
}

Value concatenate(std::span<const Value> parts, int64_t axis) {
  const Sizes shape = joined_shape(parts, axis);
  const Value& first = parts[0];
  for (const Value& part : parts) {
    if (part.shape() == shape) return part;
  }
  // Images stay channels-last.
  const bool is_turned = first.rank() > 2 && first.shape()[1] > 1 && first.layout.strides[1] == 1 &&
                         first.layout.is_dense() && !first.layout.is_row_major();
  const Layout layout =
      is_turned ? Layout::dense(shape, first.layout.memory_order()) : Layout::row_major(shape);
  return first.graph->emit(first.dtype, layout,
                           copies_into(layout, parts, checked_axis(axis, first.rank()), 0));
}

Value append(std::span<const Value> parts, int64_t axis) {
  const Sizes shape = joined_shape(parts, axis);
  const Value& past = parts[0];
  const int along = checked_axis(axis, past.rank());
  if (shape.product() == 0 || !past.graph->can_grow(past, along)) return concatenate(parts, axis);
  const Value whole = past.graph->grow(past, {.axis = along, .length = shape[along]});
  return past.graph
      ->update(whole, copies_into(whole.layout, parts.subspan(1), along, past.shape()[along]))
      .viewed(whole.layout.sliced(along, 0, shape[along]));
}

Value stack(std::span<const Value> parts, int64_t axis) {
  std::vector<Value> raised;
  for (const Value& part : parts) raised.push_back(unsqueeze(part, {axis}));
  return concatenate(raised, axis);
}

Value tile(const Value& x, const Sizes& repeats) {
  if (repeats.size() != x.rank())
    fail("repeats {} must have one entry for each axis of {}", repeats, x.shape());
  Layout spread{{}, {}, x.layout.offset};
  Sizes shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(checked_bytes({repeats[axis], x.shape()[axis]}, 1));
    for (const auto& [size, stride] :
         {std::pair(repeats[axis], Size(0)), {x.shape()[axis], x.layout.strides[axis]}}) {
      if (size == 1) continue;
      spread.shape.push_back(size);
      spread.strides.push_back(stride);
    }
  }
  checked_bytes(shape, size_of(x.dtype));
  return reshape(x.viewed(spread), shape);
}

Value pad(const Value& x, const Sizes& before, const Sizes& after, Edge edge,
          const std::optional<Value>& fill) {
  Value kept = x;
  Sizes shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size size = shape[axis];
    // A constant's padding can be cut too.
    const Size least = edge == Edge::constant ? Size(-INT32_MAX) : -size;
    if (before[axis] < least || after[axis] < least || before[axis] > INT32_MAX ||
        after[axis] > INT32_MAX || size + before[axis] + after[axis] < 0)
      fail(
          "shape {} cannot be padded by {} and {}; each amount must be below 2^31, and cut no more "
          "than is there",
          x.shape(), before, after);
    shape[axis] += before[axis] + after[axis];
    kept = slice(kept, axis, max(-before[axis], 0), max(size + min(after[axis], 0), 0));
  }
  checked_bytes(shape, size_of(x.dtype));
  if (shape == kept.shape()) return kept;

  if (edge != Edge::constant) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Size size = kept.shape()[axis];
      if (size == shape[axis]) continue;
      if (size == 0)
        fail("axis {} of shape {} is empty, so only a constant can pad it", axis, x.shape());
      const Value places = arange(*x.graph, shape[axis]) - max(before[axis], 0);
      const Size period = edge == Edge::wrap ? size : max(2 * size - 2, 1);
      const Value wrapped = modulo(places, x.graph->size(period, places.dtype));
      kept = gather(kept,
                    edge == Edge::edge ? clip(places, 0, size - 1)
                                       : where(wrapped < size, wrapped, period - wrapped),
                    axis);
    }
    return kept;
  }

  const Value filling = fill ? reshape(*fill, {}) : scalar(x, 0.0);
  require_same_type(x, filling);
  if (kept.count() == 0) return broadcast_to(filling, shape);
  const Layout layout = x.layout.is_broadcast() ? Layout::row_major(shape)
                                                : Layout::dense(shape, x.layout.memory_order());
  Layout inner = layout;
  std::vector<Step> steps;
  const auto copy = [&](const Value& source, const Layout& part) {
    steps.push_back({.primitive = Copy{},
                     .inputs = {broadcast_to(source, part.shape).operand()},
                     .output = {.layout = part}});
  };
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size start = max(before[axis], 0);
    const Size end = start + kept.shape()[axis];
    if (start > 0) copy(filling, inner.sliced(axis, 0, start));
    if (end < shape[axis]) copy(filling, inner.sliced(axis, end, shape[axis] - end));
    inner = inner.sliced(axis, start, end - start);
  }
  copy(kept, inner);
  return x.graph->emit(x.dtype, layout, std::move(steps));
}

Value pad_to(const Value& x, int64_t axis, Size size) {
  const int along = checked_axis(axis, x.rank());
  Sizes after = Sizes::filled(x.rank(), 0);
  after[along] = size - x.shape()[along];
  return pad(x, Sizes::filled(x.rank(), 0), after);
}

Value windows(const Value& x, int axis, int64_t size, int64_t step, int64_t dilation) {
  const Size length = x.shape()[axis];
  if (size < 1 || step < 1 || size > length || dilation > (int64_t{1} << 31) ||
      size - 1 > (length - 1) / dilation)
    fail("a window of {} with step {} and dilation {} must fit in axis {} of shape {}", size, step,
         dilation, axis, x.shape());
  Layout layout = x.layout.sliced(axis, 0, (length - (size - 1) * dilation - 1) / step + 1, step);
  layout.shape.push_back(size);
  layout.strides.push_back(x.layout.strides[axis] * dilation);
  return x.viewed(layout);
}

Value bitcast(const Value& x, DType dtype) {
  const int from = size_of(x.dtype);
  const int to = size_of(dtype);
  if (from == to) return {x.graph, x.node, dtype, x.layout};
  if (x.rank() == 0 || x.shape().back() * from % to != 0)
    fail("the rows of {} {} are not whole elements of {}", x.dtype, x.shape(), dtype);
  const Value dense = x.layout.is_row_major() && x.layout.offset * from % to == 0 ? x : copied(x);
  Sizes shape = x.shape();
  shape.back() = shape.back() * from / to;
  Layout layout = Layout::row_major(shape);
  layout.offset = dense.layout.offset * from / to;
  return {x.graph, dense.node, dtype, layout};
}

Value arange(graph::Graph& graph, Size count) {
  constexpr int64_t kListed = 1024;
  checked_bytes({count}, sizeof(int64_t));
  // An open count takes the start of one of a few longer lists.
  for (int64_t listed = 4 * kListed; count.settled().is_open() && listed <= kMiB; listed *= 16) {
    if (count <= listed) return slice(arange(graph, listed), 0, 0, count);
  }
  if (count > kListed) {
    const Value starts =
        cast(arange(graph, ceil_div(count, kListed)), count > INT32_MAX ? DType::i64 : DType::i32) *
        kListed;
    return slice(reshape(unsqueeze(starts, {1}) + cast(arange(graph, kListed), starts.dtype), {-1}),
                 0, 0, count);
  }
  std::vector<int32_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  return graph.literal(values);
}

Value coordinates(graph::Graph& graph, const Sizes& shape, int64_t axis) {
  const int along = checked_axis(axis, shape.size());
  Sizes alone = Sizes::filled(shape.size(), 1);
  alone[along] = shape[along];
  return reshape(arange(graph, shape[along]), alone);
}

}  // namespace tilewright::ops
