// The operations with plain arguments, for the bindings to other languages. Each takes its
// arguments in order, and then `out`. A binder is called with each name and function.
#pragma once

#include <tuple>

#include "tilewright/tilewright.h"

namespace tilewright::bindings {

using Argument = std::variant<Tensor, int64_t, double>;

inline TensorOrNumber weak(const Argument& argument) {
  return std::visit([](const auto& value) { return TensorOrNumber(value); }, argument);
}

template <auto kExample>
using Table = std::initializer_list<std::pair<const char*, decltype(kExample)>>;

void bind_elementwise(const auto& bind) {
  for (const auto& [name, function] : Table<add>{{"add", add},
                                                 {"subtract", subtract},
                                                 {"multiply", multiply},
                                                 {"divide", divide},
                                                 {"power", power},
                                                 {"maximum", maximum},
                                                 {"minimum", minimum},
                                                 {"remainder", remainder},
                                                 {"floor_divide", floor_divide},
                                                 {"equal", equal},
                                                 {"not_equal", not_equal},
                                                 {"less", less},
                                                 {"less_equal", less_equal},
                                                 {"greater", greater},
                                                 {"greater_equal", greater_equal},
                                                 {"logical_and", logical_and},
                                                 {"logical_or", logical_or},
                                                 {"logical_xor", logical_xor},
                                                 {"bitwise_and", bitwise_and},
                                                 {"bitwise_or", bitwise_or},
                                                 {"bitwise_xor", bitwise_xor},
                                                 {"left_shift", left_shift},
                                                 {"right_shift", right_shift}}) {
    bind(name, [function](const Argument& a, const Argument& b, const Out& out) {
      return function(weak(a), weak(b), out);
    });
  }
  for (const auto& [name, function] :
       Table<negative>{{"negative", negative}, {"abs", abs},         {"sqrt", sqrt},
                       {"exp", exp},           {"log", log},         {"tanh", tanh},
                       {"sin", sin},           {"cos", cos},         {"tan", tan},
                       {"arcsin", arcsin},     {"arccos", arccos},   {"arctan", arctan},
                       {"sinh", sinh},         {"cosh", cosh},       {"arcsinh", arcsinh},
                       {"arccosh", arccosh},   {"arctanh", arctanh}, {"log1p", log1p},
                       {"expm1", expm1},       {"sigmoid", sigmoid}, {"erf", erf},
                       {"floor", floor},       {"ceil", ceil},       {"round", round},
                       {"sign", sign},         {"isnan", isnan},     {"isinf", isinf},
                       {"isfinite", isfinite}, {"invert", invert},   {"logical_not", logical_not},
                       {"relu", relu},         {"gelu", gelu},       {"argwhere", argwhere},
                       {"unique", unique}})
    bind(name, function);
  bind("astype", astype);
  bind("where", [](const Tensor& condition, const Argument& a, const Argument& b, const Out& out) {
    return where(condition, weak(a), weak(b), out);
  });
  bind("clip", [](const Tensor& x, const Argument& least, const Argument& most, const Out& out) {
    return clip(x, weak(least), weak(most), out);
  });
}

void bind_indexing(const auto& bind) {
  bind("full", [](const Shape& shape, const Argument& value, DType dtype, const Device& device) {
    return full(shape, weak(value), dtype, device);
  });
  for (const auto& [name, function] :
       Table<squeeze>{{"transpose", transpose}, {"squeeze", squeeze}, {"flip", flip}})
    bind(name, function);
  for (const auto& [name, function] : Table<reshape>{{"reshape", reshape},
                                                     {"expand_dims", expand_dims},
                                                     {"broadcast_to", broadcast_to},
                                                     {"tile", tile}})
    bind(name, function);
  for (const auto& [name, function] :
       Table<sort>{{"sort", sort}, {"argsort", argsort}, {"argmax", argmax}, {"argmin", argmin}})
    bind(name, function);
  bind("transpose_regions", transpose_regions);
  bind("concatenate", concatenate);
  bind("stack", stack);
  bind("take", take);
  bind("take_along_axis", take_along_axis);
  bind("cumsum", cumsum);
  bind("cumprod", cumprod);
  bind("pad", [](const Tensor& x, const Shape& before, const Shape& after, int mode,
                 const Argument& value, const Out& out) {
    return pad(x, {before, after, static_cast<PadMode>(mode), weak(value)}, out);
  });
  bind("slice", [](const Tensor& x, const std::vector<std::tuple<Axis, Axis, int64_t>>& ranges,
                   const Out& out) {
    std::vector<Slice> slices;
    for (const auto& [start, stop, step] : ranges) slices.push_back({start, stop, step});
    return slice(x, slices, out);
  });
  bind("scatter_along_axis",
       [](const Tensor& x, const Tensor& indices, const Argument& values, int64_t axis,
          const Out& out) { return scatter_along_axis(x, indices, weak(values), axis, out); });
}

void bind_layers(const auto& bind) {
  for (const auto& [name, function] : Table<sum>{{"sum", sum},
                                                 {"prod", prod},
                                                 {"mean", mean},
                                                 {"max", max},
                                                 {"min", min},
                                                 {"any", any},
                                                 {"all", all},
                                                 {"var", var},
                                                 {"stddev", stddev}}) {
    bind(name, [function](const Tensor& x, const std::optional<Axes>& axes, bool keepdims,
                          const Out& out) { return function(x, {axes, keepdims}, out); });
  }
  for (const auto& [name, function] :
       Table<layer_norm>{{"layer_norm", layer_norm}, {"rms_norm", rms_norm}}) {
    bind(name, [function](const Tensor& x, const Out& scale, const Out& bias, int64_t axis,
                          double epsilon, const Out& out) {
      return function(x, {scale, bias, axis, epsilon}, out);
    });
  }
  for (const auto& [name, function] :
       Table<conv>{{"conv", conv}, {"conv_transpose", conv_transpose}}) {
    bind(name, [function](const Tensor& x, const Tensor& weights, const Out& bias,
                          const Shape& stride, const Shape& padding, const Shape& dilation,
                          int64_t groups, int activation, const Out& out) {
      return function(
          x, weights,
          {bias, {stride, padding, dilation}, groups, static_cast<Activation>(activation)}, out);
    });
  }
  for (const auto& [name, function] :
       Table<max_pool>{{"max_pool", max_pool}, {"avg_pool", avg_pool}}) {
    bind(name, [function](const Tensor& x, const Shape& size, const Shape& stride,
                          const Shape& padding, const Shape& dilation, const Out& out) {
      return function(x, size, {stride, padding, dilation}, out);
    });
  }
  bind("softmax", softmax);
  bind("log_softmax", log_softmax);
  bind("einsum", einsum);
  bind("group_norm",
       [](const Tensor& x, int64_t groups, const Out& scale, const Out& bias, double epsilon,
          const Out& out) { return group_norm(x, groups, {scale, bias, 0, epsilon}, out); });
  bind("matmul",
       [](const Tensor& a, const Tensor& b, const Out& bias, int activation, const Out& out) {
         return matmul(a, b, {bias, static_cast<Activation>(activation)}, out);
       });
  bind("conv2d", [](const Tensor& x, const Tensor& weights, const Out& bias,
                    std::array<int64_t, 2> stride, std::array<int64_t, 4> padding,
                    std::array<int64_t, 2> dilation, int64_t groups, int activation,
                    const Out& out) {
    return conv2d(x, weights,
                  {bias, stride, padding, dilation, groups, static_cast<Activation>(activation)},
                  out);
  });
  bind("resize", [](const Tensor& x, const Shape& sizes, int mode, bool align_corners,
                    bool antialias, const Out& out) {
    return resize(x, sizes, {static_cast<Interpolation>(mode), align_corners, antialias}, out);
  });
}

void bind_operations(const auto& bind) {
  bind_elementwise(bind);
  bind_indexing(bind);
  bind_layers(bind);
}

}  // namespace tilewright::bindings
