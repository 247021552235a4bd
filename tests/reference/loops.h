// Each operation as its definition, in extended precision, with the error that rounding allows.
#pragma once

#include "reference/array.h"
#include "tilewright/operations.h"

namespace tilewright::reference {

Expected transpose(const Array& x, const Axes& axes);

// `rest` is the byte that fills the output around the regions.
Expected transpose_regions(const Array& x, const Axes& axes, const std::vector<Shape>& begins,
                           const std::vector<Shape>& sizes, std::byte rest);

// `ulps` is the tolerance, in units of the compute type's precision.
Expected map(DType dtype, const std::vector<Array>& inputs,
             const std::function<Real(Real, Real)>& function, Real ulps = 0);

enum class Reduction : uint8_t { sum, mean, max, min };
Expected reduce(Reduction kind, const Array& x, const Axes& axes, DType dtype);

Expected softmax(const Array& x, int64_t axis);
// The inputs are x, the scale and the bias.
Expected layer_norm(const std::vector<Array>& inputs, int64_t axis, double epsilon);

// The inputs are two factors with at least two axes, and perhaps a bias.
Expected matmul(const std::vector<Array>& inputs, Activation activation);
// The inputs are the image, the weights, and perhaps a bias.
Expected conv2d(const std::vector<Array>& inputs, const Conv2dOptions& options);

// A square window with the same padding on every side, which a mean does not count.
Expected pool(Reduction kind, const Array& x, int64_t size, int64_t stride, int64_t padding);

// The inputs are [batch, heads, positions, features] of queries, keys and values, and perhaps the
// end of the keys that each query sees, and a sink for each head.
Expected attention(const std::vector<Array>& inputs, int64_t window);

// The inputs are [batch, heads, steps, features] of queries, keys and values; a state; gains like
// the keys; and perhaps a rate for each step. It gives the outputs' rows, and then the last
// state's.
Expected linear_attention(const std::vector<Array>& inputs);

// The inputs are [tokens, K], matrices of [experts, N, K], and the experts of [tokens, chosen].
Expected grouped_matmul(const std::vector<Array>& inputs);

// The inputs are [M, K], bytes of [N, blocks, bytes in a block], scales of [N, blocks], and perhaps
// zero points.
Expected quantised_matmul(const std::vector<Array>& inputs, int bits);

// The indices have one axis.
Expected take(const Array& x, const Array& indices, int64_t axis);
// The inputs are x, indices and updates, which differ in shape at most along `axis`.
Expected put_along_axis(const std::vector<Array>& inputs, int64_t axis, bool adds);

Expected cumulative_sum(const Array& x, int64_t axis);
// The first `count` positions of a stable sort along the last axis, with the largest first.
Expected arg_top(const Array& x, int64_t count);

}  // namespace tilewright::reference
