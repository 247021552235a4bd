// Reductions, scans, softmax and the losses.
#include <cmath>

#include "onnx/operators/registry.h"
#include "ops/functions.h"
#include "ops/indexing.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

// Its function keeps the axes, and may give any type.
template <Value (*kFunction)(const Value&, const Dims&)>
Outputs reduce_operator(const Node& node) {
  const Value& x = node.input(0);
  Dims axes = node.axis_set(x.rank());
  if (axes.empty() && !node.flag("noop_with_empty_axes")) axes = Dims::iota(x.rank());
  const Value result = cast(kFunction(x, axes), x.dtype);
  return node.flag("keepdims", true) ? result : squeeze(result, axes);
}

template <Op kCombine>
Value reduced(const Value& x, const Dims& axes) {
  return reduce(kCombine, x, axes, true);
}

Value real(const Value& x) { return is_float(x.dtype) ? widened(x) : cast(x, DType::f32); }
Value average(const Value& x, const Dims& axes) { return mean(x, axes, true); }
Value sum_of_sizes(const Value& x, const Dims& axes) { return reduced<Op::add>(abs(x), axes); }
Value sum_of_squares(const Value& x, const Dims& axes) {
  return reduced<Op::add>(widened(x) * widened(x), axes);
}
Value length(const Value& x, const Dims& axes) { return sqrt(sum_of_squares(real(x), axes)); }
Value log_sum(const Value& x, const Dims& axes) { return log(reduced<Op::add>(real(x), axes)); }
Value log_sum_of_exps(const Value& x, const Dims& axes) { return log_sum_exp(real(x), axes); }

template <Op kCombine>
Outputs arg_operator(const Node& node) {
  return arg_reduce(kCombine, node.input(0), node.integer("axis", 0), node.flag("keepdims", true),
                    node.flag("select_last_index"));
}

template <Op kCombine>
Outputs cumulative_operator(const Node& node) {
  const int axis = checked_axis(node.single_integer(1), node.input(0).rank());
  const auto in_order = [&](const Value& x) { return node.flag("reverse") ? flip(x, axis) : x; };
  Value x = in_order(node.input(0));
  if (node.flag("exclusive") && x.count() > 0) {
    Dims before = Dims::filled(x.rank(), 0);
    Dims after = before;
    after[axis] = -(before[axis] = 1);
    x = pad(x, before, after, Edge::constant, scalar(x, identity_of(kCombine, x.dtype)));
  }
  return in_order(scan(kCombine, x, axis));
}

// Each round joins every prefix to the one of the same length before it.
Outputs log_cumulative_operator(const Node& node) {
  const int axis = checked_axis(node.integer("axis", 0), node.input(0).rank());
  return in_floats(node.input(0), [&](Value x) {
    for (int64_t by = 1; by < x.shape()[axis]; by *= 2) {
      Dims before = Dims::filled(x.rank(), 0);
      Dims after = before;
      after[axis] = -(before[axis] = by);
      const Value earlier = pad(x, before, after, Edge::constant, scalar(x, -INFINITY));
      const Value peak = maximum(x, earlier);
      x = where(is_finite(peak), peak + log1p(exp(-abs(x - earlier))), peak);
    }
    return x;
  });
}

// Before opset 13, the axis and all after it formed one row.
Dims row_axes(const Node& node) {
  const int rank = node.input(0).rank();
  return node.opset < 13 ? axes_from(node.integer("axis", 1), rank)
                         : Dims{checked_axis(node.integer("axis", -1), rank)};
}

Outputs softmax_operator(const Node& node) { return softmax(node.input(0), row_axes(node)); }
Outputs log_softmax_operator(const Node& node) {
  return log_softmax(node.input(0), row_axes(node));
}

