// Layers that carry a state of fixed size from one run to the next: linear attention, the causal
// convolution before it, and the gates around it.
#include <cmath>

#include "onnx/operators/shared.h"
#include "ops/attention.h"
#include "ops/functions.h"
#include "ops/linear.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

// com.microsoft may keep the states after each of the last few steps, along a new first axis, so
// that a speculative decoder can go back.
class StateWindow {
 public:
  explicit StateWindow(const Node& node) : size_(node.integer("state_window", 0)) {
    constexpr int64_t kMost = 8;
    if (size_ < 0 || size_ > kMost)
      fail("state_window is {}; it must be from 0 to {}", size_, kMost);
  }

  int64_t kept(Size steps) const { return min(max(steps, 1), std::max<int64_t>(size_, 1)); }
  Value latest(const Value& past) const { return size_ > 0 ? pick(past, 0, size_ - 1) : past; }
  // The first axis of `states` ends with the latest.
  Value present(const Value& states) const {
    if (size_ == 0) return pick(states, 0, -1);
    const Dims none = Dims::filled(states.rank() - 1, 0);
    return pad(states, Dims{size_ - states.shape()[0]} + none, Dims{0} + none);
  }

 private:
  int64_t size_;
};

Outputs causal_conv_operator(const Node& node) {
  const Value& given = node.input(0);
  const bool is_channels_last = node.flag("channels_last");
  require_rank(given, is_channels_last ? std::max(given.rank(), 3) : 3);
  require_rank(node.input(1), 3, "the weight");
  const Sizes channels = given.shape().slice(2, given.rank());
  const auto channels_first = [&](const Value& y) {
    if (!is_channels_last) return y;
    require_rank(y, given.rank(), "past_state");
    return move_axis(reshape(y, y.shape().slice(0, 2) + Sizes{channels.product()}), 2, 1);
  };
  const auto as_given = [&](const Value& y) {
    if (!is_channels_last) return y;
    const Value moved = move_axis(y, -2, -1);
    return reshape(moved, moved.shape().slice(0, y.rank() - 1) + channels);
  };

  const Value x = channels_first(given);
  const Size steps = x.shape()[2];
  const Window window{{node.input(1).shape()[2]}, {1}, {node.integer("dilation", 1)}, {0}, {0}};
  check_window(x, window);
  const StateWindow states(node);
  const int64_t carried = (window.size[0] - 1) * window.dilation[0];
  const Sizes shape = {x.shape()[0], x.shape()[1], carried};
  const Value state =
      node.given(3) ? channels_first(states.latest(node.input(3))) : filled(x, 0.0, shape);
  require_shape(state, shape, "past_state");
  // Joined channels-last, as the convolution reads them.
  const Value joined =
      move_axis(concatenate(std::array{move_axis(state, 1, 2), move_axis(x, 1, 2)}, 1), 2, 1);
  const Value y = x.count() == 0
                      ? x
                      : conv(joined, node.input(1), node.optional_input(2), window, x.shape()[1]);
  Values kept;
  for (Size end = steps - states.kept(steps) + 1; end <= steps; end += 1)
    kept.push_back(slice(joined, 2, end, end + carried));
  return std::vector{
      as_given(node.choice("activation", {"none", "silu", "swish"}) == 0 ? y : swish(y)),
      as_given(states.present(stack(kept, 0)))};
}

