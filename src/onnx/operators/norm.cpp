// Normalisations.
#include "onnx/operators/registry.h"
#include "onnx/operators/shared.h"
#include "ops/functions.h"
#include "ops/linear.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

double epsilon_of(const Node& node) { return node.real("epsilon", 1e-5F); }

Outputs layer_normalization_operator(const Node& node) {
  const LayerNorm norm{node.input(1), node.optional_input(2), node.integer("axis", -1),
                       epsilon_of(node)};
  const Value y = layer_norm(node.input(0), norm);
  if (node.file.outputs.size() == 1) return y;
  const auto [centre, gain] = norm_statistics(
      node.input(0), norm,
      node.type("stash_type", DType::f32) == DType::bf16 ? DType::bf16 : DType::f32);
  return std::vector{y, centre, gain};
}

Outputs rms_normalization_operator(const Node& node) {
  const Value& scale = node.input(1);
  require_float(scale, "the scale");
  const LayerNorm norm{scale, {}, node.integer("axis", -1), epsilon_of(node), false};
  const Value y = cast(
      layer_norm(scale.dtype == node.input(0).dtype ? node.input(0) : widened(node.input(0)), norm),
      scale.dtype);
  return node.wants(1)
             ? Outputs(std::vector{y, norm_statistics(node.input(0), norm, DType::f32)[1]})
             : y;
}

Outputs group_normalization_operator(const Node& node) {
  return group_norm(node.input(0), node.attribute<int64_t>("num_groups"),
                    {node.input(1), node.input(2), 0, epsilon_of(node)});
}

Outputs instance_normalization_operator(const Node& node) {
  const Value& x = node.input(0);
  return layer_norm(x, {per_channel(node.input(1), x, "the scale"),
                        per_channel(node.input(2), x, "the bias"), 2, epsilon_of(node)});
}

Outputs batch_normalization_operator(const Node& node) {
  require_float(node.input(0));
  const Value x = widened(node.input(0));
  const auto parameter = [&](size_t index, std::string_view role) {
    const Value values = cast(node.input(index), x.dtype);
    return node.flag("spatial", true) && x.rank() > 1 ? per_channel(values, x, role) : values;
  };
  const Value gain =
      parameter(1, "the scale") / sqrt(parameter(4, "the variance") + epsilon_of(node));
  return cast((x - parameter(3, "the mean")) * gain + parameter(2, "the bias"),
              node.input(0).dtype);
}

// It was dropped from the standard at opset 10, and older converters wrote it.
Outputs image_scaler_operator(const Node& node) {
  return in_floats(node.input(0), [&](const Value& x) {
    const Value scaled = x * node.real("scale", 1);
    if (!node.has("bias")) return scaled;
    const Value bias = node.graph.literal(node.attribute<std::vector<float>>("bias"));
    return scaled + per_channel(cast(bias, x.dtype), x, "the bias");
  });
}

Outputs mean_variance_normalization_operator(const Node& node) {
  Dims axes = node.dims("axes", {0, 2, 3});
  if (axes.empty()) axes = Dims::iota(node.input(0).rank());
  return in_floats(node.input(0), [&](const Value& x) {
    const Value deviation = x - mean(x, axes, true);
    return deviation /
           (sqrt(mean(deviation * deviation, axes, true)) + node.real("epsilon", 1e-9F));
  });
}

Outputs lp_normalization_operator(const Node& node) {
  return in_floats(node.input(0), [&](const Value& x) {
    const bool squares = node.integer("p", 2) == 2;
    const Value total = reduce(Op::add, squares ? x * x : abs(x), {node.integer("axis", -1)}, true);
    return where(equal(total, 0), 0, x / (squares ? sqrt(total) : total));
  });
}

Outputs lrn_operator(const Node& node) {
  const int64_t size = node.attribute<int64_t>("size");
  if (size < 1) fail("size is {}; it must be positive", size);
  return in_floats(node.input(0), [&](const Value& x) {
    Dims before = Dims::filled(x.rank(), 0);
    Dims after = before;
    before[checked_axis(1, x.rank())] = (size - 1) / 2;
    after[1] = size / 2;
    const Value squares = mean(windows(pad(x * x, before, after), 1, size), {-1}, false);
    return x / binary(Op::power, node.real("bias", 1) + node.real("alpha", 1e-4F) * squares,
                      node.real("beta", 0.75F));
  });
}

constexpr auto kNormOperators = std::to_array<Operator>({
    {"BatchNormalization", batch_normalization_operator, 5,
     "epsilon momentum spatial training_mode=0"},
    {"GroupNormalization", group_normalization_operator, 3, "epsilon num_groups stash_type"},
    {"ImageScaler", image_scaler_operator, 1, "bias scale"},
    {"InstanceNormalization", instance_normalization_operator, 3, "epsilon"},
    {"LRN", lrn_operator, 1, "alpha beta bias size"},
    {"LayerNormalization", layer_normalization_operator, 3, "axis epsilon stash_type", 3},
    {"LpNormalization", lp_normalization_operator, 1, "axis p=1 p=2"},
    {"MeanVarianceNormalization", mean_variance_normalization_operator, 1, "axes epsilon"},
    {"RMSNormalization", rms_normalization_operator, 2, "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", rms_normalization_operator, 2, "axis epsilon stash_type", 2},
});

}  // namespace

std::array<Value, 2> norm_statistics(const Value& x, const LayerNorm& norm, DType dtype) {
  const Dims axes = axes_from(norm.axis, x.rank());
  const Value centre = mean(widened(x), axes, true) * norm.centres;
  const Value deviation = widened(x) - centre;
  return {cast(centre, dtype),
          cast(1 / sqrt(mean(deviation * deviation, axes, true) + norm.epsilon), dtype)};
}

std::span<const Operator> norm_operators() { return kNormOperators; }

}  // namespace tilewright::onnx
