// Recurrent layers: the primitive Recurrent, with a cell that is written in ordinary operations.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace tilewright::ops {

using graph::Value;

// What a cell sees of one unit at one step.
struct CellInputs {
  std::vector<Value> sums;  // By gate: the hidden state times that gate's weights.
  std::vector<Value> fed;   // By gate: what the step's input adds.
  std::vector<Value> extras;
  Value hidden, memory;
};
// It is elementwise, and gives the next hidden state and then any memory.
using CellFunction = std::function<std::vector<Value>(const CellInputs&)>;

Recurrent::Cell trace_cell(const Value& like, const CellFunction& function);

// All but the last are of one compute type.
struct RecurrentInputs {
  Value fed;             // [steps, batch, directions, gates * units].
  Value weights;         // [directions, gates * units, units].
  Value extras;          // [directions, Recurrent::kExtraCount, units].
  Value hidden, memory;  // At the start: [directions, batch, units].
  Value lengths;         // [batch], of i32.
};

// The hidden state at each step, as [steps, directions, batch, units]; the last one; and the last
// memory. Those two are unspecified for a sample with no steps. There must be steps and units.
std::array<Value, 3> recur(const Recurrent& layer, const RecurrentInputs& inputs);

}  // namespace tilewright::ops
