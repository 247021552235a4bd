#include "graph/passes.h"
#include "graph/rewriting.h"

namespace tilewright::graph {

void widen_statistics(Graph& graph) {
  const Readers readers = find_readers(graph);
  std::vector<bool> is_wide(graph.nodes.size());
  const auto widen = [&](Operand& operand) {
    if (is_wide[operand.slot]) operand.dtype = DType::f32;
  };
  for (int number = 0; number < std::ssize(graph.nodes); ++number) {
    Node& node = graph.nodes[number];
    for (Step& step : node.steps) for_each_input(step, widen);
    if (node.steps.size() != 1 || node.is_result) continue;
    Step& step = node.steps[0];
    const DType dtype = step.output.dtype;
    if (!is_float(dtype) || size_of(dtype) != 2) continue;
    const auto is_statistic = [&](const Operand& operand) {
      return is_wide[operand.slot] && !operand.layout.is_broadcast();
    };
    // Of two readers, one might round what it makes of the value, and the other compare that with
    // it.
    bool widens = readers[number].size() == 1 &&
                  graph.nodes[readers[number][0]].steps.size() <= kMaxParts &&
                  (step.is<Reduce>() ||
                   (step.is<Map>() && std::ranges::any_of(step.epilogue.operands, is_statistic)));
    if (!widens) continue;
    for (const Step& user : graph.nodes[readers[number][0]].steps) {
      widens &= std::ranges::count(user.inputs, number, &Operand::slot) == 0;
      for_each_input(
          user, [&](const Operand& seen) { widens &= seen.slot != number || seen.dtype == dtype; });
    }
    if (!widens) continue;
    is_wide[number] = true;
    step.output.dtype = DType::f32;
    node.bytes *= 2;
  }
}

}  // namespace tilewright::graph
