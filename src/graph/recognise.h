// Passes that find an operation that an exporter has spelled out, and put its primitive in its
// place. They run before fusion, while each map is still one operation.
#pragma once

#include "graph/graph.h"

namespace tilewright::graph {

// (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon), in f32 or f64.
void recognise_layer_norms(Graph& graph);

}  // namespace tilewright::graph
