#include "primitive/box.h"

#include <numeric>

#include "core/arithmetic.h"

namespace tilewright {

namespace {

// Follows one side's contiguous axes as far as the box covers them. `open` receives the axis that
// would lengthen the run if the box grew along it, or -1.
Box::Run trace_run(const Space& space, int side, const Dims& extents, const Dims& ragged,
                   int& open) {
  Box::Run run;
  for (;;) {
    open = -1;
    for (int axis = 0; axis < space.rank(); ++axis) {
      if (space.strides[side][axis] == run.length && space.shape[axis] > 1) open = axis;
    }
    if (open < 0) return run;
    run.axes.insert(0, open);
    run.length *= extents[open];
    if (extents[open] < space.shape[open]) return run;
    if (ragged.contains(open)) {
      open = -1;
      return run;
    }
  }
}

}  // namespace

Dims Box::run_starts(int side) const {
  Dims axes;
  for (int axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] > 1 && !runs[side].axes.contains(axis)) axes.push_back(axis);
  }
  return axes;
}

Box choose_box(const Space& space, const BoxLimits& limits) {
  Box box{Dims::filled(space.rank(), 1), {}};
  std::array<int, 2> open{};
  const auto trace = [&] {
    for (const int side : {0, 1})
      box.runs[side] = trace_run(space, side, box.extents, limits.ragged_axes, open[side]);
  };
  // Doubles an axis, or takes what room is left, and keeps the pieces of the axis about equal.
  const auto grow = [&](int axis) {
    if (axis < 0) return false;
    const int64_t size = space.shape[axis];
    const int64_t room = limits.volume / (box.extents.product() / box.extents[axis]);
    int64_t step = 1;
    for (const Box::Run& run : box.runs) {
      if (!run.axes.contains(axis)) continue;
      step =
          std::max(step, limits.granule / std::gcd(limits.granule, run.length / box.extents[axis]));
    }
    int64_t extent = std::min({2 * box.extents[axis] + box.extents[axis] / 2, room, size});
    if (extent < size) {
      extent = std::min(extent, 2 * box.extents[axis]);
      if (extent < step) step = 1;
      extent = round_up(ceil_div(size, ceil_div(size, extent / step * step)), step);
    }
    if (extent <= box.extents[axis]) return false;
    box.extents[axis] = extent;
    return true;
  };

  for (bool grew = true; grew;) {
    trace();
    const int shorter = box.runs[1].length <= box.runs[0].length * limits.target_bias ? 1 : 0;
    grew = grow(open[shorter]) || grow(open[1 - shorter]);
    // When neither run can lengthen, more runs still fill the box.
    for (int axis = space.rank() - 1; axis >= 0 && !grew; --axis) grew = grow(axis);
  }
  return box;
}

}  // namespace tilewright
