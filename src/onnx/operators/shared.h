// What operators of several families share.
#pragma once

#include "onnx/operators/registry.h"
#include "ops/reduction.h"

namespace tilewright::onnx {

// The window that a node's attributes slide over `x`.
Window window_of(const Node& node, const Value& x, const Dims& size);
// The size of the window, which a node may state as well.
Dims kernel_shape_of(const Node& node, const Value& weights);

Value convolve(const Node& node);
Value gemm(const Node& node);
// alpha * product + beta * addend, by the node's attributes.
Value scaled_sum(const Node& node, const Value& product, const std::optional<Value>& addend);

// The word, position and segment embeddings, summed and normalised as EmbedLayerNormalization does.
// `rows` looks up those of the table that is this input, and `parameter` gives a whole input.
Outputs embed(const Node& node, const std::function<Value(size_t, const Value&)>& rows,
              const std::function<Value(size_t)>& parameter, const std::optional<Value>& positions);

// The mean, and one over the standard deviation, that a norm uses.
std::array<Value, 2> norm_statistics(const Value& x, const ops::LayerNorm& norm, DType dtype);

// One of the activations that recurrent and fused operators name. It takes its parameters from the
// front of the lists.
using NamedActivation = std::function<Value(const Value&)>;
NamedActivation activation_named(std::string name, std::vector<float>& alphas,
                                 std::vector<float>& betas);

// The attribute `scale` of com.microsoft, where 0 asks for the default.
inline std::optional<double> scale_of(const Node& node) {
  return node.real("scale", 0) != 0 ? std::optional(node.real("scale", 0)) : std::nullopt;
}

// An LSTM with these weights in place of its own.
Outputs lstm_with(const Node& node, const Value& input_weights, const Value& hidden_weights);

}  // namespace tilewright::onnx
