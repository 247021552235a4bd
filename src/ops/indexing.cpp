#include "ops/indexing.h"

#include "ops/functions.h"
#include "ops/order.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace tilewright::ops {

namespace {

DType index_type(Size count) { return count > INT32_MAX ? DType::i64 : DType::i32; }

Step scatter_step(const Value& x, const Value& positions, const Value& updates, int axis) {
  if (x.shape()[axis] > INT32_MAX)
    fail("axis {} of shape {} is too long to scatter along; it must be under 2^31", axis,
         x.shape());
  return {.primitive = Scatter{axis},
          .inputs = {broadcast_to(cast(positions, DType::i32), updates.shape()).operand()},
          .epilogue = Formula::of_operand(updates.operand())};
}

// The positions may repeat. Sorting brings the updates for one place together, and only the last of
// those is written.
Value put(const Value& x, Value positions, Value updates, int axis, std::optional<Op> combine) {
  require_same_type(x, updates);
  const Size count = updates.shape()[axis];
  if (updates.count() == 0) return x;
  const auto moved = [&](const Value& value, int64_t by, int64_t fill) {
    Sizes before = Dims::filled(value.rank(), 0);
    Sizes after = before;
    after[axis] = -(before[axis] = by);
    return pad(value, before, after, Edge::constant, scalar(value, fill));
  };
  if (count > 1) {
    const Value order = argsort(positions, axis, false);
    positions = gather_along(positions, order, axis);
    updates = gather_along(updates, order, axis);
  }
  if (combine) {
    updates = is_float(x.dtype) ? widened(updates) : updates;
    for (int64_t by = 1; by < count; by *= 2)
      updates = where(equal(moved(positions, by, -1), positions),
                      binary(*combine, moved(updates, by, 0), updates), updates);
    Value old = x;
    for (int other = 0; other < x.rank(); ++other)
      old = other == axis ? old : slice(old, other, 0, updates.shape()[other]);
    updates =
        cast(binary(*combine, cast(gather_along(old, positions, axis), updates.dtype), updates),
             x.dtype);
  }
  return overwrite(x, where(equal(moved(positions, -1, -1), positions), -1, positions), updates,
                   axis);
}

void require_within(const Value& x, const Value& indices, int axis) {
  bool fits = x.rank() == indices.rank();
  for (int i = 0; fits && i < x.rank(); ++i) fits = i == axis || indices.shape()[i] <= x.shape()[i];
  if (!fits)
    fail(
        "the indices {} do not suit the data {}; they must have as many axes, and none but axis {} "
        "may be longer",
        indices.shape(), x.shape(), axis);
}

// Whether they are a run of a short constant that counts up from 0 and stays below `size`, as the
// position ids of an encoder are.
bool counts_up(const Value& indices, Size size) {
  const auto& constant = indices.graph->nodes[indices.node].constant;
  if (!constant || !constant->is_small() || indices.dtype != DType::i64) return false;
  const int64_t count = constant->bytes() / size_of(DType::i64);
  for (int64_t i = 0;
       const Number& number : constant->numbers(DType::i64, Layout::row_major({count}))) {
    if (std::get<int64_t>(number) != i++) return false;
  }
  return count <= size && indices.layout.is_row_major();
}

// The row-major number of each tuple of coordinates, among the axes of `x` up to those that they
// cover.
Value flat_positions(const Value& x, const Value& indices, int64_t shared) {
  if (shared < 0 || shared >= indices.rank() || shared + indices.shape().back() > x.rank() ||
      indices.shape().slice(0, shared) != x.shape().slice(0, shared))
    fail(
        "the indices {} do not suit the data {}; they must share {} leading axes, and name no more "
        "axes than remain",
        indices.shape(), x.shape(), shared);
  const Sizes shape = indices.shape().slice(0, indices.rank() - 1);
  const DType dtype = index_type(x.count());
  Value flat = broadcast_to(x.graph->scalar(0.0, dtype), shape);
  for (int axis = 0; axis < shared + indices.shape().back(); ++axis) {
    const Size size = x.shape()[axis];
    flat = flat * size + cast(axis < shared
                                  ? coordinates(*x.graph, shape, axis)
                                  : checked_positions(pick(indices, -1, axis - shared), axis, size),
                              dtype);
  }
  return flat;
}

}  // namespace

