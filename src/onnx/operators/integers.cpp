#include "onnx/operators/integers.h"

#include "onnx/operators/shared.h"
#include "ops/functions.h"
#include "ops/linear.h"
#include "ops/quantised.h"
#include "ops/shape.h"

namespace tilewright::onnx {

using namespace ops;

namespace {

bool holds_bytes(const Value& x) { return x.dtype == DType::u8 || x.dtype == DType::i8; }

bool suits_integer_gemm(const Quantised& x) {
  return holds_bytes(x.values) && x.values.count() > 0 &&
         (!x.zero || x.zero->dtype == x.values.dtype);
}
bool has_one_zero(const Quantised& x) { return !x.zero || x.zero->count() == 1; }

Value zeros_of(const Quantised& x) {
  if (!x.zero) return scalar(x.values, 0.0);
  return has_one_zero(x) ? reshape(*x.zero, {}) : *x.zero;
}

// Less its zero point. f16 holds the difference exactly.
Value centred(const Quantised& x, DType dtype = DType::f16) {
  require_bytes(x.values, "a factor");
  const Value wide = cast(x.values, DType::f32);
  return cast(x.zero ? wide - broadcast_to(cast(zeros_of(x), DType::f32), wide.shape()) : wide,
              dtype);
}

}  // namespace

void require_bytes(const Value& x, std::string_view role) {
  if (!holds_bytes(x)) fail("{} is {}; it must be uint8 or int8", role, x.dtype);
}

Value integer_product(const Quantised& a, const Quantised& b) {
  const Sizes& left = a.values.shape();
  const Sizes& right = b.values.shape();
  // All else, and all that is wrong, takes the general way.
  if (suits_integer_gemm(a) && suits_integer_gemm(b) && !left.empty() && right.size() == 2 &&
      left.back() == right[0] &&
      (has_one_zero(a) || (a.zero->rank() <= left.size() && a.zero->shape().back() == 1)) &&
      (has_one_zero(b) || b.zero->shape() == Dims{right[1]}))
    return integer_matmul(a.values, zeros_of(a), b.values, zeros_of(b));
  return matmul_of_bytes(centred(a), centred(b));
}

Value integer_conv(const Node& node, const Quantised& x, const Quantised& weights) {
  const Sizes& image = x.values.shape();
  const Dims& filters = weights.values.shape();
  const Window window = window_of(node, x.values, kernel_shape_of(node, weights.values));
  const Quantised by_filter{
      weights.values,
      weights.zero ? std::optional(spread_over(*weights.zero, filters, 0, 0)) : std::nullopt};
  const int64_t groups = node.integer("group", 1);
  if (groups < 1 || filters[0] % groups != 0 || image[1] / groups != filters[1])
    fail("the input {} does not suit the weights {} in {} groups", image, filters, groups);
  if (groups == 1 && suits_integer_gemm(x) && suits_integer_gemm(weights) && has_one_zero(x))
    return ops::integer_conv(x.values, zeros_of(x), weights.values, zeros_of(weights), window);
  const int64_t k = filters[1] * window.size.product();
  if (k <= kExactTerms)
    return cast(conv(centred(x, DType::f32), centred(by_filter, DType::f32), {}, window, groups),
                DType::i32);

  const Value taps = im2col(centred(x), window, 0.0);
  const int rank = image.size();
  const Dims all = Dims::iota(taps.rank());
  const Sizes positions = taps.shape().slice(2, rank);
  const Value columns =
      reshape(transpose(taps, Dims{0, 1} + all.slice(rank, taps.rank()) + all.slice(2, rank)),
              {image[0], groups, k, positions.product()});
  return reshape(
      matmul_of_bytes(reshape(centred(by_filter), {groups, filters[0] / groups, k}), columns),
      Sizes{image[0], filters[0]} + positions);
}

Value scaled(const Value& sums, const Value& first, const Value& second) {
  return cast(sums, DType::f32) * (cast(first, DType::f32) * cast(second, DType::f32));
}

Value requantised(const Node& node, const Value& reals, size_t scale, DType dtype) {
  const Value zero =
      node.given(scale + 1) ? reshape(node.input(scale + 1), {}) : node.graph.scalar(0.0, dtype);
  require_bytes(zero, "the output's zero point");
  return quantise(reals, cast(reshape(node.input(scale), {}), DType::f32), zero, 8);
}

Value qlinear_conv(const Node& node, const Value& x) {
  Value sums =
      integer_conv(node, {x, node.optional_input(2)}, {node.input(3), node.optional_input(5)});
  if (node.given(8)) sums = sums + per_channel(node.input(8), sums, "the bias");
  return requantised(
      node,
      scaled(sums, reshape(node.input(1), {}), spread_over(node.input(4), sums.shape(), 1, 0)), 6,
      x.dtype);
}

}  // namespace tilewright::onnx
