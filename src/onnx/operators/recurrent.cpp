// Recurrent layers. The inputs of every step are multiplied at once beforehand.
#include <cctype>
#include <cmath>

#include "onnx/operators/registry.h"
#include "onnx/operators/shared.h"
#include "ops/functions.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/recurrent.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

// The settings of one direction.
struct Gates {
  const Node& node;
  std::vector<NamedActivation> activations = {};

  Value activate(size_t number, const Value& x) const {
    return activations[number](
        node.has("clip") ? clip(x, -node.real("clip", 0), node.real("clip", 0)) : x);
  }
};

Values rnn_step(const Gates& gates, const CellInputs& unit) {
  return {gates.activate(0, unit.fed[0] + unit.sums[0])};
}

Value gru_gate(const Gates& gates, const CellInputs& unit, int number) {
  return gates.activate(0, unit.fed[number] + unit.sums[number]);
}

// Its extra is the bias of the last gate's sum.
Values gru_step(const Gates& gates, const CellInputs& unit) {
  Value recalled = unit.sums[2] + unit.extras[0];
  if (gates.node.flag("linear_before_reset")) recalled = gru_gate(gates, unit, 1) * recalled;
  const Value kept = gru_gate(gates, unit, 0);
  return {(1 - kept) * gates.activate(1, unit.fed[2] + recalled) + kept * unit.hidden};
}

// Its extras are the peepholes.
Values lstm_step(const Gates& gates, const CellInputs& unit) {
  const auto open = [&](int number, const Value& memory) {
    const Value sum = unit.fed[number] + unit.sums[number];
    return gates.activate(0, gates.node.given(7) ? sum + memory * unit.extras[number] : sum);
  };
  const Value admitted = open(0, unit.memory);
  const Value memory =
      (gates.node.flag("input_forget") ? 1 - admitted : open(2, unit.memory)) * unit.memory +
      admitted * gates.activate(1, unit.fed[3] + unit.sums[3]);
  return {open(1, memory) * gates.activations[2](memory), memory};
}

struct Layer {
  int gates;
  size_t states;
  std::vector<std::string> activations;
  Values (*step)(const Gates&, const CellInputs&);
};

// One for each direction.
std::vector<Recurrent> cells_of(const Node& node, const Layer& layer, const Value& like) {
  const size_t course = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const auto names = node.attribute("activations", layer.activations);
  if (names.empty() || names.size() % layer.activations.size() != 0)
    fail("there are {} activations; each direction needs {}", names.size(),
         layer.activations.size());
  auto alphas = node.attribute("activation_alpha", std::vector<float>());
  auto betas = node.attribute("activation_beta", std::vector<float>());
  std::vector<Recurrent> cells;
  for (size_t named = 0; cells.size() < (course == 2 ? 2U : 1U);) {
    Gates gates{node};
    while (gates.activations.size() < layer.activations.size())
      gates.activations.push_back(activation_named(names[named++ % names.size()], alphas, betas));
    Recurrent cell{
        layer.gates, course == 1 || !cells.empty(),
        trace_cell(like, [&](const CellInputs& unit) { return layer.step(gates, unit); })};
    if (layer.step == gru_step && !node.flag("linear_before_reset"))
      cell.reset = trace_cell(like, [&](const CellInputs& unit) {
        return Values{gru_gate(gates, unit, 1) * unit.hidden};
      });
    cells.push_back(std::move(cell));
  }
  return cells;
}

// Directions that have the same cell run side by side.
std::array<Value, 3> recur_each_way(std::vector<Recurrent> cells, const RecurrentInputs& inputs) {
  if (cells.size() == 1) return recur(cells[0], inputs);
  if (cells[0].update == cells[1].update && cells[0].reset == cells[1].reset) {
    cells[0].reversed = cells[1].reversed << 1;
    return recur(cells[0], inputs);
  }
  std::array<Values, 3> parts;
  for (const int way : {0, 1}) {
    const auto own = [&](const Value& x, int axis = 0) { return slice(x, axis, way, way + 1); };
    const auto results =
        recur(cells[way], {own(inputs.fed, 2), own(inputs.weights), own(inputs.extras),
                           own(inputs.hidden), own(inputs.memory), inputs.lengths});
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(results[i]);
  }
  return {concatenate(parts[0], 1), concatenate(parts[1], 0), concatenate(parts[2], 0)};
}