Outputs hardmax_operator(const Node& node) {
  const Value& x = node.input(0);
  const Dims axes = row_axes(node);
  if (x.count() == 0) return x;
  const Value rows =
      reshape(x, {x.shape().slice(0, axes[0]).product(), x.shape().select(axes).product(), -1});
  const Value places = cast(coordinates(node.graph, rows.shape(), 1), DType::i64);
  return reshape(cast(equal(arg_reduce(Op::maximum, rows, 1, true), places), x.dtype), x.shape());
}

Value loss(const Node& node, const Value& log_probabilities) {
  require_float(log_probabilities);
  const Value labels = cast(node.input(1), DType::i64);
  Sizes shape = log_probabilities.shape();
  shape.erase(checked_axis(1, shape.size()));
  require_shape(labels, shape, "the label");
  const Value counts = node.has("ignore_index") ? !equal(labels, node.integer("ignore_index", 0))
                                                : equal(labels, labels);
  const Value classes = where(counts, labels, 0);
  const Value picked =
      widened(squeeze(take_along_axis(log_probabilities, unsqueeze(classes, {1}), 1), {1}));
  const Value weights = where(
      counts,
      node.given(2) ? cast(take(node.input(2), classes, 0), picked.dtype) : scalar(picked, 1.0), 0);
  Value losses = where(counts, -picked * weights, 0);
  const size_t reduction = node.choice("reduction", {"mean", "sum", "none"});
  if (reduction < 2) losses = reduce(Op::add, losses, Dims::iota(shape.size()), false);
  if (reduction == 0) losses = losses / reduce(Op::add, weights, Dims::iota(shape.size()), false);
  return cast(losses, log_probabilities.dtype);
}

Outputs likelihood_loss_operator(const Node& node) { return loss(node, node.input(0)); }

Outputs entropy_loss_operator(const Node& node) {
  const Value log_probabilities = log_softmax(node.input(0), {1});
  return std::vector{loss(node, log_probabilities), log_probabilities};
}

constexpr std::string_view kReduceAttributes = "axes keepdims noop_with_empty_axes";

constexpr auto kReductionOperators = std::to_array<Operator>({
    {"ArgMax", arg_operator<Op::maximum>, 1, "axis keepdims select_last_index"},
    {"ArgMin", arg_operator<Op::minimum>, 1, "axis keepdims select_last_index"},
    {"CumProd", cumulative_operator<Op::multiply>, 2, "exclusive reverse"},
    {"CumSum", cumulative_operator<Op::add>, 2, "exclusive reverse"},
    {"Hardmax", hardmax_operator, 1, "axis"},
    {"LogCumSumExp", log_cumulative_operator, 1, "axis"},
    {"LogSoftmax", log_softmax_operator, 1, "axis"},
    {"NegativeLogLikelihoodLoss", likelihood_loss_operator, 3, "ignore_index reduction"},
    {"ReduceL1", reduce_operator<sum_of_sizes>, 2, kReduceAttributes},
    {"ReduceL2", reduce_operator<length>, 2, kReduceAttributes},
    {"ReduceLogSum", reduce_operator<log_sum>, 2, kReduceAttributes},
    {"ReduceLogSumExp", reduce_operator<log_sum_of_exps>, 2, kReduceAttributes},
    {"ReduceMax", reduce_operator<reduced<Op::maximum>>, 2, kReduceAttributes},
    {"ReduceMean", reduce_operator<average>, 2, kReduceAttributes},
    {"ReduceMin", reduce_operator<reduced<Op::minimum>>, 2, kReduceAttributes},
    {"ReduceProd", reduce_operator<reduced<Op::multiply>>, 2, kReduceAttributes},
    {"ReduceSum", reduce_operator<reduced<Op::add>>, 2, kReduceAttributes},
    {"ReduceSumSquare", reduce_operator<sum_of_squares>, 2, kReduceAttributes},
    {"Softmax", softmax_operator, 1, "axis"},
    {"SoftmaxCrossEntropyLoss", entropy_loss_operator, 3, "ignore_index reduction", 2},
});

}  // namespace

std::span<const Operator> reduction_operators() { return kReductionOperators; }

}  // namespace tilewright::onnx
