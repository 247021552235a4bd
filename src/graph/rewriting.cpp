#include "graph/rewriting.h"

namespace tilewright::graph {

Readers find_readers(const Graph& graph) {
  Readers readers(graph.nodes.size());
  for (int node = static_cast<int>(graph.nodes.size()) - 1; node >= 0; --node) {
    std::ranges::reverse(readers[node]);
    if (readers[node].empty() && !graph.nodes[node].is_result) continue;
    for (const Step& step : graph.nodes[node].steps) {
      for_each_input(step, [&](const Operand& input) {
        std::vector<int>& list = readers[input.slot];
        if (list.empty() || list.back() != node) list.push_back(node);
      });
    }
  }
  return readers;
}

const Step* private_producer(const Graph& graph, const Readers& readers, int node) {
  const Node& producer = graph.nodes[node];
  if (producer.is_result || producer.steps.size() != 1 || readers[node].size() != 1) return nullptr;
  return producer.steps.data();
}

bool fits(const Step& step) {
  return step.input_count() <= kMaxInputs &&
         step.prologue.code.size() + step.epilogue.code.size() <= kMaxInstructions;
}

std::optional<Formula> reindex(Formula formula, const Layout& view, const Layout& dense) {
  for (Operand& operand : formula.operands) {
    const auto layout = compose(view, dense, operand.layout);
    if (!layout) return std::nullopt;
    operand.layout = *layout;
  }
  return formula;
}

bool same_places(const Layout& a, const Layout& b) {
  if (a.offset != b.offset || a.shape != b.shape) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

}  // namespace tilewright::graph