Outputs recurrent_layer(const Node& node, const Layer& layer, const Value& input_weights,
                        const Value& hidden_weights) {
  require_float(node.input(0));
  require_rank(node.input(0), 3);
  require_rank(hidden_weights, 3, "R");
  const bool is_batch_first = node.flag("layout");
  const auto time_first = [&](const Value& value) {
    return is_batch_first ? move_axis(value, 0, 1) : value;
  };
  const Value x = time_first(widened(node.input(0)));
  const Size length = x.shape()[0];
  const Size batch = x.shape()[1];
  const int64_t units = node.integer("hidden_size", hidden_weights.shape()[2]);
  std::vector<Recurrent> cells = cells_of(node, layer, x);
  const int64_t directions = std::ssize(cells);
  const int64_t width = checked_bytes({layer.gates, units}, 1);
  const auto given = [&](const Value& value, const Sizes& shape, std::string_view role) {
    require_shape(value, shape, role);
    require_same_type(x, widened(value));
    return widened(value);
  };
  const auto optional = [&](size_t index, const Sizes& shape, std::string_view role) {
    if (!node.given(index)) return filled(x, 0.0, shape);
    return given(shape.size() == 3 ? time_first(node.input(index)) : node.input(index), shape,
                 role);
  };
  const Value biases = optional(3, {directions, 2 * width}, "B");
  // That of a GRU's last gate comes after its reset.
  const int64_t early = layer.step == gru_step ? 2 * units : width;
  const Value bias =
      slice(biases, 1, 0, width) + pad_to(slice(biases, 1, width, width + early), 1, width);
  const Value matrix = reshape(given(input_weights, {directions, width, x.shape()[2]}, "W"),
                               {directions * width, x.shape()[2]});
  const int64_t extras = Recurrent::kExtraCount * units;
  if (node.given(4)) require_in_range(node.input(4), 0, length + 1, 0);
  const RecurrentInputs inputs{
      .fed = reshape(matmul(x, transpose(matrix, {1, 0})) + reshape(bias, {directions * width}),
                     {length, batch, directions, width}),
      .weights = given(hidden_weights, {directions, width, units}, "R"),
      .extras =
          reshape(early < width ? pad_to(slice(biases, 1, width + early, 2 * width), 1, extras)
                                : optional(7, {directions, extras}, "P"),
                  {directions, Recurrent::kExtraCount, units}),
      .hidden = optional(5, {directions, batch, units}, "the initial state"),
      .memory = optional(6, {directions, batch, units}, "the initial state"),
      .lengths = node.given(4)
                     ? reshape(cast(node.input(4), DType::i32), {batch})
                     : broadcast_to(node.graph.scalar(int64_t{INT32_MAX}, DType::i32), {batch})};

  auto [all, hidden, memory] = inputs.fed.count() == 0
                                   ? std::array{filled(x, 0.0, {length, directions, batch, units}),
                                                inputs.hidden, inputs.memory}
                                   : recur_each_way(std::move(cells), inputs);
  Values outputs = {is_batch_first ? move_axis(all, 2, 0) : all};
  for (const Value& state : {hidden, memory})
    outputs.push_back(
        time_first(node.given(4) ? where(unsqueeze(inputs.lengths, {1}) > 0, state, 0) : state));
  outputs.resize(1 + layer.states);
  for (Value& output : outputs) output = cast(output, node.input(0).dtype);
  return outputs;
}

Outputs rnn_operator(const Node& node) {
  return recurrent_layer(node, {1, 1, {"Tanh"}, rnn_step}, node.input(1), node.input(2));
}
Outputs gru_operator(const Node& node) {
  return recurrent_layer(node, {3, 1, {"Sigmoid", "Tanh"}, gru_step}, node.input(1), node.input(2));
}
Outputs lstm_operator(const Node& node) { return lstm_with(node, node.input(1), node.input(2)); }

constexpr auto kRecurrentOperators = std::to_array<Operator>({
    {"GRU", gru_operator, 6,
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "linear_before_reset",
     2},
    {"LSTM", lstm_operator, 8,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout",
     3},
    {"RNN", rnn_operator, 6,
     "activation_alpha activation_beta activations clip direction hidden_size layout", 2},
});

}  // namespace

Outputs lstm_with(const Node& node, const Value& input_weights, const Value& hidden_weights) {
  return recurrent_layer(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step}, input_weights,
                         hidden_weights);
}

NamedActivation activation_named(std::string name, std::vector<float>& alphas,
                                 std::vector<float>& betas) {
  const auto next = [](std::vector<float>& list, float otherwise) {
    if (list.empty()) return otherwise;
    const float first = list.front();
    list.erase(list.begin());
    return first;
  };
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  if (name == "relu") return [](const Value& x) { return maximum(x, 0); };
  if (name == "tanh") return [](const Value& x) { return tanh(x); };
  if (name == "sigmoid") return [](const Value& x) { return sigmoid(x); };
  if (name == "softplus") return softplus;
  if (name == "softsign") return [](const Value& x) { return x / (1 + abs(x)); };
  if (name == "leakyrelu")
    return [a = next(alphas, 0.01F)](const Value& x) { return where(x < 0, x * a, x); };
  if (name == "thresholdedrelu")
    return [a = next(alphas, 1)](const Value& x) { return where(x > a, x, 0); };
  if (name == "elu")
    return [a = next(alphas, 1)](const Value& x) { return where(x < 0, a * expm1(x), x); };
  const float a = next(alphas, name == "hardsigmoid" ? 0.2F : 1);
  const float b =
      next(betas, name == "hardsigmoid" ? 0.5F : static_cast<float>(name == "scaledtanh"));
  if (name == "affine") return [=](const Value& x) { return x * a + b; };
  if (name == "scaledtanh") return [=](const Value& x) { return a * tanh(x * b); };
  if (name == "hardsigmoid") return [=](const Value& x) { return clip(x * a + b, 0, 1); };
  if (name == "clip") return [=](const Value& x) { return clip(x, a, b); };
  fail("the activation \"{}\" is unknown", name);
}

std::span<const Operator> recurrent_operators() { return kRecurrentOperators; }

}  // namespace tilewright::onnx
