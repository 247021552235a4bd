// A loaded model.
#pragma once

#include "api/state.h"
#include "onnx/executor.h"

namespace tilewright::detail {

// `title` is for messages.
onnx::File parse_model(onnx::Bytes bytes, const onnx::Origin& origin, std::string_view title);

struct ModelState {
  ModelState(const onnx::File& file, DeviceState& target);

  // The inputs must outlive it.
  onnx::Run start(const Model::Tensors& inputs, onnx::Probe* probe = nullptr);
  // The outputs in order, unless the probe ends the run early.
  std::vector<graph::Array> run(const Model::Tensors& inputs, onnx::Probe* probe = nullptr) {
    return executor.finish(start(inputs, probe));
  }
  // For row-major inputs of the shapes that Model::explain would take.
  onnx::Probe plan(const Model::Shapes& shapes, bool is_portable = false);
  // The steps of that, up to its first wait for data.
  std::vector<Step> steps_for(const Model::Shapes& shapes, bool is_portable = false);
  StepReport report(const Step& step) const {
    return device.backend->report({step, executor.choices.variant_for(step, *device.backend)});
  }
  // A wait takes a place among the dispatches.
  Explanation explain(const onnx::Probe& probe) const;

  DeviceState& device;
  const std::vector<std::string> external_files;
  onnx::Executor executor;
  std::vector<ValueInfo> outputs;

 private:
  void find_output_types(const std::set<std::string>& names);
};

}  // namespace tilewright::detail
