// Reading and writing at positions that data gives. A negative index counts from the end, and one
// out of range is an error no later than the read of a result.
#pragma once

#include "graph/graph.h"

namespace tilewright::ops {

using graph::Value;

// Reports any index outside [least, size) as out of range for that axis.
void require_in_range(const Value& indices, int axis, Size size, Size least);
// The indices as positions from the front, checked and kept in range.
Value checked_positions(const Value& indices, int axis, Size size);

// As NumPy's.
Value take(const Value& x, const Value& indices, int64_t axis);
// Each of the indices' other axes has the size of that of `x`, or is shorter and meets the start of
// it.
Value take_along_axis(const Value& x, const Value& indices, int64_t axis);
// The last axis of `indices` holds coordinates in the axes of `x` after the `shared` leading ones.
Value gather_nd(const Value& x, const Value& indices, int64_t shared);

// `x` with the updates in place of some elements, or combined with them. Without `combine`, the
// last update to a place wins.
Value put_along_axis(const Value& x, const Value& indices, const Value& updates, int64_t axis,
                     std::optional<Op> combine);
Value scatter_nd(const Value& x, const Value& indices, const Value& updates,
                 std::optional<Op> combine);

// These three check nothing. The second takes positions that broadcast against the other axes of
// `x`. So does the third, where they are all different, or negative to drop an update.
Value gather(const Value& x, const Value& positions, int64_t axis);
Value gather_along(const Value& x, const Value& positions, int64_t axis);
Value overwrite(const Value& x, const Value& positions, const Value& updates, int axis);
// The same in the buffer of `x`, which Graph::grow has given.
Value overwrite_in_place(const Value& x, const Value& positions, const Value& updates, int axis);

// The row-major positions of the elements that are not zero. The run waits to learn how many there
// are.
Value flat_nonzero(const Value& x);
// The coordinates of row-major positions, along a new first axis, as i64.
Value unravel(const Value& positions, const Sizes& shape);

}  // namespace tilewright::ops
