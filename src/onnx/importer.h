// Turns an ONNX file into a graph of primitives: checked once, and lowered for each set of shapes.
#pragma once

#include "onnx/registry.h"

namespace tilewright::onnx {

class Importer {
 public:
  // Throws if the graph is malformed, or lists everything in it that `device` cannot run.
  Importer(File file, const Backend& device);

  const std::vector<ValueInfo>& inputs() const { return file_.inputs; }
  const std::vector<ValueInfo>& outputs() const { return file_.outputs; }

  // Adds the model's nodes and outputs to a graph that has its inputs. A node's label is its index.
  void lower(graph::Graph& graph, std::span<const Value> inputs) const;

  // Such as `Conv "stem/conv"`.
  std::string describe(int node) const;

 private:
  // Values are numbered: the inputs, the initializers, then each node's outputs. -1 is an absent
  // one.
  struct Wiring {
    const Operator* row = nullptr;
    std::vector<int> inputs, outputs;
  };

  void refuse_unsupported(const Backend& device) const;
  void wire();

  File file_;
  std::vector<Wiring> wiring_;
  std::vector<int> output_values_;
  int value_count_ = 0;
};

}  // namespace tilewright::onnx