void require_in_range(const Value& indices, int axis, Size size, Size least) {
  require_integer(indices, "the index");
  if (indices.count() == 0) return;
  if (size == 0) fail("axis {} is empty, so no index is in range", axis);
  const Value wide =
      cast(indices.dtype == DType::u64 ? minimum(indices, INT64_MAX) : indices, DType::i64);
  const auto largest = [](const Value& x) {
    return reduce(Op::maximum, x, Dims::iota(x.rank()), true);
  };
  // Comparing in 64 bits is slow, so of many indices only one is compared: the furthest above
  // `least`, where those below it wrap round. Flipping the sign bit gives that order.
#ifdef __wasm__
  constexpr bool has_many = false;  // It is not worth its download.
#else
  constexpr int64_t kMany = 4096;
  const bool has_many = !wide.count().settled().is_open() && wide.count() > kMany;
#endif
  const Value tested = has_many ? (largest((wide - least) ^ INT64_MIN) ^ INT64_MIN) + least : wide;
  // The lowest index of all is reported as its neighbour, since its own value means "passed".
  const Value offenders = where((tested < size) & (tested >= least), graph::Check::kPassed,
                                maximum(tested, graph::Check::kPassed + 1));
  wide.graph->require({has_many ? offenders : largest(offenders), "index ",
                       text(" is out of range for axis {} of size ", axis), size});
}

Value checked_positions(const Value& indices, int axis, Size size) {
  require_in_range(indices, axis, size, -size);
  const Value given = cast(indices, index_type(size));
  return clip(where(given < 0, given + size, given), 0, size - 1);
}

Value gather(const Value& x, const Value& positions, int64_t axis) {
  const int along = checked_axis(axis, x.rank());
  if (positions.rank() == 1 && !x.layout.is_row_major() && x.layout.is_dense()) {
    // The result lies in memory as `x` does, which needs no copy first.
    const Dims order = x.layout.memory_order();
    return transpose(gather(transpose(x, order), positions, inverse_permutation(order)[along]),
                     inverse_permutation(order));
  }
  const Sizes before = x.shape().slice(0, along);
  const Sizes after = x.shape().slice(along + 1, x.rank());
  const Sizes shape = before + positions.shape() + after;
  checked_bytes(shape, size_of(x.dtype));
  if (x.count() == 0) return filled(x, 0.0, shape);
  const Value table = row_major(reshape(x, {before.product(), x.shape()[along], after.product()}));
  const Value flat =
      row_major(reshape(positions.dtype == DType::i32 ? positions : cast(positions, DType::i64),
                        {positions.count()}));
  const Layout layout = Layout::row_major({before.product(), positions.count(), after.product()});
  return reshape(
      x.graph->emit(x.dtype, layout,
                    Step{.primitive = Gather{}, .inputs = {table.operand(), flat.operand()}}),
      shape);
}

Value gather_along(const Value& x, const Value& positions, int64_t axis) {
  const int along = checked_axis(axis, x.rank());
  if (positions.count() == positions.shape()[along])
    return gather(x, reshape(positions, {positions.count()}), along);
  const DType dtype = index_type(x.count());
  const Sizes strides = Layout::row_major(x.shape()).strides;
  Value flat = cast(positions, dtype) * strides[along];
  for (int i = 0; i < x.rank(); ++i) {
    if (i != along && x.shape()[i] != 1)
      flat = flat + cast(coordinates(*x.graph, x.shape(), i), dtype) * strides[i];
  }
  return gather(reshape(x, {x.count()}), flat, 0);
}

Value take(const Value& x, const Value& indices, int64_t axis) {
  const int along = checked_axis(axis, x.rank());
  require_integer(indices, "the index");
  if (const auto index = indices.count() == 1 ? x.graph->sizes_in(indices) : std::nullopt;
      index && indices.dtype != DType::u64) {
    const Value picked = pick(x, along, index->front());
    return reshape(picked, picked.shape().slice(0, along) + indices.shape() +
                               picked.shape().slice(along, picked.rank()));
  }
  if (counts_up(indices, x.shape()[along])) {
    const Value run = x.viewed(x.layout.sliced(along, indices.layout.offset, indices.count()));
    return reshape(
        run, x.shape().slice(0, along) + indices.shape() + x.shape().slice(along + 1, x.rank()));
  }
  require_in_range(indices, along, x.shape()[along], -x.shape()[along]);
  return gather(x, indices, along);
}

