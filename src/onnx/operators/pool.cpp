// Pools, and the operators that undo windows.
#include "onnx/operators/registry.h"
#include "onnx/operators/shared.h"
#include "ops/functions.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

Window pool_window(const Node& node) {
  return window_of(node, node.input(0), node.attribute<std::vector<int64_t>>("kernel_shape"));
}

Outputs max_pool_operator(const Node& node) {
  const Value& x = node.input(0);
  const Window window = pool_window(node);
  const Value peaks = pool(Pool::Kind::maximum, x, window, node.flag("ceil_mode"));
  if (!node.wants(1)) return peaks;
  const Value taps = im2col(x, window, 0.0, node.flag("ceil_mode"));
  const Value numbers = im2col(reshape(arange(node.graph, x.count()), x.shape()), window, x.count(),
                               node.flag("ceil_mode"));
  const Value hits =
      equal(taps, reshape(peaks, peaks.shape() + Dims::filled(window.rank(), 1))) | is_nan(taps);
  const Value first =
      reduce(Op::minimum, where(hits, numbers, x.count()), axes_from(x.rank(), taps.rank()), false);
  if (!node.flag("storage_order")) return std::vector{peaks, cast(first, DType::i64)};
  Dims order = Dims::iota(x.rank());
  std::reverse(order.begin() + 2, order.end());
  const Value renumbered =
      transpose(reshape(arange(node.graph, x.count()), x.shape().select(order)), order);
  return std::vector{peaks, cast(gather(reshape(renumbered, {x.count()}), first, 0), DType::i64)};
}

Outputs average_pool_operator(const Node& node) {
  return pool(node.flag("count_include_pad") ? Pool::Kind::mean_with_padding : Pool::Kind::mean,
              node.input(0), pool_window(node), node.flag("ceil_mode"));
}

// Over the axes from `first` on.
Value lp_norm(const Node& node, const Value& values, int first) {
  const auto p = static_cast<double>(node.integer("p", 2));
  return in_floats(values, [&](const Value& x) {
    return binary(Op::power,
                  reduce(Op::add, binary(Op::power, abs(x), p), axes_from(first, x.rank()), true),
                  1 / p);
  });
}

Outputs lp_pool_operator(const Node& node) {
  const int rank = node.input(0).rank();
  const Value norms =
      lp_norm(node, im2col(node.input(0), pool_window(node), 0.0, node.flag("ceil_mode")), rank);
  return squeeze(norms, axes_from(rank, norms.rank()));
}

Outputs global_lp_pool_operator(const Node& node) { return lp_norm(node, node.input(0), 2); }
Outputs global_average_pool_operator(const Node& node) {
  return mean(node.input(0), axes_from(2, node.input(0).rank()), true);
}
Outputs global_max_pool_operator(const Node& node) {
  return reduce(Op::maximum, node.input(0), axes_from(2, node.input(0).rank()), true);
}

Outputs max_unpool_operator(const Node& node) {
  const Value& x = node.input(0);
  Sizes shape = node.given(2) ? Sizes(node.sizes(2)) : x.shape();
  const Window window = node.given(2) ? Window{} : pool_window(node);
  for (int i = 0; i < window.rank(); ++i)
    shape[i + 2] = (shape[i + 2] - 1) * window.stride[i] + window.size[i] - window.pad_before[i] -
                   window.pad_after[i];
  const Value zeros = filled(x, 0.0, {checked_bytes(shape, 1)});
  return reshape(put_along_axis(zeros, reshape(node.input(1), {x.count()}), reshape(x, {x.count()}),
                                0, std::nullopt),
                 shape);
}

// Each value is added to the pixel that it would come from in im2col. Those of the padding go to a
// spare one.
Outputs col2im_operator(const Node& node) {
  const Value& x = node.input(0);
  require_rank(x, 3);
  const Dims image = node.integers(1);
  const Dims block = node.integers(2);
  const int64_t pixels = checked_bytes(image, 1);
  checked_bytes(block, 1);
  const int rank = image.size();
  const Dims ones = Dims::filled(rank, 1);
  const Dims pads = node.dims("pads", Dims::filled(2 * rank, 0));
  const Dims strides = node.dims("strides", ones);
  const Dims dilations = node.dims("dilations", ones);
  if (block.size() != rank || strides.size() != rank || dilations.size() != rank ||
      pads.size() != 2 * rank || std::ranges::min(dilations + Dims{1}) < 1)
    fail("the block {}, strides {}, dilations {} and pads {} must suit the image {}", block,
         strides, dilations, pads, image);
  Value places = reshape(arange(node.graph, pixels), image);
  places = pad(places, pads.slice(0, rank), pads.slice(rank, 2 * rank), Edge::constant,
               scalar(places, pixels));
  for (int axis = 0; axis < rank; ++axis)
    places = windows(places, axis, block[axis], strides[axis], dilations[axis]);
  places = reshape(transpose(places, Dims::iota(2 * rank).slice(rank, 2 * rank) + Dims::iota(rank)),
                   {-1, 1});
  const int64_t channels = x.shape()[1] / block.product();
  const Value values = transpose(reshape(x, {x.shape()[0] * channels, places.count()}), {1, 0});
  const Value sums =
      scatter_nd(filled(x, 0.0, {pixels + 1, values.shape()[1]}), places, values, Op::add);
  return reshape(transpose(slice(sums, 0, 0, pixels), {1, 0}),
                 Dims{x.shape()[0], channels} + image);
}

constexpr auto kPoolOperators = std::to_array<Operator>({
    {"AveragePool", average_pool_operator, 1,
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"Col2Im", col2im_operator, 3, "dilations pads strides"},
    {"GlobalAveragePool", global_average_pool_operator, 1},
    {"GlobalLpPool", global_lp_pool_operator, 1, "p"},
    {"GlobalMaxPool", global_max_pool_operator, 1},
    {"LpPool", lp_pool_operator, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"MaxPool", max_pool_operator, 1,
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", 2},
    {"MaxUnpool", max_unpool_operator, 3, "kernel_shape pads strides"},
});

}  // namespace

std::span<const Operator> pool_operators() { return kPoolOperators; }

}  // namespace tilewright::onnx
