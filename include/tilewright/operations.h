// Operations on tensors, with NumPy's names, broadcasting and type promotion.
//
// Each runs on the device of its GPU arguments, to which CPU arguments are copied, and returns a
// row-major tensor. Given `out`, which must have the result's type and shape, it writes there and
// returns `out`.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tilewright/tensor.h"

namespace tilewright {

using Axes = std::vector<int64_t>;
using Out = std::optional<Tensor>;

/// A tensor or a plain number. A number takes the other argument's type where its kind allows.
struct TensorOrNumber {
  TensorOrNumber(Tensor tensor) : value(std::move(tensor)) {}
  TensorOrNumber(std::integral auto number) : value(static_cast<int64_t>(number)) {}
  TensorOrNumber(std::floating_point auto number) : value(static_cast<double>(number)) {}
  std::variant<Tensor, int64_t, double> value;
};

/// Axis i of the result is axis `axes[i]` of `x`. Without `axes`, their order is reversed.
Tensor transpose(const Tensor& x, const std::optional<Axes>& axes = {}, const Out& out = {});
inline Tensor transpose(const Tensor& x, std::initializer_list<int64_t> axes, const Out& out = {}) {
  return transpose(x, Axes(axes), out);
}

/// Transposes a region of each sample of a batch to the origin of that sample's slot in the result.
/// `axes`, `begins[i]` and `sizes[i]` leave out the batch axis, and the last two follow the axes of
/// `x`. The rest of a new result is zero. The rest of `out` is untouched, and its slots may have
/// any shape that the regions fit in.
Tensor transpose_regions(const Tensor& x, const Axes& axes, const std::vector<Shape>& begins,
                         const std::vector<Shape>& sizes, const Out& out = {});

Tensor astype(const Tensor& x, DType dtype, const Out& out = {});

Tensor add(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor subtract(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor multiply(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
/// True division: integers give f64.
Tensor divide(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor power(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor maximum(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});
Tensor minimum(const TensorOrNumber& a, const TensorOrNumber& b, const Out& out = {});

Tensor negative(const Tensor& x, const Out& out = {});
Tensor abs(const Tensor& x, const Out& out = {});
Tensor sqrt(const Tensor& x, const Out& out = {});
Tensor exp(const Tensor& x, const Out& out = {});
Tensor log(const Tensor& x, const Out& out = {});
Tensor tanh(const Tensor& x, const Out& out = {});

struct ReduceOptions {
  std::optional<Axes> axes = {};  ///< Absent means all of them.
  bool keepdims = false;
};

Tensor sum(const Tensor& x, const ReduceOptions& options = {}, const Out& out = {});
Tensor mean(const Tensor& x, const ReduceOptions& options = {}, const Out& out = {});
Tensor max(const Tensor& x, const ReduceOptions& options = {}, const Out& out = {});
Tensor min(const Tensor& x, const ReduceOptions& options = {}, const Out& out = {});
Tensor prod(const Tensor& x, const ReduceOptions& options = {}, const Out& out = {});
Tensor any(const Tensor& x, const ReduceOptions& options = {}, const Out& out = {});
Tensor all(const Tensor& x, const ReduceOptions& options = {}, const Out& out = {});
Tensor var(const Tensor& x, const ReduceOptions& options = {}, const Out& out = {});
/// NumPy's `std`.
Tensor stddev(const Tensor& x, const ReduceOptions& options = {}, const Out& out = {});

Tensor softmax(const Tensor& x, int64_t axis = -1, const Out& out = {});
Tensor log_softmax(const Tensor& x, int64_t axis = -1, const Out& out = {});

struct LayerNormOptions {
  std::optional<Tensor> scale = {};
  std::optional<Tensor> bias = {};
  int64_t axis = -1;  ///< This axis and all after it are normalised together.
  double epsilon = 1e-5;
};

Tensor layer_norm(const Tensor& x, const LayerNormOptions& options = {}, const Out& out = {});
/// Divides by the root of the mean square, and does not centre.
Tensor rms_norm(const Tensor& x, const LayerNormOptions& options = {}, const Out& out = {});
/// Of [batch, channels, ...], with a scale and a bias for each channel. The options' axis is not
/// used.
Tensor group_norm(const Tensor& x, int64_t groups, const LayerNormOptions& options = {},
                  const Out& out = {});

/// Applied inside the kernel of a matmul or a convolution, after the bias.
enum class Activation : uint8_t { none, relu, sigmoid, tanh, gelu };

struct MatmulOptions {
  std::optional<Tensor> bias = {};  ///< Broadcast to the result.
  Activation activation = Activation::none;
};

Tensor matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options = {},
              const Out& out = {});

Tensor einsum(const std::string& equation, const std::vector<Tensor>& operands,
              const Out& out = {});

struct Conv2dOptions {
  std::optional<Tensor> bias = {};  ///< One value for each output channel.
  std::array<int64_t, 2> stride = {1, 1};
  std::array<int64_t, 4> padding = {0, 0, 0, 0};  ///< Top, left, bottom, right.
  std::array<int64_t, 2> dilation = {1, 1};
  int64_t groups = 1;
  Activation activation = Activation::none;
};

/// `x` is [batch, channels, height, width], and `weights` is [output channels, channels / groups,
/// kernel height, kernel width].
Tensor conv2d(const Tensor& x, const Tensor& weights, const Conv2dOptions& options = {},
              const Out& out = {});

/// How a window slides over the 1 to 3 spatial axes of [batch, channels, spatial...]. A list has
/// one entry for all of them, or one for each.
struct WindowOptions {
  Shape stride = {};    ///< By default 1, or for a pool the window's size.
  Shape padding = {0};  ///< Or those before each axis, and then those after.
  Shape dilation = {1};
};

struct ConvOptions {
  std::optional<Tensor> bias = {};
  WindowOptions window = {};
  int64_t groups = 1;
  Activation activation = Activation::none;
};

/// `weights` is [output channels, channels / groups, size...].
Tensor conv(const Tensor& x, const Tensor& weights, const ConvOptions& options = {},
            const Out& out = {});
/// `weights` is [channels, output channels / groups, size...], and the padding is cut from the
/// result.
Tensor conv_transpose(const Tensor& x, const Tensor& weights, const ConvOptions& options = {},
                      const Out& out = {});

Tensor max_pool(const Tensor& x, const Shape& size, const WindowOptions& options = {},
                const Out& out = {});
/// The padding does not count.
Tensor avg_pool(const Tensor& x, const Shape& size, const WindowOptions& options = {},
                const Out& out = {});

enum class Interpolation : uint8_t { nearest, linear, cubic };

struct ResizeOptions {
  Interpolation mode = Interpolation::linear;
  bool align_corners = false;  ///< Otherwise the outer edges of the pixels line up.
  bool antialias = false;
};

/// Gives the last axes these sizes. Integers are rounded.
Tensor resize(const Tensor& x, const Shape& sizes, const ResizeOptions& options = {},
              const Out& out = {});

}  // namespace tilewright
