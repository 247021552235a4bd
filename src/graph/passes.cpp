#include "graph/passes.h"

#include "graph/fuse.h"
#include "graph/recognise.h"

namespace tilewright::graph {

void optimise(Graph& graph, const Backend&) {
  recognise_layer_norms(graph);
  fuse(graph);
}

}  // namespace tilewright::graph
