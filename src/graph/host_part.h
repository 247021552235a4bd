// Integer arithmetic on values that came from the host, such as the sum of an attention mask. The
// host does that itself, so that it need not wait for the device to learn a length.
#pragma once

#include "graph/graph.h"

namespace tilewright::graph {

struct HostPart {
  Graph graph;                // It takes the same inputs as the whole.
  std::vector<bool> outputs;  // Which of the whole's it gives. The rest stay, in order.
};

// Moves such outputs and checks out of `graph`, if it has any. `on_host` is by input.
std::optional<HostPart> split_off_host_part(Graph& graph, const std::vector<bool>& on_host);

}  // namespace tilewright::graph
