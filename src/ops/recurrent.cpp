#include "ops/recurrent.h"

#include "core/arithmetic.h"
#include "graph/passes.h"
#include "graph/schedule.h"
#include "ops/shape.h"

namespace tilewright::ops {

// The variables are the inputs of a graph of its own, whose fused maps are the cell.
Recurrent::Cell trace_cell(const Value& like, const CellFunction& function) {
  graph::Graph graph(like.graph->constants());
  const auto variables = [&](int count) {
    std::vector<Value> made;
    while (std::ssize(made) < count) made.push_back(graph.input(like.dtype, {}));
    return made;
  };
  const CellInputs inputs{variables(Recurrent::kMaxGates), variables(Recurrent::kMaxGates),
                          variables(Recurrent::kExtraCount), variables(1)[0], variables(1)[0]};
  for (const Value& result : function(inputs)) graph.output(result, {});
  graph::fuse_maps(graph);
  const graph::Schedule schedule(std::move(graph));
  Recurrent::Cell cell{.variables = static_cast<int>(schedule.slots.size())};
  for (const Step& step : schedule.steps) {
    expect(step.is<Map>(), "a cell that is elementwise");
    cell.stages.push_back({step.epilogue, step.output});
  }
  for (const Operand& output : schedule.outputs) cell.results.push_back(output.slot);
  return cell;
}

std::array<Value, 3> recur(const Recurrent& layer, const RecurrentInputs& inputs) {
  constexpr int64_t kPanel = Recurrent::kPanel;
  const Size steps = inputs.fed.shape()[0];
  const int64_t directions = inputs.weights.shape()[0];
  const int64_t units = inputs.weights.shape()[2];
  const Value padded = pad_to(reshape(inputs.weights, {directions, layer.gates, units, units}), 2,
                              round_up(units, kPanel));
  const Value panels =
      transpose(reshape(padded, {directions, layer.gates, -1, kPanel, units}), {0, 2, 4, 1, 3});
  const Value all = inputs.fed.graph->emit(
      inputs.fed.dtype,
      Layout::row_major(Sizes{steps + Recurrent::kStateRows} + inputs.hidden.shape()),
      Step{.primitive = layer,
           .inputs = {row_major(inputs.fed).operand(), row_major(panels).operand(),
                      row_major(inputs.extras).operand(), inputs.hidden.operand(),
                      inputs.memory.operand(), inputs.lengths.operand()}});
  return {slice(all, 0, 0, steps), pick(all, 0, steps), pick(all, 0, steps + 1)};
}

}  // namespace tilewright::ops
