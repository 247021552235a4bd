// Matrix products, convolutions and pools. Images are [batch, channels, spatial...] here, whatever
// their order in memory.
#pragma once

#include "graph/graph.h"
#include "ops/winograd.h"

namespace tilewright::ops {

using graph::Value;

// As NumPy's: vectors gain an axis, and leading axes broadcast.
Value matmul(const Value& a, const Value& b);

// f32 holds the sum of this many products of two bytes exactly.
constexpr int64_t kExactTerms = 256;
// The exact i32 product of matrices of whole numbers no larger than 255, which may have any type.
Value matmul_of_bytes(const Value& a, const Value& b);
// As NumPy's.
Value einsum(std::string_view equation, std::span<const Value> operands);

// The window's size is taken from the weights, [output channels, channels / groups, size...].
Value conv(const Value& x, const Value& weights, const std::optional<Value>& bias, Window window,
           int64_t groups);
// The same, by Winograd's algorithm within these limits.
Value fast_conv(const Value& x, const Value& weights, const std::optional<Value>& bias,
                Window window, int64_t groups, const WinogradLimits& winograd);

// The gradient of a convolution, with weights [channels, output channels / groups, size...]. The
// window's padding is cut from the full result, and may be negative.
Value conv_transpose(const Value& x, const Value& weights, const std::optional<Value>& bias,
                     Window window, int64_t groups);

// [batch, channels, positions..., taps...], with `fill` for the padding.
Value im2col(const Value& x, const Window& window, const Number& fill, bool ceil_mode = false);

Value pool(Pool::Kind kind, const Value& x, const Window& window, bool ceil_mode);

// Throws unless `x` is an image, and `window` has a sound entry for each of its spatial axes.
void check_window(const Value& x, const Window& window);

// [batch, positions..., channels].
Sizes window_result_shape(const Value& x, const Window& window, Size channels, bool ceil_mode);

// A vector with one entry for each channel of `x`, viewed so that it broadcasts against it.
Value per_channel(const Value& vector, const Value& x, std::string_view role);

}  // namespace tilewright::ops
