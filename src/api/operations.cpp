#include <bit>

#include "api/eager.h"
#include "ops/functions.h"
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/regions.h"
#include "ops/shape.h"

namespace tilewright {

using detail::EagerCall;
using graph::Graph;
using graph::Value;
using Inputs = std::span<const Value>;

namespace {

// The type that NumPy's floating-point functions give for an array of this type.
DType float_type(DType dtype) { return is_float(dtype) ? dtype : promote(dtype, DType::f16); }

// NumPy's rule, in which a plain number counts for its kind but not for its width.
DType common_type(const TensorOrNumber& a, const TensorOrNumber& b) {
  const auto* first = std::get_if<Tensor>(&a.value);
  const auto* second = std::get_if<Tensor>(&b.value);
  if (first && second) return promote(first->dtype(), second->dtype());
  const bool has_real =
      std::holds_alternative<double>(a.value) || std::holds_alternative<double>(b.value);
  DType dtype = DType::boolean;
  if (first || second) dtype = (first ? first : second)->dtype();
  if (has_real) return is_float(dtype) ? dtype : DType::f64;
  return dtype == DType::boolean ? DType::i64 : dtype;
}

Value number_as(Graph& graph, const TensorOrNumber& argument, DType dtype) {
  if (const auto* real = std::get_if<double>(&argument.value)) return graph.scalar(*real, dtype);
  const int64_t whole = std::get<int64_t>(argument.value);
  const uint64_t bits = number_bits(whole, dtype);
  const bool fits =
      read_number(reinterpret_cast<const std::byte*>(&bits), dtype) == Number(whole) &&
      (whole >= 0 || dtype != DType::u64);
  if (!is_float(dtype) && !fits) fail("the number {} is out of range for {}", whole, dtype);
  return graph.scalar(whole, dtype);
}

Tensor binary(const char* name, Op op, const TensorOrNumber& a, const TensorOrNumber& b,
              const Out& out) {
  EagerCall call(name);
  for (const TensorOrNumber* argument : {&a, &b}) {
    call.with(static_cast<int64_t>(argument->value.index()));
    if (const auto* tensor = std::get_if<Tensor>(&argument->value)) call.input(*tensor);
    if (const auto* whole = std::get_if<int64_t>(&argument->value)) call.with(*whole);
    if (const auto* real = std::get_if<double>(&argument->value))
      call.with(std::bit_cast<int64_t>(*real));
  }
  return call.run(out, [&](Graph& graph, Inputs inputs) {
    DType dtype = common_type(a, b);
    if (op == Op::divide && !is_float(dtype)) dtype = DType::f64;
    const Value left =
        a.value.index() == 0 ? ops::cast(inputs.front(), dtype) : number_as(graph, a, dtype);
    const Value right =
        b.value.index() == 0 ? ops::cast(inputs.back(), dtype) : number_as(graph, b, dtype);
    return ops::binary(op, left, right);
  });
}

Tensor unary(const char* name, Op op, const Tensor& x, const Out& out) {
  return EagerCall(name).input(x).run(out, [&](Graph&, Inputs inputs) {
    return ops::unary(op, op >= Op::sqrt ? ops::cast(inputs[0], float_type(x.dtype())) : inputs[0]);
  });
}

template <class Function>
Tensor reduction(const char* name, const Tensor& x, const ReduceOptions& options, const Out& out,
                 const Function& reduce) {
  return EagerCall(name)
      .input(x)
      .with(options.axes)
      .with(options.keepdims)
      .run(out, [&](Graph&, Inputs inputs) {
        const int rank = inputs[0].rank();
        return reduce(inputs[0],
                      options.axes ? checked_axes(*options.axes, rank) : Dims::iota(rank));
      });
}

Tensor extremum(const char* name, Op fold, const Tensor& x, const ReduceOptions& options,
                const Out& out) {
  return reduction(name, x, options, out, [&](const Value& value, const Dims& axes) {
    if (value.shape().select(axes).contains(0))
      fail("axes {} of shape {} hold no element to take", axes, value.shape());
    return ops::reduce(fold, value, axes, options.keepdims);
  });
}

DType common_type(Inputs inputs) {
  DType dtype = DType::boolean;
  for (const Value& input : inputs) dtype = promote(dtype, input.dtype);
  return dtype;
}

}  // namespace

Tensor transpose(const Tensor& x, const std::optional<Axes>& axes, const Out& out) {
  return EagerCall("transpose").input(x).with(axes).run(out, [&](Graph&, Inputs inputs) {
    Dims reversed = Dims::iota(inputs[0].rank());
    std::ranges::reverse(reversed);
    return ops::transpose(inputs[0], axes ? Dims(*axes) : reversed);
  });
}

Tensor transpose_regions(const Tensor& x, const Axes& axes, const std::vector<Shape>& begins,
                         const std::vector<Shape>& sizes, const Out& out) {
  EagerCall call("transpose_regions");
  call.input(x).with(std::span(axes));
  for (const auto* list : {&begins, &sizes}) {
    call.with(std::ssize(*list));
    for (const Shape& entry : *list) call.with(std::span(entry));
  }
  return call.run(out, [&](Graph&, Inputs inputs) {
    return ops::transpose_regions(
        inputs[0], axes, begins, sizes,
        out ? std::optional(detail::Access::state(*out).array.layout) : std::nullopt);
  });
}

Tensor astype(const Tensor& x, DType dtype, const Out& out) {
  return EagerCall("astype")
      .input(x)
      .with(static_cast<int64_t>(dtype))
      .run(out, [&](Graph&, Inputs inputs) { return ops::cast(inputs[0], dtype); });
}

Tensor add(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary("add", Op::add, a, b, out);
}
Tensor subtract(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary("subtract", Op::subtract, a, b, out);
}
Tensor multiply(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary("multiply", Op::multiply, a, b, out);
}
Tensor divide(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary("divide", Op::divide, a, b, out);
}
Tensor power(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary("power", Op::power, a, b, out);
}
Tensor maximum(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary("maximum", Op::maximum, a, b, out);
}
Tensor minimum(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out) {
  return binary("minimum", Op::minimum, a, b, out);
}

Tensor negative(const Tensor& x, const Out& out) { return unary("negative", Op::negate, x, out); }
Tensor abs(const Tensor& x, const Out& out) { return unary("abs", Op::abs, x, out); }
Tensor sqrt(const Tensor& x, const Out& out) { return unary("sqrt", Op::sqrt, x, out); }
Tensor exp(const Tensor& x, const Out& out) { return unary("exp", Op::exp, x, out); }
Tensor log(const Tensor& x, const Out& out) { return unary("log", Op::log, x, out); }
Tensor tanh(const Tensor& x, const Out& out) { return unary("tanh", Op::tanh, x, out); }

Tensor sum(const Tensor& x, const ReduceOptions& options, const Out& out) {
  return reduction("sum", x, options, out, [&](const Value& value, const Dims& axes) {
    const DType whole =
        is_signed_integer(value.dtype) || value.dtype == DType::boolean ? DType::i64 : DType::u64;
    return ops::reduce(Op::add, is_float(value.dtype) ? value : ops::cast(value, whole), axes,
                       options.keepdims);
  });
}

Tensor mean(const Tensor& x, const ReduceOptions& options, const Out& out) {
  return reduction("mean", x, options, out, [&](const Value& value, const Dims& axes) {
    return ops::mean(is_float(value.dtype) ? value : ops::cast(value, DType::f64), axes,
                     options.keepdims);
  });
}

Tensor max(const Tensor& x, const ReduceOptions& options, const Out& out) {
  return extremum("max", Op::maximum, x, options, out);
}
Tensor min(const Tensor& x, const ReduceOptions& options, const Out& out) {
  return extremum("min", Op::minimum, x, options, out);
}

Tensor softmax(const Tensor& x, int64_t axis, const Out& out) {
  return EagerCall("softmax").input(x).with(axis).run(
      out, [&](Graph&, Inputs inputs) { return ops::softmax(inputs[0], {axis}); });
}

Tensor layer_norm(const Tensor& x, const LayerNormOptions& options, const Out& out) {
  EagerCall call("layer_norm");
  call.input(x)
      .input(options.scale)
      .input(options.bias)
      .with(options.axis)
      .with(std::bit_cast<int64_t>(options.epsilon));
  return call.run(out, [&](Graph&, Inputs inputs) {
    return ops::layer_norm(inputs[0], {options.scale ? std::optional(inputs[1]) : std::nullopt,
                                       options.bias ? std::optional(inputs.back()) : std::nullopt,
                                       options.axis, options.epsilon});
  });
}

Tensor matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options, const Out& out) {
  EagerCall call("matmul");
  call.input(a).input(b).input(options.bias).with(static_cast<int64_t>(options.activation));
  return call.run(out, [&](Graph&, Inputs inputs) {
    const DType dtype = common_type(inputs);
    Value result = ops::matmul(ops::cast(inputs[0], dtype), ops::cast(inputs[1], dtype));
    if (options.bias)
      result = ops::binary(Op::add, result,
                           ops::broadcast_to(ops::cast(inputs[2], dtype), result.shape()));
    return ops::activate(result, options.activation);
  });
}

Tensor conv2d(const Tensor& x, const Tensor& weights, const Conv2dOptions& options,
              const Out& out) {
  EagerCall call("conv2d");
  call.input(x)
      .input(weights)
      .input(options.bias)
      .with(std::span(options.stride))
      .with(std::span(options.padding));
  call.with(std::span(options.dilation))
      .with(options.groups)
      .with(static_cast<int64_t>(options.activation));
  return call.run(out, [&](Graph&, Inputs inputs) {
    if (inputs[0].rank() != 4)
      fail("the input has shape {}; it must be [batch, channels, height, width]",
           inputs[0].shape());
    const DType dtype = common_type(inputs);
    const auto& pads = options.padding;
    const Window window{{},
                        Dims(std::span(options.stride)),
                        Dims(std::span(options.dilation)),
                        {pads[0], pads[1]},
                        {pads[2], pads[3]}};
    const auto bias = options.bias ? std::optional(ops::cast(inputs[2], dtype)) : std::nullopt;
    return ops::activate(ops::conv(ops::cast(inputs[0], dtype), ops::cast(inputs[1], dtype), bias,
                                   window, options.groups),
                         options.activation);
  });
}

}  // namespace tilewright
