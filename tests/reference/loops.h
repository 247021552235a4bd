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

enum class Fold : uint8_t { sum, mean, max, min };
Expected reduce(Fold fold, const Array& x, const Axes& axes, DType dtype);

Expected softmax(const Array& x, int64_t axis);
// The inputs are x, the scale and the bias.
Expected layer_norm(const std::vector<Array>& inputs, int64_t axis, double epsilon);

// The inputs are two factors with at least two axes, and perhaps a bias.
Expected matmul(const std::vector<Array>& inputs, Activation activation);
// The inputs are the image, the weights, and perhaps a bias.
Expected conv2d(const std::vector<Array>& inputs, const Conv2dOptions& options);

}  // namespace tilewright::reference
