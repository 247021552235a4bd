// Transposes a region of each sample in a batch.
#pragma once

#include "graph/graph.h"
#include "tilewright/tensor.h"

namespace tilewright::ops {

// As the public function. `out` is the layout of the caller's output, if there is one.
graph::Value transpose_regions(const graph::Value& x, const Dims& axes,
                               std::span<const Shape> begins, std::span<const Shape> sizes,
                               const std::optional<Layout>& out);

}  // namespace tilewright::ops