Value take_along_axis(const Value& x, const Value& indices, int64_t axis) {
  const int along = checked_axis(axis, x.rank());
  require_within(x, indices, along);
  if (indices.count() == 0) return filled(x, 0.0, indices.shape());
  Value met = x;
  for (int i = 0; i < x.rank(); ++i) met = i == along ? met : slice(met, i, 0, indices.shape()[i]);
  return gather_along(met, checked_positions(indices, along, x.shape()[along]), along);
}

Value gather_nd(const Value& x, const Value& indices, int64_t shared) {
  const Value flat = flat_positions(x, indices, shared);
  const auto named = static_cast<int>(shared + indices.shape().back());
  return gather(
      reshape(x, Sizes{x.shape().slice(0, named).product()} + x.shape().slice(named, x.rank())),
      flat, 0);
}

Value overwrite(const Value& x, const Value& positions, const Value& updates, int axis) {
  require_same_type(x, updates);
  if (updates.count() == 0 || x.count() == 0) return x;
  // As integers, the values keep their bits.
  const DType bits = unsigned_type(size_of(x.dtype));
  const Layout layout = Layout::row_major(x.shape());
  Step scatter = scatter_step(x, positions, bitcast(updates, bits), axis);
  scatter.output.layout = {updates.shape(), layout.strides};
  scatter.output.layout.shape[axis] = x.shape()[axis];
  Step copy{
      .primitive = Copy{}, .inputs = {bitcast(x, bits).operand()}, .output = {.layout = layout}};
  return bitcast(x.graph->emit(bits, layout, {std::move(copy), std::move(scatter)}), x.dtype);
}

Value overwrite_in_place(const Value& x, const Value& positions, const Value& updates, int axis) {
  require_same_type(x, updates);
  if (updates.count() == 0) return x;
  Step scatter = scatter_step(x, positions, updates, axis);
  scatter.output.layout = x.layout;
  return x.graph->update(x, {std::move(scatter)});
}

Value put_along_axis(const Value& x, const Value& indices, const Value& updates, int64_t axis,
                     std::optional<Op> combine) {
  const int along = checked_axis(axis, x.rank());
  require_within(x, indices, along);
  require_shape(updates, indices.shape(), "the update");
  return put(x, checked_positions(indices, along, x.shape()[along]), updates, along, combine);
}

Value scatter_nd(const Value& x, const Value& indices, const Value& updates,
                 std::optional<Op> combine) {
  const Value flat = flat_positions(x, indices, 0);
  const auto named = static_cast<int>(indices.shape().back());
  const Sizes rest = x.shape().slice(named, x.rank());
  require_shape(updates, flat.shape() + rest, "the update");
  return reshape(put(reshape(x, {x.shape().slice(0, named).product(), rest.product()}),
                     reshape(flat, {flat.count(), 1}),
                     reshape(updates, {flat.count(), rest.product()}), 0, combine),
                 x.shape());
}

Value flat_nonzero(const Value& x) {
  const Value places = arange(*x.graph, x.count());
  if (x.count() == 0) return places;
  const Value flags = cast(reshape(x, {-1}), DType::boolean);
  const Value counts = cast(flags, places.dtype);
  const Size count = x.graph->read_sizes(reduce(Op::add, counts, {0}, false))[0];
  return overwrite(filled(places, 0.0, {count}), where(flags, scan(Op::add, counts, 0) - 1, -1),
                   places, 0);
}

Value unravel(const Value& positions, const Sizes& shape) {
  const Dims column = Dims{shape.size()} + Dims::filled(positions.rank(), 1);
  const auto list = [&](const Sizes& values) {
    return cast(positions.graph->list({values.begin(), values.end()}, DType::i64, column),
                positions.dtype);
  };
  return cast(remainder(positions / list(Layout::row_major(shape).strides), list(shape)),
              DType::i64);
}

}  // namespace tilewright::ops
