// What the passes share.
#pragma once

#include "graph/graph.h"

namespace tilewright::graph {

// For each node, the nodes that read it on the way to a result, in order and without repeats.
using Readers = std::vector<std::vector<int>>;
Readers find_readers(const Graph& graph);

// The one step that computes `node`, if it may be merged into its only reader.
const Step* private_producer(const Graph& graph, const Readers& readers, int node);

// A node of more steps, as a long concatenation is, takes nothing in. The passes would otherwise
// take time in the square of its length.
constexpr size_t kMaxParts = 64;

// Whether a kernel has room for the step's inputs and formulas.
bool fits(const Step& step);

// Moves a formula that runs over `dense` to run over `view`, another layout of the same buffer.
std::optional<Formula> reindex(Formula formula, const Layout& view, const Layout& dense);

// Whether they are the same but for the strides of unit axes.
bool same_places(const Layout& a, const Layout& b);
inline bool same_elements(const Operand& a, const Operand& b) {
  return a.slot == b.slot && a.dtype == b.dtype && same_places(a.layout, b.layout);
}

// Whether every element of it is the same one.
inline bool is_single(const Operand& operand) {
  for (int axis = 0; axis < operand.layout.rank(); ++axis) {
    if (operand.layout.strides[axis] != 0 && operand.layout.shape[axis] > 1) return false;
  }
  return true;
}

inline void add_labels(Node& node, const std::vector<int>& labels) {
  node.labels.insert(node.labels.end(), labels.begin(), labels.end());
}

}  // namespace tilewright::graph
