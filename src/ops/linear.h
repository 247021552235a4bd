// Matrix products, convolutions and pools. Images are [batch, channels, spatial...] here, whatever
// their order in memory.
#pragma once

#include "graph/graph.h"

namespace tilewright::ops {

using graph::Value;

// As NumPy's: vectors gain an axis, and leading axes broadcast.
Value matmul(const Value& a, const Value& b);

// The window's size is taken from the weights, [output channels, channels / groups, size...].
Value conv(const Value& x, const Value& weights, const std::optional<Value>& bias, Window window,
           int64_t groups);

Value pool(Pool::Kind kind, const Value& x, const Window& window, bool ceil_mode);

// Throws unless `x` is an image, and `window` has a sound entry for each of its spatial axes.
void check_window(const Value& x, const Window& window);

// A vector with one entry for each channel of `x`, viewed so that it broadcasts against it.
Value per_channel(const Value& vector, const Value& x, std::string_view role);

}  // namespace tilewright::ops
