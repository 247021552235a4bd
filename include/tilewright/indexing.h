// Making, rearranging, indexing and sorting tensors. operations.h has the rules that they follow,
// so each result is a copy. A negative axis or index counts from the end. An index out of range is
// an error no later than the read of a result.
#pragma once

#include "tilewright/operations.h"

namespace tilewright {

Tensor full(const Shape& shape, const TensorOrNumber& value, DType dtype,
            const Device& device = {});

/// One size may be -1, to take what remains.
Tensor reshape(const Tensor& x, const Shape& shape, const Out& out = {});
/// Without `axes`, every axis of size 1 goes.
Tensor squeeze(const Tensor& x, const std::optional<Axes>& axes = {}, const Out& out = {});
Tensor expand_dims(const Tensor& x, const Axes& axes, const Out& out = {});
Tensor broadcast_to(const Tensor& x, const Shape& shape, const Out& out = {});
Tensor flip(const Tensor& x, const std::optional<Axes>& axes = {}, const Out& out = {});
Tensor tile(const Tensor& x, const Shape& repeats, const Out& out = {});

enum class PadMode : uint8_t { constant, edge, reflect, wrap };

struct PadOptions {
  Shape before, after;  ///< For each axis.
  PadMode mode = PadMode::constant;
  TensorOrNumber value = 0;
};

Tensor pad(const Tensor& x, const PadOptions& options, const Out& out = {});

Tensor concatenate(const std::vector<Tensor>& parts, int64_t axis = 0, const Out& out = {});
Tensor stack(const std::vector<Tensor>& parts, int64_t axis = 0, const Out& out = {});

/// As Python's start:stop:step.
struct Slice {
  std::optional<int64_t> start = {}, stop = {};
  int64_t step = 1;
};

/// One for each of the first axes.
Tensor slice(const Tensor& x, const std::vector<Slice>& slices, const Out& out = {});

/// Without an axis, the functions from here on see `x` as one row.
using Axis = std::optional<int64_t>;

Tensor take(const Tensor& x, const Tensor& indices, Axis axis = {}, const Out& out = {});
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis = -1,
                       const Out& out = {});
/// NumPy's put_along_axis, on a copy. Of several values for one place, the last wins.
Tensor scatter_along_axis(const Tensor& x, const Tensor& indices, const TensorOrNumber& values,
                          int64_t axis = -1, const Out& out = {});

/// NaN is the largest value, and equal ones keep their order.
Tensor sort(const Tensor& x, Axis axis = -1, bool descending = false, const Out& out = {});
Tensor argsort(const Tensor& x, Axis axis = -1, bool descending = false, const Out& out = {});
Tensor argmax(const Tensor& x, Axis axis = {}, bool keepdims = false, const Out& out = {});
Tensor argmin(const Tensor& x, Axis axis = {}, bool keepdims = false, const Out& out = {});
Tensor cumsum(const Tensor& x, Axis axis = {}, const Out& out = {});
Tensor cumprod(const Tensor& x, Axis axis = {}, const Out& out = {});

/// These two wait for the device, to learn the size of the result.
Tensor argwhere(const Tensor& x, const Out& out = {});
Tensor unique(const Tensor& x, const Out& out = {});

}  // namespace tilewright
