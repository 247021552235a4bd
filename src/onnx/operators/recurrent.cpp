// Recurrent layers, unrolled over time. The inputs of every step are multiplied at once beforehand.
#include <cctype>
#include <cmath>

#include "onnx/operators/registry.h"
#include "onnx/operators/shared.h"
#include "ops/functions.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

// One direction of a layer, in a compute type.
struct Cell {
  const Node& node;
  int64_t direction, hidden;
  Value weights;  // [hidden, gates * hidden].
  Value bias;     // Of the hidden state, if it has not been added to the input.
  std::vector<NamedActivation> activations;

  Value gate(const Value& all, int64_t number, int64_t count = 1) const {
    return slice(all, -1, number * hidden, (number + count) * hidden);
  }
  Value activate(size_t number, const Value& x) const {
    return activations[number](
        node.has("clip") ? clip(x, -node.real("clip", 0), node.real("clip", 0)) : x);
  }
};

Values rnn_step(const Cell& cell, const Value& x, const Values& state) {
  return {cell.activate(0, x + matmul(state[0], cell.weights))};
}

Values gru_step(const Cell& cell, const Value& x, const Values& state) {
  const Value& h = state[0];
  const bool is_linear_first = cell.node.flag("linear_before_reset");
  const Value fed = matmul(h, cell.gate(cell.weights, 0, is_linear_first ? 3 : 2));
  const auto open = [&](int64_t number) {
    return cell.activate(0, cell.gate(x, number) + cell.gate(fed, number));
  };
  const Value recalled = is_linear_first
                             ? open(1) * (cell.gate(fed, 2) + cell.bias)
                             : matmul(open(1) * h, cell.gate(cell.weights, 2)) + cell.bias;
  const Value kept = open(0);
  return {(1 - kept) * cell.activate(1, cell.gate(x, 2) + recalled) + kept * h};
}

Values lstm_step(const Cell& cell, const Value& x, const Values& state) {
  const Value sums = x + matmul(state[0], cell.weights);
  const auto open = [&](int64_t number, const Value& memory) {
    const Value sum = cell.gate(sums, number);
    return cell.activate(
        0,
        cell.node.given(7)
            ? sum + memory * cell.gate(widened(pick(cell.node.input(7), 0, cell.direction)), number)
            : sum);
  };
  const Value admitted = open(0, state[1]);
  const Value memory =
      (cell.node.flag("input_forget") ? 1 - admitted : open(2, state[1])) * state[1] +
      admitted * cell.activate(1, cell.gate(sums, 3));
  return {open(1, memory) * cell.activations[2](memory), memory};
}

struct Layer {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  Values (*step)(const Cell&, const Value& x, const Values& state);
};

Outputs recur(const Node& node, const Layer& layer, const Value& input_weights,
              const Value& hidden_weights) {
  require_float(node.input(0));
  require_rank(node.input(0), 3);
  require_rank(hidden_weights, 3, "R");
  const bool is_batch_first = node.flag("layout");
  const auto time_first = [&](const Value& value) {
    return is_batch_first ? move_axis(value, 0, 1) : value;
  };
  const Value x = time_first(widened(node.input(0)));
  const int64_t length = x.shape()[0];
  require_few_steps(length);
  const int64_t batch = x.shape()[1];
  const int64_t hidden = node.integer("hidden_size", hidden_weights.shape()[2]);
  const size_t course = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = course == 2 ? 2 : 1;
  const int64_t width = checked_bytes({layer.gates, hidden}, 1);
  require_shape(input_weights, {directions, width, x.shape()[2]}, "W");
  require_shape(hidden_weights, {directions, width, hidden}, "R");
  const Value biases =
      node.given(3) ? widened(node.input(3)) : filled(x, 0.0, {directions, 2 * width});
  require_shape(biases, {directions, 2 * width}, "B");
  if (node.given(4)) require_in_range(node.input(4), 0, length + 1, 0);
  const auto names = node.attribute("activations", layer.activations);
  if (names.empty() || names.size() % layer.activations.size() != 0)
    fail("there are {} activations; each direction needs {}", names.size(),
         layer.activations.size());
  auto alphas = node.attribute("activation_alpha", std::vector<float>());
  auto betas = node.attribute("activation_beta", std::vector<float>());

  std::vector<Values> results(1 + layer.states);
  for (int64_t direction = 0, named = 0; direction < directions; ++direction) {
    const auto matrix = [&](const Value& weights) {
      return transpose(widened(pick(weights, 0, direction)), {1, 0});
    };
    // That of a GRU's last gate comes after its reset.
    const int64_t early = layer.step == gru_step ? 2 * hidden : width;
    const Value bias = pick(biases, 0, direction);
    Cell cell{
        node, direction, hidden, matrix(hidden_weights), slice(bias, 0, width + early, 2 * width),
        {}};
    while (cell.activations.size() < layer.activations.size())
      cell.activations.push_back(activation_named(names[named++ % names.size()], alphas, betas));
    const Value fed =
        matmul(x, matrix(input_weights)) +
        (slice(bias, 0, 0, width) + pad_to(slice(bias, 0, width, width + early), 0, width));

    Values state;
    for (size_t i = 0; i < layer.states; ++i) {
      state.push_back(node.given(5 + i) ? pick(time_first(widened(node.input(5 + i))), 0, direction)
                                        : filled(x, 0.0, {batch, hidden}));
      require_shape(state.back(), {batch, hidden}, "a direction's initial state");
    }
    Values outputs(length);
    for (int64_t step = 0; step < length; ++step) {
      const int64_t time = course == 1 || direction == 1 ? length - 1 - step : step;
      Values next = layer.step(cell, pick(fed, 0, time), state);
      outputs[time] = next[0];
      if (node.given(4)) {
        const Value is_running = reshape(node.input(4), {batch, 1}) > time;
        outputs[time] = where(is_running, next[0], 0);
        for (size_t i = 0; i < layer.states; ++i) next[i] = where(is_running, next[i], state[i]);
      }
      state = next;
    }
    results[0].push_back(length == 0 ? filled(x, 0.0, {0, batch, hidden}) : stack(outputs, 0));
    for (size_t i = 0; i < layer.states; ++i)
      results[1 + i].push_back(
          node.given(4) ? where(reshape(node.input(4), {batch, 1}) > 0, state[i], 0) : state[i]);
  }
  Values outputs = {is_batch_first ? move_axis(stack(results[0], 1), 2, 0) : stack(results[0], 1)};
  for (size_t i = 0; i < layer.states; ++i) outputs.push_back(time_first(stack(results[1 + i], 0)));
  for (Value& output : outputs) output = cast(output, node.input(0).dtype);
  return outputs;
}

Outputs rnn_operator(const Node& node) {
  return recur(node, {1, 1, {"Tanh"}, rnn_step}, node.input(1), node.input(2));
}
Outputs gru_operator(const Node& node) {
  return recur(node, {3, 1, {"Sigmoid", "Tanh"}, gru_step}, node.input(1), node.input(2));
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
  return recur(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step}, input_weights, hidden_weights);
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
