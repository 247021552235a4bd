// Matrix products and convolutions.
#include <cmath>

#include "core/arithmetic.h"
#include "onnx/operators/integers.h"
#include "onnx/operators/registry.h"
#include "onnx/operators/shared.h"
#include "ops/functions.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

Outputs matmul_operator(const Node& node) {
  const auto product = dequantised_matmul(node, node.input(0), false);
  return product ? *product : matmul(node.input(0), node.input(1));
}
Outputs gemm_operator(const Node& node) { return gemm(node); }
Outputs conv_operator(const Node& node) { return convolve(node); }
Outputs einsum_operator(const Node& node) {
  return einsum(node.attribute<std::string>("equation"), node.all_inputs());
}

Outputs conv_transpose_operator(const Node& node) {
  const Value& x = node.input(0);
  Window window = window_of(node, x, kernel_shape_of(node, node.input(1)));
  const int rank = window.rank();
  const Dims extra = node.dims("output_padding", Dims::filled(rank, 0));
  const Dims wanted = node.dims("output_shape", {});
  if (extra.size() != rank || (!wanted.empty() && wanted.size() < rank))
    fail(
        "output_padding {} and output_shape {} must have one entry for each of the {} spatial axes",
        extra, wanted, rank);
  checked_bytes(extra + wanted, 1);
  const auto mode = node.attribute<std::string>("auto_pad", "NOTSET");
  for (int i = 0; i < rank; ++i) {
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const Size full = (x.shape()[i + 2] - 1) * window.stride[i] +
                        (window.size[i] - 1) * window.dilation[i] + 1 + extra[i];
      const int64_t total = wanted.empty() ? max(full - x.shape()[i + 2] * window.stride[i], 0)
                                           : full - wanted[wanted.size() - rank + i];
      window.pad_before[i] =
          std::max<int64_t>(mode == "SAME_UPPER" ? total / 2 : total - total / 2, 0);
      window.pad_after[i] = total - window.pad_before[i];
    }
    window.pad_after[i] -= extra[i];
  }
  return conv_transpose(x, node.input(1), node.optional_input(2), window, node.integer("group", 1));
}

// Elimination with partial pivoting. Each round takes away the first column and the pivot's row.
Outputs det_operator(const Node& node) {
  const Value& x = node.input(0);
  if (x.rank() < 2 || x.shape().back() != x.shape()[x.rank() - 2])
    fail("the input has shape {}; it must hold square matrices", x.shape());
  require_few_steps(x.shape().back());
  return in_floats(x, [&](Value rest) {
    Value result = filled(rest, 1.0, x.shape().slice(0, x.rank() - 2) + Dims{1, 1});
    for (int64_t size = x.shape().back(); size > 0; --size) {
      const Value best =
          cast(arg_reduce(Op::maximum, abs(slice(rest, -1, 0, 1)), -2, true), DType::i32);
      const Value row = gather_along(rest, best, -2);
      const Value pivot = slice(row, -1, 0, 1);
      result = result * where(best > 0, -pivot, pivot);
      const Value others = slice(coordinates(node.graph, rest.shape(), -2), -2, 1, size);
      const Value below =
          where(equal(others, best), slice(rest, -2, 0, 1), slice(rest, -2, 1, size));
      rest = slice(below, -1, 1, size) -
             where(equal(pivot, 0), 0, slice(below, -1, 0, 1) / pivot) * slice(row, -1, 1, size);
    }
    return squeeze(result, {-2, -1});
  });
}

constexpr auto kLinearOperators = std::to_array<Operator>({
    {"Conv", conv_operator, 3, "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", conv_transpose_operator, 3,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"Det", det_operator, 1},
    {"Einsum", einsum_operator, Operator::kAny, "equation"},
    {"Gemm", gemm_operator, 3, "alpha beta transA transB"},
    {"MatMul", matmul_operator, 2},
});

}  // namespace

Value gemm(const Node& node) {
  const auto factor = [&](size_t index, std::string_view flag) {
    const Value& x = node.input(index);
    if (x.rank() != 2 && (index == 1 || node.opset < 29))
      fail("input {} has shape {}; it must be a matrix", index, x.shape());
    return node.flag(flag) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Value a = factor(0, "transA");
  const auto product = dequantised_matmul(node, a, node.flag("transB"));
  return scaled_sum(node, product ? *product : matmul(a, factor(1, "transB")),
                    node.optional_input(2));
}

Value scaled_sum(const Node& node, const Value& product, const std::optional<Value>& addend) {
  const double alpha = node.real("alpha", 1);
  const double beta = addend ? node.real("beta", 1) : 0;
  if (alpha == 1 && beta == 0) return product;
  if (alpha == 1 && beta == 1) return product + broadcast_to(*addend, product.shape());
  if (addend) require_same_type(product, *addend);
  if (!is_float(product.dtype)) require_integer(product);
  const auto sum = [&](DType dtype, const Number& first, const Number& second) {
    const Value term = cast(product, dtype) * node.graph.scalar(first, dtype);
    if (beta == 0) return term;
    return term +
           cast(broadcast_to(*addend, product.shape()), dtype) * node.graph.scalar(second, dtype);
  };
  if (is_float(product.dtype))
    return cast(sum(compute_type(product.dtype), alpha, beta), product.dtype);
  // The factors are fractions over a power of two, so integers stay exact, and are truncated once.
  const int64_t most = size_of(product.dtype) < 8 ? int64_t{1} << 30 : 1;
  for (int64_t divisor = 1; divisor <= most; divisor *= 2) {
    const double first = alpha * static_cast<double>(divisor);
    const double second = beta * static_cast<double>(divisor);
    if (first != std::floor(first) || second != std::floor(second)) continue;
    if (std::abs(first) + std::abs(second) > INT32_MAX) break;
    const Value total = sum(divisor == 1 ? product.dtype : DType::i64, static_cast<int64_t>(first),
                            static_cast<int64_t>(second));
    return cast(total / divisor, product.dtype);
  }
  return cast(sum(DType::f64, alpha, beta), product.dtype);
}

Window window_of(const Node& node, const Value& x, const Dims& size) {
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
    const Size length = x.shape()[axis + 2];
    const Size reach = (ceil_div(length, window.stride[axis]) - 1) * window.stride[axis] +
                       (size[axis] - 1) * window.dilation[axis] + 1;
    const int64_t total = mode == "VALID" ? Size(0) : max(reach - length, 0);
    window.pad_before[axis] = mode == "SAME_LOWER" ? total - total / 2 : total / 2;
    window.pad_after[axis] = total - window.pad_before[axis];
  }
  return window;
}

Dims kernel_shape_of(const Node& node, const Value& weights) {
  const Dims size = weights.shape().slice(std::min(2, weights.rank()), weights.rank());
  if (node.dims("kernel_shape", size) != size)
    fail("kernel_shape {} must match the weights {}", node.dims("kernel_shape", size),
         weights.shape());
  return size;
}

Value convolve(const Node& node) {
  if (const auto result = dequantised_conv(node)) return *result;
  return fast_conv(node.input(0), node.input(1), node.optional_input(2),
                   window_of(node, node.input(0), kernel_shape_of(node, node.input(1))),
                   node.integer("group", 1), node.target.winograd);
}

std::span<const Operator> linear_operators() { return kLinearOperators; }

}  // namespace tilewright::onnx
