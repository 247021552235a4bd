// The eager reductions, norms, products and windows.
#include "api/call.h"
#include "ops/functions.h"
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/sampling.h"

namespace tilewright {

using namespace detail;

namespace {

using Optional = std::optional<Value>;

// Its function keeps the axes.
template <Value (*kFunction)(const Value&, const Dims&)>
Tensor reduction(const char* name, const Tensor& x, const ReduceOptions& options, const Out& out) {
  const auto build = [](const Value& x, const std::optional<Axes>& given, bool keepdims) {
    const Dims axes = given ? checked_axes(*given, x.rank()) : Dims::iota(x.rank());
    return keepdims ? kFunction(x, axes) : ops::squeeze(kFunction(x, axes), axes);
  };
  return eager(name, out, build, x, options.axes, options.keepdims);
}

template <Op kCombine>
Value total(const Value& x, const Dims& axes) {
  return ops::reduce(kCombine, as_totals(x), axes, true);
}

template <Op kCombine>
Value extreme(const Value& x, const Dims& axes) {
  if (x.shape().select(axes).contains(0))
    fail("axes {} of shape {} hold no element to take", axes, x.shape());
  return ops::reduce(kCombine, x, axes, true);
}

template <Op kCombine>
Value truth(const Value& x, const Dims& axes) {
  return ops::reduce(kCombine, ops::cast(x, DType::boolean), axes, true);
}

Value as_reals(const Value& x) { return is_float(x.dtype) ? x : ops::cast(x, DType::f64); }
Value average(const Value& x, const Dims& axes) { return ops::mean(as_reals(x), axes, true); }

template <bool kRoot>
Value spread(const Value& x, const Dims& axes) {
  return ops::in_floats(as_reals(x), [&](const Value& wide) {
    const Value deviation = ops::binary(Op::subtract, wide, average(wide, axes));
    const Value variance = average(ops::binary(Op::multiply, deviation, deviation), axes);
    return kRoot ? ops::sqrt(variance) : variance;
  });
}

Tensor norm(const char* name, bool centres, const Tensor& x, const LayerNormOptions& options,
            const Out& out) {
  const auto build = [](const Value& x, const Optional& scale, const Optional& bias, int64_t axis,
                        double epsilon, bool centres) {
    return ops::layer_norm(x, {scale, bias, axis, epsilon, centres});
  };
  return eager(name, out, build, x, options.scale, options.bias, options.axis, options.epsilon,
               centres);
}

// The factors and the bias, in one type.
std::tuple<Value, Value, Optional> promoted_with(const Value& a, const Value& b,
                                                 const Optional& bias) {
  const std::vector<Value> all = promoted({a, b, bias.value_or(b)});
  return {all[0], all[1], bias ? Optional(all[2]) : std::nullopt};
}

Window window_for(const Value& x, const Dims& size, const Dims& stride, const Dims& padding,
                  const Dims& dilation) {
  const int rank = std::max(x.rank() - 2, 0);
  const auto each = [&](const Dims& values) {
    return values.size() == 1 ? Dims::filled(rank, values[0]) : values;
  };
  const bool has_both_sides = padding.size() == 2 * rank;
  return {each(size), each(stride), each(dilation),
          has_both_sides ? padding.slice(0, rank) : each(padding),
          has_both_sides ? padding.slice(rank, 2 * rank) : each(padding)};
}

template <auto kConvolve>
Tensor convolution(const char* name, const Tensor& x, const Tensor& weights,
                   const ConvOptions& options, const Out& out) {
  const auto build = [](const Value& x, const Value& weights, const Optional& bias,
                        const Dims& stride, const Dims& padding, const Dims& dilation,
                        int64_t groups, Activation activation) {
    const auto [image, kernel, addend] = promoted_with(x, weights, bias);
    return ops::activate(
        kConvolve(image, kernel, addend,
                  window_for(x, {}, stride.empty() ? Dims{1} : stride, padding, dilation), groups),
        activation);
  };
  return eager(name, out, build, x, weights, options.bias, options.window.stride,
               options.window.padding, options.window.dilation, options.groups, options.activation);
}

Tensor pooling(const char* name, Pool::Kind kind, const Tensor& x, const Shape& size,
               const WindowOptions& options, const Out& out) {
  const auto build = [](const Value& x, Pool::Kind kind, const Dims& size, const Dims& stride,
                        const Dims& padding, const Dims& dilation) {
    return ops::pool(kind, x,
                     window_for(x, size, stride.empty() ? size : stride, padding, dilation), false);
  };
  return eager(name, out, build, x, kind, size, options.stride, options.padding, options.dilation);
}

}  // namespace

Tensor sum(const Tensor& x, const ReduceOptions& options, const Out& out) {
  return reduction<total<Op::add>>("sum", x, options, out);
}
Tensor prod(const Tensor& x, const ReduceOptions& options, const Out& out) {
  return reduction<total<Op::multiply>>("prod", x, options, out);
}
Tensor mean(const Tensor& x, const ReduceOptions& options, const Out& out) {
  return reduction<average>("mean", x, options, out);
}
Tensor max(const Tensor& x, const ReduceOptions& options, const Out& out) {
  return reduction<extreme<Op::maximum>>("max", x, options, out);
}
Tensor min(const Tensor& x, const ReduceOptions& options, const Out& out) {
  return reduction<extreme<Op::minimum>>("min", x, options, out);
}
Tensor any(const Tensor& x, const ReduceOptions& options, const Out& out) {
  return reduction<truth<Op::maximum>>("any", x, options, out);
}
Tensor all(const Tensor& x, const ReduceOptions& options, const Out& out) {
  return reduction<truth<Op::minimum>>("all", x, options, out);
}
Tensor var(const Tensor& x, const ReduceOptions& options, const Out& out) {
  return reduction<spread<false>>("var", x, options, out);
}
Tensor stddev(const Tensor& x, const ReduceOptions& options, const Out& out) {
  return reduction<spread<true>>("stddev", x, options, out);
}

Tensor softmax(const Tensor& x, int64_t axis, const Out& out) {
  const auto build = [](const Value& x, int64_t axis) { return ops::softmax(x, {axis}); };
  return eager("softmax", out, build, x, axis);
}

Tensor log_softmax(const Tensor& x, int64_t axis, const Out& out) {
  const auto build = [](const Value& x, int64_t axis) { return ops::log_softmax(x, {axis}); };
  return eager("log_softmax", out, build, x, axis);
}

Tensor layer_norm(const Tensor& x, const LayerNormOptions& options, const Out& out) {
  return norm("layer_norm", true, x, options, out);
}
Tensor rms_norm(const Tensor& x, const LayerNormOptions& options, const Out& out) {
  return norm("rms_norm", false, x, options, out);
}

Tensor group_norm(const Tensor& x, int64_t groups, const LayerNormOptions& options,
                  const Out& out) {
  const auto build = [](const Value& x, int64_t groups, const Optional& scale, const Optional& bias,
                        double epsilon) {
    return ops::group_norm(x, groups, {scale, bias, 0, epsilon});
  };
  return eager("group_norm", out, build, x, groups, options.scale, options.bias, options.epsilon);
}

Tensor matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options, const Out& out) {
  const auto build = [](const Value& a, const Value& b, const Optional& bias,
                        Activation activation) {
    const auto [left, right, addend] = promoted_with(a, b, bias);
    const Value product = ops::matmul(left, right);
    return ops::activate(
        addend ? ops::binary(Op::add, product, ops::broadcast_to(*addend, product.shape()))
               : product,
        activation);
  };
  return eager("matmul", out, build, a, b, options.bias, options.activation);
}

