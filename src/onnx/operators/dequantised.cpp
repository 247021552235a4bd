// QDQ models spell a quantised product as one of floats, whose factors come from DequantizeLinear.
// If both do, it runs as an integer GEMM, and the scales move to its result. If only the weights
// do, they stay packed. Whatever does not fit, or is wrong, is left to the product of floats.
#include <bit>

#include "core/arithmetic.h"
#include "onnx/operators/integers.h"
#include "onnx/operators/shared.h"
#include "ops/functions.h"
#include "ops/linear.h"
#include "ops/quantised.h"
#include "ops/shape.h"

namespace tilewright::onnx {

using namespace ops;

namespace {

// No sum of this many products of two bytes overflows an i32.
constexpr int64_t kMostTerms = 32768;
constexpr int64_t kLeastBlock = 16;
constexpr int64_t kWidestBlock = 256;

const Dequantised* origin_of(const Node& node, const Value& x) {
  const auto found = node.origins.find(x.node);
  if (found == node.origins.end()) return nullptr;
  const Dequantised& origin = found->second;
  return origin.result.operand() == x.operand() && size_of(origin.values.dtype) == 1 &&
                 origin.zero.dtype == origin.values.dtype && x.count() > 0
             ? &origin
             : nullptr;
}

bool is_per_tensor(const Dequantised& x) { return x.scale.count() == 1 && x.zero.count() == 1; }

// Whether it has one scale and zero point for all, or for each place along `axis`.
bool varies_only_along(const Dequantised& x, int axis) {
  return is_per_tensor(x) || (x.block <= 0 && checked_axis(x.axis, x.values.rank()) == axis);
}

Value flat(const Value& parameter) {
  return reshape(parameter, parameter.count() == 1 ? Dims{} : Dims{-1});
}

// Rounding a dequantised factor to a narrow float is part of what the model means.
bool suits_integers(const Dequantised* x, const Dequantised& weights, int filter_axis) {
  return x && is_per_tensor(*x) && varies_only_along(weights, filter_axis) &&
         x->result.dtype == DType::f32 && weights.result.dtype == DType::f32 &&
         weights.values.count() / weights.values.shape()[filter_axis] <= kMostTerms;
}

std::optional<Value> packed_matmul(const Value& a, const Dequantised& weights, int n_axis) {
  const int64_t k = weights.values.shape()[1 - n_axis];
  const int64_t n = weights.values.shape()[n_axis];
  const bool is_blocked = !varies_only_along(weights, n_axis);
  const int64_t block =
      is_blocked ? weights.block : std::max<int64_t>(alignment_of(k, kWidestBlock), kLeastBlock);
  if (compute_type(a.dtype) != DType::f32 || block < kLeastBlock || block > k ||
      !std::has_single_bit(static_cast<uint64_t>(block)) ||
      (is_blocked && checked_axis(weights.axis, 2) == n_axis))
    return std::nullopt;
  const int64_t blocks = ceil_div(k, block);
  const auto by_block = [&](const Value& parameter) {
    const bool is_matrix = is_blocked && parameter.count() > 1;
    return broadcast_to(is_matrix ? move_axis(parameter, n_axis, 0) : reshape(parameter, {-1, 1}),
                        {n, blocks});
  };
  // Packed weights have no sign.
  const int64_t bias = is_signed_integer(weights.values.dtype) ? 1 << (weights.bits - 1) : 0;
  const auto raised = [&](const Value& x) { return bitcast(x + bias, DType::u8); };
  const Value rows = pad_to(raised(move_axis(weights.values, n_axis, 0)), 1, blocks * block);
  const Value zeros = raised(weights.zero);
  const bool is_centred = holds_only(zeros, 1 << (weights.bits - 1));
  return quantised_matmul(
      a, reshape(weights.bits < 8 ? pack(rows, weights.bits) : rows, {n, blocks, -1}),
      by_block(weights.scale), is_centred ? std::nullopt : std::optional(by_block(zeros)),
      weights.bits);
}

}  // namespace

std::optional<Value> dequantised_matmul(const Node& node, const Value& a, bool is_transposed) {
  const Value& b = node.input(1);
  const Dequantised* weights = origin_of(node, b);
  const int n_axis = is_transposed ? 0 : 1;
  if (!weights || !node.graph.is_constant(b) || b.rank() != 2 || b.layout.is_open() ||
      a.dtype != b.dtype || a.rank() == 0 || a.count() == 0 ||
      a.shape().back() != b.shape()[1 - n_axis])
    return std::nullopt;
  const Dequantised* x = origin_of(node, a);
  if (!suits_integers(x, *weights, n_axis)) return packed_matmul(a, *weights, n_axis);
  return scaled(integer_matmul(x->values, flat(x->zero), move_axis(weights->values, n_axis, 1),
                               flat(weights->zero)),
                flat(x->scale), flat(weights->scale));
}

std::optional<Value> dequantised_conv(const Node& node) {
  const Dequantised* x = origin_of(node, node.input(0));
  const Dequantised* weights = origin_of(node, node.input(1));
  if (!weights || !node.graph.is_constant(node.input(1)) || node.integer("group", 1) != 1 ||
      node.input(1).rank() < 3 || node.input(0).rank() != node.input(1).rank() ||
      !suits_integers(x, *weights, 0))
    return std::nullopt;
  const Value sums =
      integer_conv(node, {x->values, flat(x->zero)}, {weights->values, flat(weights->zero)});
  const Value y = scaled(sums, flat(x->scale), spread_over(weights->scale, sums.shape(), 1, 0));
  return node.given(2) ? y + per_channel(node.input(2), y, "the bias") : y;
}

}  // namespace tilewright::onnx
