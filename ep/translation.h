// ONNX Runtime's graphs, as our reader would have given them.
#pragma once

#include "onnx/reader/file.h"
#include "ort.h"

namespace tilewright::ep {

// The code of its elements, if it is known to be a tensor.
std::optional<int64_t> element_code(Ort::ConstValueInfo value);
ValueInfo declared(Ort::ConstValueInfo value);

// All that a node reads, with what its subgraphs take from outside, and all that it writes. Those
// that are left out are not among them.
std::vector<Ort::ConstValueInfo> reads_of(Ort::ConstNode node);
std::vector<Ort::ConstValueInfo> writes_of(Ort::ConstNode node);

onnx::Opsets opsets_of(Ort::ConstGraph graph);

// Whether a model has copies of the constants that it reads, or takes them as inputs.
enum class Constants : uint8_t { copied, fed };

// A model of these nodes, in order. Its inputs are whatever else they read.
onnx::File model_of(std::span<const Ort::ConstNode> nodes,
                    std::span<const Ort::ConstValueInfo> outputs, const onnx::Opsets& opsets,
                    Constants constants);

}  // namespace tilewright::ep
