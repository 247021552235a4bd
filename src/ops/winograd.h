// A 3 by 3 convolution in a quarter of the multiplications. See Winograd in primitive/step.h.
#pragma once

#include "graph/graph.h"

namespace tilewright::ops {

// The image and the weights are as a Conv takes them, and `shape` is that of its result.
bool winograd_pays(const graph::Value& image, const graph::Value& weights, const Window& window,
                   const Sizes& shape, int64_t most_bytes);
graph::Value winograd_product(const graph::Value& image, const graph::Value& weights,
                              const Window& window, const Sizes& shape);

}  // namespace tilewright::ops
