#include "ops/quantised.h"

#include <cmath>

#include "core/arithmetic.h"
#include "ops/functions.h"
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace tilewright::ops {

Value spread_over(const Value& parameter, const Sizes& shape, int64_t axis, int64_t block) {
  if (parameter.count() == 1) return reshape(parameter, {});
  const int along = checked_axis(axis, shape.size());
  if (block <= 0) {
    require_shape(parameter, {shape[along]}, "the scale or the zero point");
    return reshape(parameter, parameter.shape() + Dims::filled(shape.size() - along - 1, 1));
  }
  Sizes blocks = shape;
  block = std::clamp<int64_t>(shape[along], 1, block);
  blocks[along] = ceil_div(shape[along], block);
  require_shape(parameter, blocks, "the scale or the zero point");
  Dims repeats = Dims::filled(shape.size() + 1, 1);
  repeats[along + 1] = block;
  blocks[along] *= block;
  return slice(reshape(tile(unsqueeze(parameter, {along + 1}), repeats), blocks), along, 0,
               shape[along]);
}

Value quantise(const Value& x, const Value& scale, const Value& zero, int bits) {
  require_integer(zero, "the zero point");
  require_float(scale, "the scale");
  const double least = is_signed_integer(zero.dtype) ? -std::ldexp(1, bits - 1) : 0;
  const Value divisor = widened(scale);
  const Value quotient = widened(round_to(cast(x, divisor.dtype) / divisor, scale.dtype));
  return cast(
      clip(round(quotient) + cast(zero, divisor.dtype), least, least + std::ldexp(1, bits) - 1),
      zero.dtype);
}

Value dequantise(const Value& x, const Value& scale, const Value& zero, DType dtype) {
  require_integer(x);
  require_float(scale, "the scale");
  require_same_type(x, zero);
  return cast(
      cast(cast(x, DType::i32) - cast(zero, DType::i32), DType::f32) * cast(scale, DType::f32),
      dtype);
}

Value unpack(const Value& bytes, int bits, bool is_signed) {
  if (bytes.dtype != DType::u8 || bytes.rank() == 0)
    fail("the packed values are {} of shape {}; they must be uint8, with at least one axis",
         bytes.dtype, bytes.shape());
  const Value raised = binary(Op::shift_left, unsqueeze(bytes, {-1}),
                              cast(8 - bits - arange(*bytes.graph, 8 / bits) * bits, DType::u8));
  Sizes shape = bytes.shape();
  shape.back() *= 8 / bits;
  return reshape(binary(Op::shift_right, is_signed ? cast(raised, DType::i8) : raised, 8 - bits),
                 shape);
}

Value pack(const Value& values, int bits) {
  const int64_t bytes = ceil_div(values.shape().back(), 8 / bits);
  const Value parts = reshape(pad_to(bitcast(values, DType::u8), -1, bytes * (8 / bits)),
                              values.shape().slice(0, values.rank() - 1) + Dims{bytes, 8 / bits});
  return reduce(Op::add,
                binary(Op::shift_left, parts & ((1 << bits) - 1),
                       cast(arange(*values.graph, 8 / bits) * bits, DType::u8)),
                {-1}, false);
}

Value quantised_matmul(const Value& x, const Value& weights, const Value& scales,
                       const std::optional<Value>& zeros, int bits,
                       const std::optional<TileChoices>& choices, bool may_narrow) {
  constexpr int64_t kPanel = QuantisedMatmul::kPanel;
  const Dims by_column = scales.shape().slice(0, scales.rank() - 1);
  const int64_t columns = by_column.back();
  const int64_t block = weights.shape().back() * 8 / bits;
  const int64_t k = scales.shape().back() * block;
  if (compute_type(x.dtype) != DType::f32 || weights.dtype != DType::u8)
    fail("the factors are {} and {}; they must be a float of at most 32 bits, and uint8", x.dtype,
         weights.dtype);
  const auto in_panels = [&](const Value& rows) {
    const Value padded = pad_to(rows, -2, round_up(columns, kPanel));
    const Value transposed =
        transpose(reshape(padded, {-1, kPanel, rows.shape().back()}), {0, 2, 1});
    return x.graph
        ->emit(transposed.dtype, Layout::row_major(transposed.shape()),
               Step{.primitive = Copy{}, .inputs = {transposed.operand()}})
        .operand();
  };
  const Sizes leading = x.shape().slice(0, x.rank() - 1);
  const Value left = reshape(pad_to(x, -1, k), {leading.product(), k});
  const bool keeps_halves = scales.dtype == DType::f16 && x.graph->runs_on_gpu(x);
  Step step{
      .primitive = QuantisedMatmul{bits, block, {}, choices ? choices->tile_rows : 0, may_narrow},
      .inputs = {in_panels(bitcast(reshape(weights, by_column + Dims{k * bits / 8}), DType::u32)),
                 in_panels(cast(scales, keeps_halves ? DType::f16 : DType::f32))},
      .prologue = Formula::of_operand(left.operand()),
      .epilogue = Formula::of_result(x.dtype)};
  if (zeros) step.inputs.push_back(in_panels(cast(*zeros, DType::f32)));
  if (choices) step.inputs.push_back(row_major(choices->matrices).operand());
  return reshape(
      x.graph->emit(x.dtype, Layout::row_major({leading.product(), columns}), std::move(step)),
      leading + Dims{columns});
}

bool holds_only(const Value& x, int64_t number) {
  return x.graph->is_constant(x) && !x.layout.is_open() &&
         std::ranges::all_of(x.graph->read(x), [&](const Number& held) {
           return real_of(held) == static_cast<double>(number);
         });
}

std::vector<Value> quantise_to_range(const Value& x) {
  require_float(x);
  if (x.dtype != DType::f32 || x.count() == 0) {
    const Value least = minimum(reduce(Op::minimum, x, Dims::iota(x.rank()), false), 0);
    const Value most = maximum(reduce(Op::maximum, x, Dims::iota(x.rank()), false), 0);
    const Value range = widened(most) - widened(least);
    const Value scale = round_to(where(equal(range, 0), 1, range / 255), x.dtype);
    const Value zero = quantise(-least, scale, x.graph->scalar(0.0, DType::u8), 8);
    return {quantise(x, scale, zero, 8), scale, zero};
  }
  // The values keep the order that they have in memory.
  const Value dense = x.layout.is_dense() ? x : row_major(x);
  Layout list = Layout::row_major({x.count()});
  list.offset = dense.layout.offset;
  const Size words = ceil_div(x.count() + Quantise::kHeader, size_of(DType::u32));
  const Value all =
      x.graph->emit(DType::u32, Layout::row_major({words}),
                    Step{.primitive = Quantise{}, .inputs = {dense.viewed(list).operand()}});
  return {{x.graph, all.node, DType::u8, {x.shape(), dense.layout.strides, Quantise::kHeader}},
          {x.graph, all.node, DType::f32, {{}, {}, 0}},
          {x.graph, all.node, DType::u8, {{}, {}, size_of(DType::f32)}}};
}

namespace {

// Moving values and their zero point by 128 leaves their difference as it was.
Value as(DType dtype, const Value& x) {
  return x.dtype == dtype ? x : bitcast(binary(Op::bit_xor, bitcast(x, DType::u8), 128), dtype);
}

// `rows` and `row_zeros` are as IntegerMatmul takes them, and `leading` is the shape of M.
Value integer_gemm(const Value& rows, const Value& row_zeros, const Value& b, const Value& b_zeros,
                   const Sizes& leading, const Window& window) {
  constexpr int64_t kPanel = IntegerMatmul::kPanel;
  constexpr int kQuad = IntegerMatmul::kQuad;
  graph::Graph& graph = *rows.graph;
  const int64_t k = b.shape()[0];
  const int64_t n = b.shape()[1];
  const int64_t quads = ceil_div(k, kQuad);
  const int64_t panels = ceil_div(n, kPanel);

  const Value weights = pad_to(pad_to(as(DType::i8, b), 0, quads * kQuad), 1, panels * kPanel);
  const Value zeros =
      pad_to(broadcast_to(cast(as(DType::i8, b_zeros), DType::i32), {n}), 0, panels * kPanel);
  // The weights are bytes, and a formula reads them as i32.
  const auto by_column = [&](Op op, const Formula& terms) {
    return graph.emit(DType::i32, Layout::row_major({1, panels * kPanel}),
                      Step{.primitive = Reduce{op, terms.operands[0].layout.shape, {0}},
                           .prologue = terms,
                           .epilogue = Formula::of_result(DType::i32)});
  };
  const Value sums = by_column(Op::add, Formula::of_operand(weights.operand()));
  const Value pairs = reshape(weights, {-1, 2, panels * kPanel});
  Formula pair_product = Formula::of_operand(pick(pairs, 1, 0).operand());
  pair_product.apply(Op::multiply, 0, pair_product.input(pick(pairs, 1, 1).operand()));
  Formula size = Formula::of_operand(weights.operand());
  size.apply(Op::abs, 0);
  const bool is_centred = holds_only(as(DType::i8, b_zeros), 0);
  const bool is_for_cpu = !graph.runs_on_gpu(rows);
  const auto as_row = [&](const Value& words) {
    return bitcast(row_major(reshape(words, {panels, 1, kPanel, 1})), DType::i8);
  };
  const Value packed = row_major(concatenate(
      std::array{transpose(reshape(weights, {quads, kQuad, panels, kPanel}), {2, 0, 3, 1}),
                 as_row(sums - zeros * k),
                 as_row(is_centred && is_for_cpu ? by_column(Op::maximum, size) : zeros),
                 as_row(is_for_cpu ? by_column(Op::add, pair_product) : zeros)},
      1));

  Step step{.primitive = IntegerMatmul{is_centred, window},
            .inputs = {rows.operand(), row_zeros.operand(), bitcast(packed, DType::i32).operand()},
            .epilogue = Formula::of_result(DType::i32)};
  return graph.emit(DType::i32, Layout::row_major(leading + Dims{n}), std::move(step));
}

}  // namespace

Value integer_matmul(const Value& a, const Value& a_zeros, const Value& b, const Value& b_zeros) {
  const Sizes leading = a.shape().slice(0, a.rank() - 1);
  const Size m = leading.product();
  const Value rows = row_major(reshape(as(DType::u8, a), {m, b.shape()[0]}));
  const Value row_zeros = reshape(broadcast_to(as(DType::u8, a_zeros), leading + Dims{1}), {m});
  return reshape(integer_gemm(rows, row_zeros, b, b_zeros, {m}, {}), leading + Sizes{b.shape()[1]});
}

Value integer_conv(const Value& x, const Value& x_zero, const Value& weights,
                   const Value& weight_zeros, const Window& window) {
  const int rank = x.rank();
  const int64_t filters = weights.shape()[0];
  const Sizes pixels = window_result_shape(x, window, filters, false).slice(0, rank - 1);
  const Value matrix =
      reshape(transpose(weights, Dims::iota(rank).slice(2, rank) + Dims{1, 0}), {-1, filters});
  return move_axis(integer_gemm(row_major(move_axis(as(DType::u8, x), 1, -1)),
                                broadcast_to(as(DType::u8, x_zero), pixels), matrix, weight_zeros,
                                pixels, window),
                   -1, 1);
}

}  // namespace tilewright::ops
