// The eager operations that rearrange, index and sort.
#include "tilewright/indexing.h"

#include "api/call.h"
#include "api/host_order.h"
#include "ops/indexing.h"
#include "ops/order.h"
#include "ops/reduction.h"
#include "ops/regions.h"

namespace tilewright {

using namespace detail;

namespace {

Value in_line(const Value& x, Axis axis) { return axis ? x : ops::reshape(x, {x.count()}); }

// Both spread over each other's axes, but for `axis`.
std::array<Value, 2> matched(const Value& x, const Value& indices, int64_t axis) {
  ops::require_rank(indices, x.rank(), "the index");
  const int along = checked_axis(axis, x.rank());
  const auto spread = [&](const Value& value, Dims other) {
    other[along] = 1;
    return ops::broadcast_to(value, broadcast_shapes(value.shape(), other));
  };
  return {spread(x, indices.shape()), spread(indices, x.shape())};
}

Tensor arg_extreme(const char* name, Op combine, const Tensor& x, Axis axis, bool keepdims,
                   const Out& out) {
  if (const auto places = arg_extreme_on_host(combine, x, axis, keepdims, out)) return *places;
  const auto build = [](const Value& x, Op combine, Axis axis, bool keepdims) {
    const Value places = ops::arg_reduce(combine, in_line(x, axis), axis.value_or(0), keepdims);
    return keepdims && !axis ? ops::reshape(places, Dims::filled(x.rank(), 1)) : places;
  };
  return eager(name, out, build, x, combine, axis, keepdims);
}

Tensor cumulative(const char* name, Op combine, const Tensor& x, Axis axis, const Out& out) {
  const auto build = [](const Value& x, Op combine, Axis axis) {
    return ops::scan(combine, as_totals(in_line(x, axis)), axis.value_or(0));
  };
  return eager(name, out, build, x, combine, axis);
}

}  // namespace

Tensor full(const Shape& shape, const TensorOrNumber& value, DType dtype, const Device& device) {
  const auto build = [](const Weak& value, const Shape& shape, DType dtype) {
    return ops::broadcast_to(value.as(dtype), shape);
  };
  return eager("full", Tensor::empty(dtype, shape, device), build, value, shape, dtype);
}

Tensor transpose(const Tensor& x, const std::optional<Axes>& axes, const Out& out) {
  const auto build = [](const Value& x, const std::optional<Axes>& axes) {
    Dims reversed = Dims::iota(x.rank());
    std::ranges::reverse(reversed);
    return ops::transpose(x, axes ? Dims(*axes) : reversed);
  };
  return eager("transpose", out, build, x, axes);
}

Tensor transpose_regions(const Tensor& x, const Axes& axes, const std::vector<Shape>& begins,
                         const std::vector<Shape>& sizes, const Out& out) {
  EagerCall call("transpose_regions");
  call.input(x).with(std::span(axes));
  for (const auto* list : {&begins, &sizes}) {
    call.with(std::ssize(*list));
    for (const Shape& entry : *list) call.with(std::span(entry));
  }
  return call.run(out, [&](graph::Graph&, std::span<const Value> inputs) {
    return ops::transpose_regions(
        inputs[0], axes, begins, sizes,
        out ? std::optional(Access::own(*out).array.layout) : std::nullopt);
  });
}

Tensor reshape(const Tensor& x, const Shape& shape, const Out& out) {
  const auto build = [](const Value& x, const Shape& shape) { return ops::reshape(x, shape); };
  return eager("reshape", out, build, x, shape);
}

Tensor expand_dims(const Tensor& x, const Axes& axes, const Out& out) {
  const auto build = [](const Value& x, const Axes& axes) { return ops::unsqueeze(x, axes); };
  return eager("expand_dims", out, build, x, axes);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape, const Out& out) {
  const auto build = [](const Value& x, const Shape& shape) { return ops::broadcast_to(x, shape); };
  return eager("broadcast_to", out, build, x, shape);
}

Tensor squeeze(const Tensor& x, const std::optional<Axes>& axes, const Out& out) {
  const auto build = [](const Value& x, const std::optional<Axes>& axes) {
    Shape shape = x.shape().to_vector();
    std::erase(shape, 1);
    return axes ? ops::squeeze(x, *axes) : ops::reshape(x, shape);
  };
  return eager("squeeze", out, build, x, axes);
}

Tensor flip(const Tensor& x, const std::optional<Axes>& axes, const Out& out) {
  const auto build = [](const Value& x, const std::optional<Axes>& axes) {
    Value result = x;
    for (const int64_t axis : axes ? checked_axes(*axes, x.rank()) : Dims::iota(x.rank()))
      result = ops::flip(result, axis);
    return result;
  };
  return eager("flip", out, build, x, axes);
}

Tensor tile(const Tensor& x, const Shape& repeats, const Out& out) {
  const auto build = [](const Value& x, const Shape& repeats) {
    const auto raised = [&](const Dims& sizes) {
      return Dims::filled(std::max(x.rank(), Dims(repeats).size()) - sizes.size(), 1) + sizes;
    };
    return ops::tile(ops::reshape(x, raised(x.shape())), raised(repeats));
  };
  return eager("tile", out, build, x, repeats);
}

Tensor sort(const Tensor& x, Axis axis, bool descending, const Out& out) {
  if (const auto sorted = sort_on_host(x, axis, descending, out)) return *sorted;
  const auto build = [](const Value& x, Axis axis, bool descending) {
    const Value values = in_line(x, axis);
    return ops::gather_along(values, ops::argsort(values, axis.value_or(0), descending),
                             axis.value_or(0));
  };
  return eager("sort", out, build, x, axis, descending);
}

Tensor argsort(const Tensor& x, Axis axis, bool descending, const Out& out) {
  const auto build = [](const Value& x, Axis axis, bool descending) {
    return ops::cast(ops::argsort(in_line(x, axis), axis.value_or(0), descending), DType::i64);
  };
  return eager("argsort", out, build, x, axis, descending);
}

Tensor pad(const Tensor& x, const PadOptions& options, const Out& out) {
  const auto build = [](const Value& x, const Dims& before, const Dims& after, PadMode mode,
                        const Weak& value) {
    if (before.size() != x.rank() || after.size() != x.rank())
      fail("the widths {} and {} must have one entry for each axis of {}", before, after,
           x.shape());
    return ops::pad(x, before, after, static_cast<ops::Edge>(mode), value.as(x.dtype));
  };
  return eager("pad", out, build, x, options.before, options.after, options.mode, options.value);
}

Tensor concatenate(const std::vector<Tensor>& parts, int64_t axis, const Out& out) {
  const auto build = [](const std::vector<Value>& parts, int64_t axis) {
    return ops::concatenate(promoted(parts), axis);
  };
  return eager("concatenate", out, build, parts, axis);
}

Tensor stack(const std::vector<Tensor>& parts, int64_t axis, const Out& out) {
  const auto build = [](const std::vector<Value>& parts, int64_t axis) {
    return ops::stack(promoted(parts), axis);
  };
  return eager("stack", out, build, parts, axis);
}

Tensor slice(const Tensor& x, const std::vector<Slice>& slices, const Out& out) {
  std::vector<std::array<int64_t, 3>> ranges;
  for (const auto& [start, stop, step] : slices)
    ranges.push_back(
        {start.value_or(step < 0 ? -1 : 0), stop.value_or(step < 0 ? INT64_MIN : INT64_MAX), step});
  const auto build = [](Value x, const std::vector<std::array<int64_t, 3>>& ranges) {
    for (int axis = 0; const auto& [start, stop, step] : ranges)
      x = ops::slice(x, axis++, start, stop, step);
    return x;
  };
  return eager("slice", out, build, x, ranges);
}

Tensor take(const Tensor& x, const Tensor& indices, Axis axis, const Out& out) {
  const auto build = [](const Value& x, const Value& indices, Axis axis) {
    return ops::take(in_line(x, axis), indices, axis.value_or(0));
  };
  return eager("take", out, build, x, indices, axis);
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis, const Out& out) {
  const auto build = [](const Value& x, const Value& indices, int64_t axis) {
    const auto [data, places] = matched(x, indices, axis);
    return ops::take_along_axis(data, places, axis);
  };
  return eager("take_along_axis", out, build, x, indices, axis);
}

Tensor scatter_along_axis(const Tensor& x, const Tensor& indices, const TensorOrNumber& values,
                          int64_t axis, const Out& out) {
  const auto build = [](const Value& x, const Value& indices, const Weak& values, int64_t axis) {
    const Value places = matched(x, indices, axis)[1];
    return ops::put_along_axis(x, places, ops::broadcast_to(values.as(x.dtype), places.shape()),
                               axis, std::nullopt);
  };
  return eager("scatter_along_axis", out, build, x, indices, values, axis);
}

Tensor argmax(const Tensor& x, Axis axis, bool keepdims, const Out& out) {
  return arg_extreme("argmax", Op::maximum, x, axis, keepdims, out);
}
Tensor argmin(const Tensor& x, Axis axis, bool keepdims, const Out& out) {
  return arg_extreme("argmin", Op::minimum, x, axis, keepdims, out);
}
Tensor cumsum(const Tensor& x, Axis axis, const Out& out) {
  return cumulative("cumsum", Op::add, x, axis, out);
}
Tensor cumprod(const Tensor& x, Axis axis, const Out& out) {
  return cumulative("cumprod", Op::multiply, x, axis, out);
}

Tensor argwhere(const Tensor& x, const Out& out) {
  const auto build = [](const Value& x) {
    return ops::transpose(ops::unravel(ops::flat_nonzero(x), x.shape()), {1, 0});
  };
  return eager("argwhere", out, build, x);
}

Tensor unique(const Tensor& x, const Out& out) {
  if (const auto values = unique_on_host(x, out)) return *values;
  const auto build = [](const Value& x) {
    const Value values = in_line(x, {});
    return ops::gather(values, ops::distinct(values).firsts, 0);
  };
  return eager("unique", out, build, x);
}

}  // namespace tilewright
