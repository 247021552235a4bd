#include "ops/reduction.h"

#include "ops/elementwise.h"
#include "ops/shape.h"

namespace tilewright::ops {

namespace {

// A result lies in memory as its input does, unless that is a broadcast.
Layout layout_like(const Value& x, const Dims& shape) {
  return x.layout.is_broadcast() ? Layout::row_major(shape)
                                 : Layout::dense(shape, x.layout.memory_order());
}

// Gives the compute type of `x`.
Value normalise(const Value& x, Normalise::Kind kind, const Dims& axes, double epsilon) {
  require_float(x);
  const Value wide = widened(x);
  if (x.shape().select(axes).product() <= Normalise::kMaxLength) {
    return x.graph->emit(wide.dtype, layout_like(x, x.shape()),
                         Step{.primitive = Normalise{kind, axes, number_bits(epsilon, wide.dtype)},
                              .prologue = Formula::of_operand(x.operand()),
                              .epilogue = Formula::of_result(x.dtype)});
  }
  // Each use builds its own chain, so that the chain has one reader and fuses into it.
  if (kind == Normalise::Kind::softmax) {
    const Value peak = reduce(Op::maximum, widened(x), axes, true);
    const auto weights = [&] { return unary(Op::exp, widened(x) - peak); };
    const Value total = reduce(Op::add, weights(), axes, true);
    return weights() / total;
  }
  const Value centre = mean(widened(x), axes, true);
  const Value deviation = widened(x) - centre;
  const Value spread = unary(Op::sqrt, mean(deviation * deviation, axes, true) + epsilon);
  return (widened(x) - centre) / spread;
}

}  // namespace

Dims axes_from(int64_t first, int rank) {
  return Dims::iota(rank).slice(checked_axis(first, rank), rank);
}

Value reduce(Op fold, const Value& x, const Dims& axes, bool keepdims) {
  const Dims folded = checked_axes(axes, x.rank());
  Dims shape = x.shape();
  for (const int64_t axis : folded) shape[axis] = 1;
  Value result;
  if (x.count() == 0) {
    result = broadcast_to(scalar(x, identity_of(fold, x.dtype)), shape);
    if (x.dtype == DType::boolean)
      result = broadcast_to(scalar(x, int64_t{fold == Op::minimum}), shape);
  } else {
    Step step{.primitive = Reduce{fold, x.shape(), folded},
              .prologue = Formula::of_operand(x.operand()),
              .epilogue = Formula::of_result(x.dtype)};
    if (!is_float(x.dtype)) step.epilogue.convert(0, x.dtype);
    result = x.graph->emit(x.dtype, layout_like(x, shape), std::move(step));
  }
  return keepdims ? result : squeeze(result, folded);
}

Value mean(const Value& x, const Dims& axes, bool keepdims) {
  const Value total = reduce(Op::add, widened(x), axes, keepdims);
  return cast(total / scalar(total, x.shape().select(checked_axes(axes, x.rank())).product()),
              x.dtype);
}

Value softmax(const Value& x, const Dims& axes) {
  return cast(normalise(x, Normalise::Kind::softmax, checked_axes(axes, x.rank()), 0), x.dtype);
}

Value layer_norm(const Value& x, const LayerNorm& options) {
  if (!(options.epsilon >= 0)) fail("epsilon is {}; it must not be negative", options.epsilon);
  Value result =
      normalise(x, Normalise::Kind::layer, axes_from(options.axis, x.rank()), options.epsilon);
  const auto spread = [&](const Value& parameter) {
    return broadcast_to(cast(parameter, result.dtype), x.shape());
  };
  if (options.scale) result = result * spread(*options.scale);
  if (options.bias) result = result + spread(*options.bias);
  return cast(result, x.dtype);
}

}  // namespace tilewright::ops