Tensor einsum(const std::string& equation, const std::vector<Tensor>& operands, const Out& out) {
  const auto build = [](const std::string& equation, const std::vector<Value>& operands) {
    return ops::einsum(equation, promoted(operands));
  };
  return eager("einsum", out, build, equation, operands);
}

Tensor conv2d(const Tensor& x, const Tensor& weights, const Conv2dOptions& options,
              const Out& out) {
  if (x.shape().size() != 4)
    fail("conv2d: the input has shape {}; it must be [batch, channels, height, width]",
         Dims(x.shape()));
  const auto list = [](const auto& sizes) { return Shape(sizes.begin(), sizes.end()); };
  return convolution<ops::conv>(
      "conv2d", x, weights,
      {options.bias,
       {list(options.stride), list(options.padding), list(options.dilation)},
       options.groups,
       options.activation},
      out);
}
Tensor conv(const Tensor& x, const Tensor& weights, const ConvOptions& options, const Out& out) {
  return convolution<ops::conv>("conv", x, weights, options, out);
}
Tensor conv_transpose(const Tensor& x, const Tensor& weights, const ConvOptions& options,
                      const Out& out) {
  return convolution<ops::conv_transpose>("conv_transpose", x, weights, options, out);
}
Tensor max_pool(const Tensor& x, const Shape& size, const WindowOptions& options, const Out& out) {
  return pooling("max_pool", Pool::Kind::maximum, x, size, options, out);
}
Tensor avg_pool(const Tensor& x, const Shape& size, const WindowOptions& options, const Out& out) {
  return pooling("avg_pool", Pool::Kind::mean, x, size, options, out);
}

Tensor resize(const Tensor& x, const Shape& sizes, const ResizeOptions& options, const Out& out) {
  const auto build = [](const Value& x, const Dims& sizes, Interpolation mode, bool aligns,
                        bool antialias) {
    if (sizes.size() > x.rank())
      fail("the sizes {} must be no more than the axes of {}", sizes, x.shape());
    std::vector<ops::ResizedAxis> resized_axes;
    for (int axis = x.rank() - sizes.size(); const int64_t size : sizes)
      resized_axes.push_back({axis++, size});
    // Smoothing keeps to the image and uses the gentler cubic, as Pillow's does.
    return ops::resize(x, resized_axes,
                       {mode, aligns ? ops::Mapping::align_corners : ops::Mapping::half_pixel,
                        ops::Rounding::halves_up, antialias ? -0.5 : -0.75, antialias, antialias});
  };
  return eager("resize", out, build, x, sizes, options.mode, options.align_corners,
               options.antialias);
}

}  // namespace tilewright
