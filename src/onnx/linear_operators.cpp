// Matrix products, convolutions and pools.
#include "core/arithmetic.h"
#include "onnx/registry.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

Outputs matmul_operator(const Node& node) { return matmul(node.input(0), node.input(1)); }

Outputs gemm_operator(const Node& node) {
  const auto matrix = [&](size_t index, std::string_view flag) {
    const Value& x = node.input(index);
    if (x.rank() != 2) fail("input {} has shape {}; it must be a matrix", index, x.shape());
    return node.integer(flag, 0) != 0 ? transpose(x, {1, 0}) : x;
  };
  const auto scaled = [&](const Value& x, std::string_view name) {
    const float factor = node.attribute(name, 1.0F);
    if (factor == 1) return x;
    return cast(cast(x, promote(x.dtype, DType::f32)) * factor, x.dtype);
  };
  const Value product = scaled(matmul(matrix(0, "transA"), matrix(1, "transB")), "alpha");
  const auto addend = node.optional_input(2);
  if (!addend || node.attribute("beta", 1.0F) == 0) return product;
  return product + broadcast_to(scaled(*addend, "beta"), product.shape());
}

Window window_of(const Node& node, const Dims& size) {
  const Value& x = node.input(0);
  const int rank = std::min(size.size(), Window::kMaxRank + 1);
  const Dims ones = Dims::filled(rank, 1);
  const Dims pads = node.dims("pads", Dims::filled(2 * rank, 0));
  Window window{size, node.dims("strides", ones), node.dims("dilations", ones),
                pads.slice(0, pads.size() / 2), pads.slice(pads.size() / 2, pads.size())};
  check_window(x, window);

  const auto mode = node.attribute<std::string>("auto_pad", "NOTSET");
  if (mode == "NOTSET" || mode.empty()) return window;
  if (mode != "VALID" && mode != "SAME_UPPER" && mode != "SAME_LOWER") {
    fail("auto_pad is \"{}\"; it must be NOTSET, VALID, SAME_UPPER or SAME_LOWER", mode);
  }
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t length = x.shape()[axis + 2];
    const int64_t reach = (ceil_div(length, window.stride[axis]) - 1) * window.stride[axis] +
                          (size[axis] - 1) * window.dilation[axis] + 1;
    const int64_t total = mode == "VALID" ? 0 : std::max<int64_t>(reach - length, 0);
    window.pad_before[axis] = mode == "SAME_LOWER" ? total - total / 2 : total / 2;
    window.pad_after[axis] = total - window.pad_before[axis];
  }
  return window;
}

Outputs conv_operator(const Node& node) {
  const Value& weights = node.input(1);
  const Dims size = weights.shape().slice(std::min(2, weights.rank()), weights.rank());
  if (node.dims("kernel_shape", size) != size)
    fail("kernel_shape {} must match the weights {}", node.dims("kernel_shape", size),
         weights.shape());
  return conv(node.input(0), weights, node.optional_input(2), window_of(node, size),
              node.integer("group", 1));
}

Value pooled(const Node& node, Pool::Kind kind) {
  return pool(kind, node.input(0),
              window_of(node, node.attribute<std::vector<int64_t>>("kernel_shape")),
              node.integer("ceil_mode", 0) != 0);
}

Outputs max_pool_operator(const Node& node) { return pooled(node, Pool::Kind::maximum); }

Outputs average_pool_operator(const Node& node) {
  return pooled(node, node.integer("count_include_pad", 0) != 0 ? Pool::Kind::mean_with_padding
                                                                : Pool::Kind::mean);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AveragePool", average_pool_operator, 1,
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"Conv", conv_operator, 3, "auto_pad dilations group kernel_shape pads strides"},
    {"Gemm", gemm_operator, 3, "alpha beta transA transB"},
    {"MatMul", matmul_operator, 2},
    // storage_order concerns only the second output, the indices.
    {"MaxPool", max_pool_operator, 1,
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
});

}  // namespace

std::span<const Operator> linear_operators() { return kOperators; }

}  // namespace tilewright::onnx
