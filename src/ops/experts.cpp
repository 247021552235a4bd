#include "ops/experts.h"

#include "core/arithmetic.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/order.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace tilewright::ops {

namespace {

// The padding of each expert's last tile must not outweigh what its rows share.
int64_t tile_rows_for(Size rows, int64_t experts) {
  if (rows < 2 * experts) return 1;
  return rows < 12 * experts ? 4 : 8;
}

Value multiply_tiles(const Value& rows, const ExpertWeights& weights, const TileChoices& tiles) {
  constexpr int64_t kLeastBlock = 16;
  const int64_t k = rows.shape()[1];
  const Dims by_column = weights.values.shape().slice(0, 2);
  // f16 stays as it is, and the kernels read no other narrow float.
  const Value stored = weights.scales || weights.values.dtype == DType::f16
                           ? weights.values
                           : widened(weights.values);
  const int bits = weights.scales ? weights.bits : 8 * size_of(stored.dtype);
  const Value scales = weights.scales.value_or(
      broadcast_to(rows.graph->scalar(1.0, DType::f32), by_column + Dims{1}));
  // One scale for a whole column stands for that of each block.
  const int64_t padded = round_up(k, kLeastBlock);
  const int64_t blocks =
      scales.shape()[2] > 1 ? int64_t{scales.shape()[2]} : padded / (padded & -padded);
  const Dims by_block = by_column + Dims{blocks};
  return quantised_matmul(
      rows, reshape(pad_to(bitcast(stored, DType::u8), -1, padded * bits / 8), by_block + Dims{-1}),
      broadcast_to(scales, by_block),
      weights.zeros ? std::optional(broadcast_to(*weights.zeros, by_block)) : std::nullopt, bits,
      tiles);
}

}  // namespace

Routing::Routing(const Value& choices, int64_t experts)
    : shape_(choices.shape()),
      experts_(experts),
      tiles_{reshape(choices, {choices.count()}), tile_rows_for(choices.count(), experts)} {
  const int64_t height = tiles_.tile_rows;
  if (height == 1) return;
  graph::Graph& graph = *choices.graph;
  const Value flat = tiles_.matrices;
  const Value counts = reduce(
      Op::add, cast(equal(unsqueeze(arange(graph, experts), {1}), flat), DType::i32), {1}, false);
  const Value padding = (counts + (height - 1)) / height * height - counts;
  const Value order = argsort(flat, 0, false);
  // A sorted choice moves down by the padding of the experts before its own.
  const Value rows = arange(graph, flat.count()) +
                     gather(scan(Op::add, padding, 0) - padding, gather(flat, order, 0), 0);
  places_ = overwrite(flat, order, rows, 0);
  const Value starts = arange(graph, (flat.count() + experts * (height - 1)) / height) * height;
  tiles_.matrices = reduce(
      Op::add, cast(scan(Op::add, counts + padding, 0) <= unsqueeze(starts, {1}), DType::i32), {1},
      false);
}

Value Routing::spread(const Value& tokens) const {
  if (!places_)
    return reshape(broadcast_to(unsqueeze(tokens, {1}), shape_ + Dims{tokens.shape()[1]}),
                   {shape_.product(), tokens.shape()[1]});
  const Value first = filled(*places_, 0.0, {tiles_.matrices.count() * tiles_.tile_rows});
  return gather(tokens,
                overwrite(first, *places_, arange(*tokens.graph, shape_.product()) / shape_[1], 0),
                0);
}

Value Routing::multiply(const Value& rows, const ExpertWeights& weights) const {
  const Sizes tiled = {tiles_.matrices.count(), tiles_.tile_rows};
  const int64_t columns = weights.values.shape()[1];
  const auto chosen = [&](const Value& x) {
    return gather(x, places_ ? minimum(tiles_.matrices, experts_ - 1) : tiles_.matrices, 0);
  };
  Value y;
  if (rows.count() == 0 || columns == 0) {
    y = filled(rows, 0.0, tiled + Dims{columns});
  } else if (rows.dtype == DType::f64 && !weights.scales) {
    y = matmul(reshape(rows, tiled + Dims{-1}), move_axis(chosen(weights.values), 1, 2));
  } else {
    y = reshape(multiply_tiles(rows, weights, tiles_), tiled + Dims{columns});
  }
  if (weights.bias) {
    require_shape(*weights.bias, {experts_, columns}, "the bias");
    y = y + unsqueeze(chosen(*weights.bias), {1});
  }
  return reshape(y, {tiled.product(), columns});
}

Value Routing::collect(const Value& rows) const {
  return reshape(places_ ? gather(rows, *places_, 0) : rows, shape_ + Dims{rows.shape()[1]});
}

}  // namespace tilewright::ops
