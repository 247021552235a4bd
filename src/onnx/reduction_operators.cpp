// Reductions and normalisations.
#include "onnx/registry.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/reduction.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

Dims reduced_axes(const Node& node) {
  const Dims axes = node.integers("axes", 1).value_or(std::vector<int64_t>());
  return axes.empty() && node.integer("noop_with_empty_axes", 0) == 0
             ? Dims::iota(node.input(0).rank())
             : axes;
}

template <Op kFold>
Outputs reduce_operator(const Node& node) {
  return reduce(kFold, node.input(0), reduced_axes(node), node.integer("keepdims", 1) != 0);
}

Outputs reduce_mean_operator(const Node& node) {
  return mean(node.input(0), reduced_axes(node), node.integer("keepdims", 1) != 0);
}

Outputs global_average_pool_operator(const Node& node) {
  return mean(node.input(0), axes_from(2, node.input(0).rank()), true);
}

Outputs global_max_pool_operator(const Node& node) {
  return reduce(Op::maximum, node.input(0), axes_from(2, node.input(0).rank()), true);
}

Outputs softmax_operator(const Node& node) {
  const Value& x = node.input(0);
  // Before opset 13, the axis and all after it formed one row.
  return softmax(x, node.opset < 13 ? axes_from(node.integer("axis", 1), x.rank())
                                    : Dims{node.integer("axis", -1)});
}

Outputs layer_normalization_operator(const Node& node) {
  const Value& x = node.input(0);
  const LayerNorm options{node.input(1), node.optional_input(2), node.integer("axis", -1),
                          node.attribute("epsilon", 1e-5F)};
  const Value y = layer_norm(x, options);
  if (node.file.outputs.size() == 1) return y;
  const Dims axes = axes_from(options.axis, x.rank());
  const Value centre = mean(widened(x), axes, true);
  const Value deviation = widened(x) - centre;
  const Value spread = unary(Op::sqrt, mean(deviation * deviation, axes, true) + options.epsilon);
  const DType stash = node.integer("stash_type", 1) == 16 ? DType::bf16 : DType::f32;
  return std::vector{y, cast(centre, stash), cast(scalar(spread, 1.0) / spread, stash)};
}

Outputs batch_normalization_operator(const Node& node) {
  require_float(node.input(0));
  const Value x = widened(node.input(0));
  const auto parameter = [&](size_t index, std::string_view role) {
    return per_channel(cast(node.input(index), x.dtype), x, role);
  };
  const Value gain =
      parameter(1, "the scale") /
      unary(Op::sqrt, parameter(4, "the variance") + node.attribute("epsilon", 1e-5F));
  return cast((x - parameter(3, "the mean")) * gain + parameter(2, "the bias"),
              node.input(0).dtype);
}

constexpr std::string_view kReduceAttributes = "axes keepdims noop_with_empty_axes";

constexpr auto kOperators = std::to_array<Operator>({
    {"BatchNormalization", batch_normalization_operator, 5,
     "epsilon momentum spatial training_mode"},
    {"GlobalAveragePool", global_average_pool_operator, 1},
    {"GlobalMaxPool", global_max_pool_operator, 1},
    {"LayerNormalization", layer_normalization_operator, 3, "axis epsilon stash_type", 3},
    {"ReduceMax", reduce_operator<Op::maximum>, 2, kReduceAttributes},
    {"ReduceMean", reduce_mean_operator, 2, kReduceAttributes},
    {"ReduceMin", reduce_operator<Op::minimum>, 2, kReduceAttributes},
    {"ReduceSum", reduce_operator<Op::add>, 2, kReduceAttributes},
    {"Softmax", softmax_operator, 1, "axis"},
});

}  // namespace

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace tilewright::onnx
