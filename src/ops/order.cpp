#include "ops/order.h"

#include <cmath>

#include "ops/functions.h"
#include "ops/indexing.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace tilewright::ops {

namespace {

// Unsigned integers of 32 or 64 bits in the same order. Both zeros share one, and so does every
// NaN.
Value keys_of(const Value& x) {
  const int bytes = size_of(x.dtype);
  const DType dtype = bytes == 8 ? DType::u64 : DType::u32;
  if (!is_float(x.dtype) && !is_signed_integer(x.dtype)) return cast(x, dtype);
  const Value bits = cast(bitcast(x, unsigned_type(bytes)), dtype);
  const uint64_t sign = uint64_t{1} << (8 * bytes - 1);
  if (!is_float(x.dtype)) return bits ^ sign;
  const Value size = bits & (sign - 1);
  return where(size > number_bits(INFINITY, x.dtype), sign | (sign - 1),
               where(bits < sign, sign + size, sign - size));
}

}  // namespace

Value argsort(const Value& x, int64_t axis, bool descending) {
  const Value keys = move_axis(descending ? invert(keys_of(x)) : keys_of(x), axis, -1);
  if (keys.shape().back() > INT32_MAX)
    fail("axis {} of shape {} is too long to sort; it must be under 2^31", axis, x.shape());
  const Value rows = row_major(
      reshape(keys, {keys.shape().slice(0, x.rank() - 1).product(), keys.shape().back()}));
  const Value order = x.graph->emit(DType::i32, Layout::row_major(rows.shape()),
                                    Step{.primitive = Sort{}, .inputs = {rows.operand()}});
  return move_axis(reshape(order, keys.shape()), -1, axis);
}

Value arg_top(const Value& x, Size count, int64_t axis, bool largest) {
  const Size size = x.shape()[checked_axis(axis, x.rank())];
  if (count < 0 || count > size)
    fail("k is {}; it must be between 0 and {}, the size of axis {}", count, size, axis);
  if (count == 1)
    return cast(arg_reduce(largest ? Op::maximum : Op::minimum, keys_of(x), axis, true),
                DType::i32);
  return slice(argsort(x, axis, largest), axis, 0, count);
}

Distinct distinct(const Value& x) {
  const Size count = x.shape()[0];
  const Value places = arange(*x.graph, count);
  if (count == 0) return {places, places, places};
  const Value keys = reshape(keys_of(x), {count, x.count() / count});
  Value order = places;
  for (int64_t column = keys.shape()[1] - 1; column >= 0; --column)
    order = gather(order, argsort(gather(pick(keys, 1, column), order, 0), 0, false), 0);
  const Value sorted = gather(keys, order, 0);
  const Value differs = reduce(
      Op::maximum, !equal(slice(sorted, 0, 1, count), slice(sorted, 0, 0, count - 1)), {1}, false);
  const Value is_first = pad(differs, {1}, {0}, Edge::constant, scalar(differs, 1.0));
  const Value starts = flat_nonzero(is_first);
  return {gather(order, starts, 0),
          overwrite(places, order, scan(Op::add, cast(is_first, DType::i32), 0) - 1, 0),
          pad(starts, {-1}, {1}, Edge::constant, x.graph->size(count, starts.dtype)) - starts};
}

}  // namespace tilewright::ops