Outputs linear_attention_operator(const Node& node) {
  const Value queries = split_heads(node.input(0), node.attribute<int64_t>("q_num_heads"));
  const int64_t heads = node.integer("v_num_heads", 0) != 0
                            ? node.integer("v_num_heads", 0)
                            : node.attribute<int64_t>("kv_num_heads");
  const Value values = split_heads(node.input(2), heads);
  const Size batch = queries.shape()[0];
  const Size steps = queries.shape()[2];
  const int64_t features = queries.shape()[3];
  require_rank(node.input(1), 3, "the key");
  const StateWindow window(node);
  const Sizes shape = {batch, heads, features, values.shape()[3]};
  LinearAttentionInputs inputs{
      .queries = queries,
      .keys = split_heads(node.input(1), node.input(1).shape()[2] / std::max<int64_t>(features, 1)),
      .values = values,
      .state = node.given(3) ? window.latest(node.input(3)) : filled(queries, 0.0, shape),
      .gains = {},
      .rates = {}};
  require_shape(inputs.state, shape, "past_state");
  const size_t rule = node.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  if (rule < 2) inputs.gains = split_heads(exp(widened(node.input(4))), heads);
  if (rule % 2 == 0) {
    require_rank(node.input(5), 3, "beta");
    inputs.rates = split_heads(node.input(5), node.input(5).shape()[2]);
  }

  const auto [output, states] =
      steps == 0
          ? LinearAttentionResults{filled(widened(values), 0.0,
                                          {batch, max(heads, queries.shape()[1]), 0, shape[3]}),
                                   unsqueeze(inputs.state, {2})}
          : linear_attention(inputs, node.wants(2) ? int64_t{steps} : window.kept(steps));
  const Value by_step = move_axis(states, 2, 0);
  const double scale = scale_of(node).value_or(1 / std::sqrt(static_cast<double>(features)));
  return std::vector{
      cast(reshape(move_axis(output, 1, 2) * scale, {batch, steps, output.shape()[1] * shape[3]}),
           queries.dtype),
      cast(window.present(by_step), inputs.state.dtype),
      cast(move_axis(slice(by_step, 0, 0, steps), 0, 1), inputs.state.dtype)};
}

Outputs linear_attention_gate_operator(const Node& node) {
  const Value decay = in_floats(node.input(0), [&](const Value& a) {
    return cast(node.input(2), a.dtype) * softplus(a + cast(node.input(1), a.dtype));
  });
  if (!node.given(3)) return decay;
  return std::vector{decay, in_floats(node.input(3), [](const Value& b) { return sigmoid(b); })};
}

Outputs gated_rms_norm_operator(const Node& node) {
  const Value& scale = node.input(1);
  require_rank(scale, 1, "the scale");
  require_shape(node.input(2), node.input(0).shape(), "the gate");
  require_same_type(node.input(0), node.input(2));
  return in_floats(node.input(0), [&](const Value& x) {
    if (x.rank() == 0 || scale.count() == 0 || x.shape().back() % scale.count() != 0)
      fail("the input has shape {}; the scale's length, {}, must divide its last axis", x.shape(),
           scale.count());
    const Sizes rows =
        x.shape().slice(0, x.rank() - 1) + Dims{x.shape().back() / scale.count(), scale.count()};
    const Value gate = widened(reshape(node.input(2), rows));
    const bool is_sigmoid = node.choice("activation", {"silu", "swish", "sigmoid"}) == 2;
    return reshape(
        layer_norm(reshape(x, rows), {scale, {}, -1, node.real("epsilon", 1e-5F), false}) *
            (is_sigmoid ? sigmoid(gate) : swish(gate)),
        x.shape());
  });
}

Outputs gated_add_operator(const Node& node) {
  require_float(node.input(0));
  return node.input(0) + broadcast_to(node.input(1) * node.input(2), node.input(0).shape());
}

constexpr auto kStatefulOperators = std::to_array<Operator>({
    {"CausalConvWithState", causal_conv_operator, 4, "activation dilation", 2},
    {"LinearAttention", linear_attention_operator, 6,
     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads", 3},
});

constexpr auto kFusedStatefulOperators = std::to_array<Operator>({
    {"CausalConvWithState", causal_conv_operator, 4,
     "activation channels_last dilation input_channel_offset=0 input_channels=0 ndim=1 "
     "state_channels_last=-1 state_length=0 state_update_capacity=0 state_window",
     2},
    {"GatedAdd", gated_add_operator, 3},
    {"GatedRMSNorm", gated_rms_norm_operator, 3, "activation epsilon"},
    {"LinearAttention", linear_attention_operator, 6,
     "chunk_size kv_num_heads q_num_heads scale state_window update_rule", 2},
    {"LinearAttentionGate", linear_attention_gate_operator, 4, "", 2},
});

}  // namespace

std::span<const Operator> stateful_operators() { return kStatefulOperators; }
std::span<const Operator> fused_stateful_operators() { return kFusedStatefulOperators; }

}  // namespace tilewright::onnx
