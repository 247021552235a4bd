// Gathers, scatters, selections and sorts.
#include "ops/indexing.h"
#include "onnx/operators/registry.h"
#include "ops/functions.h"
#include "ops/order.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

Outputs gather_operator(const Node& node) {
  return take(node.input(0), node.input(1), node.integer("axis", 0));
}
Outputs gather_elements_operator(const Node& node) {
  return take_along_axis(node.input(0), node.input(1), node.integer("axis", 0));
}
Outputs gather_nd_operator(const Node& node) {
  return gather_nd(node.input(0), node.input(1), node.integer("batch_dims", 0));
}

// `put` takes the data, the updates, and how to combine them.
template <class Put>
Value scatter(const Node& node, const Put& put) {
  constexpr std::array<std::optional<Op>, 5> kReductions = {std::nullopt, Op::add, Op::multiply,
                                                            Op::maximum, Op::minimum};
  const Value& x = node.input(0);
  const Value& updates = node.input(2);
  const size_t reduction = node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (reduction < kReductions.size()) return put(x, updates, kReductions[reduction]);
  require_same_type(x, updates);
  if (!is_float(x.dtype)) require_integer(x);
  const DType wide =
      is_float(x.dtype) ? compute_type(x.dtype) : (x.dtype == DType::u64 ? x.dtype : DType::i64);
  const Value one = node.graph.scalar(1.0, wide);
  const Value sums = put(cast(x, wide), cast(updates, wide), Op::add);
  const Value counts =
      put(broadcast_to(one, x.shape()), broadcast_to(one, updates.shape()), Op::add);
  return cast(is_float(wide) ? sums / counts : floor_divide(sums, counts), x.dtype);
}

Outputs scatter_elements_operator(const Node& node) {
  return scatter(node, [&](const Value& x, const Value& updates, std::optional<Op> combine) {
    return put_along_axis(x, node.input(1), updates, node.integer("axis", 0), combine);
  });
}
Outputs scatter_nd_operator(const Node& node) {
  return scatter(node, [&](const Value& x, const Value& updates, std::optional<Op> combine) {
    return scatter_nd(x, node.input(1), updates, combine);
  });
}

Outputs tensor_scatter_operator(const Node& node) {
  const Value& cache = node.input(0);
  const Value& update = node.input(1);
  const int axis = checked_axis(node.integer("axis", -2), cache.rank());
  require_rank(update, cache.rank(), "the update");
  const Size size = cache.shape()[axis];
  Sizes shape = cache.shape();
  shape[axis] = min(update.shape()[axis], size);
  require_shape(update, shape, "the update");
  Value positions = cast(coordinates(node.graph, shape, axis), DType::i64);
  if (node.given(2))
    positions =
        positions + reshape(node.input(2), Sizes{shape[0]} + Dims::filled(cache.rank() - 1, 1));
  if (node.choice("mode", {"linear", "circular"}) == 1)
    positions = modulo(positions, scalar(positions, size));
  require_in_range(positions, axis, size, 0);
  return overwrite(cache, positions, update, axis);
}

Outputs one_hot_operator(const Node& node) {
  const Value indices = unsqueeze(cast(node.input(0), DType::i64), {node.integer("axis", -1)});
  const double depth = node.single_real(1);
  if (!(depth >= 1 && depth <= INT32_MAX))
    fail("the depth is {}; it must be positive and under 2^31", depth);
  require_shape(node.input(2), {2}, "the pair of values");
  Sizes shape = indices.shape();
  const int64_t size = shape[checked_axis(node.integer("axis", -1), shape.size())] =
      static_cast<int64_t>(depth);
  const Value places = cast(coordinates(node.graph, shape, node.integer("axis", -1)), DType::i64);
  return where(equal(where(indices < 0, indices + size, indices), places),
               pick(node.input(2), 0, 1), pick(node.input(2), 0, 0));
}

Outputs reverse_sequence_operator(const Node& node) {
  const Value& x = node.input(0);
  const int time = checked_axis(node.integer("time_axis", 0), x.rank());
  const Value samples = coordinates(
      node.graph, x.shape(), checked_axes({time, node.integer("batch_axis", 1)}, x.rank())[1]);
  require_in_range(node.input(1), time, x.shape()[time] + 1, 0);
  const Value lengths = cast(reshape(node.input(1), samples.shape()), samples.dtype);
  const Value steps = coordinates(node.graph, x.shape(), time);
  return gather_along(x, where(steps < lengths, lengths - 1 - steps, steps), time);
}

Outputs non_zero_operator(const Node& node) {
  return unravel(flat_nonzero(node.input(0)), node.input(0).shape());
}

Outputs compress_operator(const Node& node) {
  require_rank(node.input(1), 1, "the condition");
  return take(node.has("axis") ? node.input(0) : reshape(node.input(0), {-1}),
              flat_nonzero(node.input(1)), node.integer("axis", 0));
}

Outputs top_k_operator(const Node& node) {
  const int64_t axis = node.integer("axis", -1);
  const Value order =
      arg_top(node.input(0), node.has("k") ? Size(node.integer("k", 0)) : node.single_size(1), axis,
              node.flag("largest", true));
  return std::vector{gather_along(node.input(0), order, axis), cast(order, DType::i64)};
}

Outputs unique_operator(const Node& node) {
  const int64_t axis = node.integer("axis", 0);
  const Value x =
      node.has("axis") ? node.input(0) : reshape(node.input(0), {node.input(0).count()});
  if (x.count() > 0) require_few_steps(x.count() / x.shape()[checked_axis(axis, x.rank())]);
  auto [firsts, inverse, counts] = distinct(move_axis(x, axis, 0));
  if (!node.flag("sorted", true)) {
    const Value order = argsort(firsts, 0, false);
    firsts = gather(firsts, order, 0);
    counts = gather(counts, order, 0);
    inverse = gather(argsort(order, 0, false), inverse, 0);
  }
  return std::vector{gather(x, firsts, axis), cast(firsts, DType::i64), cast(inverse, DType::i64),
                     cast(counts, DType::i64)};
}

constexpr auto kIndexingOperators = std::to_array<Operator>({
    {"Compress", compress_operator, 2, "axis"},
    {"Gather", gather_operator, 2, "axis"},
    {"GatherElements", gather_elements_operator, 2, "axis"},
    {"GatherND", gather_nd_operator, 2, "batch_dims"},
    {"NonZero", non_zero_operator, 1},
    {"OneHot", one_hot_operator, 3, "axis"},
    {"ReverseSequence", reverse_sequence_operator, 2, "batch_axis time_axis"},
    {"Scatter", scatter_elements_operator, 3, "axis"},
    {"ScatterElements", scatter_elements_operator, 3,
     "axis reduction=none reduction=add reduction=mul reduction=max reduction=min reduction=mean"},
    {"ScatterND", scatter_nd_operator, 3,
     "reduction=none reduction=add reduction=mul reduction=max reduction=min reduction=mean"},
    {"TensorScatter", tensor_scatter_operator, 3, "axis mode"},
    {"TopK", top_k_operator, 2, "axis k largest sorted", 2},
    {"Unique", unique_operator, 1, "axis sorted", 4},
});

}  // namespace

std::span<const Operator> indexing_operators() { return kIndexingOperators; }

}  // namespace tilewright::onnx
