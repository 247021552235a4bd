// The passes that a model's graph goes through, in order.
#pragma once

#include "graph/graph.h"

namespace tilewright::graph {

void optimise(Graph& graph, const Backend& device);

}  // namespace tilewright::graph
