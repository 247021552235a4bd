#include "ops/reduction.h"

#include "core/arithmetic.h"
#include "ops/functions.h"
#include "ops/shape.h"

namespace tilewright::ops {

namespace {

// A result lies in memory as its input does, unless that is a broadcast.
Layout layout_like(const Value& x, const Sizes& shape) {
  return x.layout.is_broadcast() ? Layout::row_major(shape)
                                 : Layout::dense(shape, x.layout.memory_order());
}

// Gives the compute type of `x`.
Value normalise(const Value& x, Normalise::Kind kind, const Dims& axes, double epsilon) {
  require_float(x);
  if (!(epsilon >= 0)) fail("epsilon is {}; it must not be negative", epsilon);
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
  const Value centre =
      kind == Normalise::Kind::rms ? scalar(wide, 0.0) : mean(widened(x), axes, true);
  const Value deviation = widened(x) - centre;
  const Value spread = unary(Op::sqrt, mean(deviation * deviation, axes, true) + epsilon);
  return (widened(x) - centre) / spread;
}

}  // namespace

Dims axes_from(int64_t first, int rank) {
  return Dims::iota(rank).slice(checked_axis(first, rank), rank);
}

Value reduce(Op combine, const Value& x, const Dims& axes, bool keepdims) {
  const Dims reduced = checked_axes(axes, x.rank());
  Sizes shape = x.shape();
  for (const int64_t axis : reduced) shape[axis] = 1;
  Value result;
  if (x.count() == 0) {
    result = broadcast_to(scalar(x, identity_of(combine, x.dtype)), shape);
    if (x.dtype == DType::boolean)
      result = broadcast_to(scalar(x, int64_t{combine == Op::minimum || combine == Op::multiply}),
                            shape);
  } else {
    Step step{.primitive = Reduce{combine, x.shape(), reduced},
              .prologue = Formula::of_operand(x.operand()),
              .epilogue = Formula::of_result(x.dtype)};
    if (!is_float(x.dtype)) step.epilogue.convert(0, x.dtype);
    result = x.graph->emit(x.dtype, layout_like(x, shape), std::move(step));
  }
  return keepdims ? result : squeeze(result, reduced);
}

Value mean(const Value& x, const Dims& axes, bool keepdims) {
  const Value total = reduce(Op::add, widened(x), axes, keepdims);
  return cast(total / x.shape().select(checked_axes(axes, x.rank())).product(), x.dtype);
}

Value arg_reduce(Op combine, const Value& x, int64_t axis, bool keepdims, bool last) {
  const Value places = coordinates(*x.graph, x.shape(), axis);
  if (places.count() == 0) fail("axis {} of shape {} holds no element to take", axis, x.shape());
  const Value hits = equal(x, reduce(combine, x, {axis}, true)) | is_nan(x);
  return cast(reduce(last ? Op::maximum : Op::minimum,
                     where(hits, places, last ? Size(0) : places.count()), {axis}, keepdims),
              DType::i64);
}

Value scan(Op combine, const Value& x, int64_t axis) {
  // A longer row is scanned in pieces, which run side by side.
  constexpr int64_t kPiece = 4096;
  if (x.count() == 0) return x;
  const int along = checked_axis(axis, x.rank());
  const Size outer = x.shape().slice(0, along).product();
  const Size length = x.shape()[along];
  const Value rows = reshape(widened(x), {outer, length, -1});
  if (length <= 4 * kPiece) {
    return cast(reshape(x.graph->emit(rows.dtype, Layout::row_major(rows.shape()),
                                      Step{.primitive = Scan{combine}, .inputs = {rows.operand()}}),
                        x.shape()),
                x.dtype);
  }
  const Size pieces = ceil_div(length, kPiece);
  const Value within =
      scan(combine, reshape(pad_to(rows, 1, pieces * kPiece), {outer, pieces, kPiece, -1}), 2);
  const Value before =
      pad(scan(combine, slice(within, 2, -1, kPiece), 1), {0, 1, 0, 0}, {0, -1, 0, 0},
          Edge::constant, scalar(rows, identity_of(combine, rows.dtype)));
  return cast(reshape(slice(reshape(binary(combine, before, within), {outer, pieces * kPiece, -1}),
                            1, 0, length),
                      x.shape()),
              x.dtype);
}

Value log_sum_exp(const Value& x, const Dims& axes) {
  require_float(x);
  const Value peak = reduce(Op::maximum, widened(x), axes, true);
  const Value shift = where(is_finite(peak), peak, 0);
  return unary(Op::log, reduce(Op::add, unary(Op::exp, widened(x) - shift), axes, true)) + shift;
}

Value log_softmax(const Value& x, const Dims& axes) {
  require_float(x);
  const Value peak = reduce(Op::maximum, widened(x), axes, true);
  return cast(widened(x) - peak -
                  unary(Op::log, reduce(Op::add, unary(Op::exp, widened(x) - peak), axes, true)),
              x.dtype);
}

Value group_norm(const Value& x, int64_t groups, const LayerNorm& options) {
  if (x.rank() < 2 || groups < 1 || x.shape()[1] % groups != 0)
    fail("{} groups must divide the channels, axis 1, of shape {}", groups, x.shape());
  const int64_t members = x.shape()[1] / groups;
  const Value grouped =
      reshape(x, {x.shape()[0], groups, members, x.shape().slice(2, x.rank()).product()});
  const auto spread = [&](const std::optional<Value>& parameter) -> std::optional<Value> {
    if (!parameter) return std::nullopt;
    if (parameter->count() != groups)
      require_shape(*parameter, {x.shape()[1]}, "the scale or the bias");
    return reshape(*parameter, {groups, parameter->count() / groups, 1});
  };
  return reshape(
      layer_norm(grouped, {spread(options.scale), spread(options.bias), 2, options.epsilon}),
      x.shape());
}

Value softmax(const Value& x, const Dims& axes) {
  return cast(normalise(x, Normalise::Kind::softmax, checked_axes(axes, x.rank()), 0), x.dtype);
}

Value layer_norm(const Value& x, const LayerNorm& options) {
  Value result = normalise(x, options.centres ? Normalise::Kind::layer : Normalise::Kind::rms,
                           axes_from(options.axis, x.rank()), options.epsilon);
  const auto spread = [&](const Value& parameter) {
    return broadcast_to(cast(parameter, result.dtype), x.shape());
  };
  if (options.scale) result = result * spread(*options.scale);
  if (options.bias) result = result + spread(*options.bias);
  return cast(result, x.dtype);
}

}  // namespace tilewright::ops
