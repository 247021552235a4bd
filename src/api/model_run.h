// A run of a model as the caller asked for it: for some of its outputs, and into given tensors.
#pragma once

#include "api/model_state.h"

namespace tilewright::detail {

class ModelRun {
 public:
  // Checks the arguments. The model and the inputs must outlive it.
  ModelRun(ModelState& model, const Model::Tensors& inputs, const RunOptions& options);

  onnx::Run& run() { return run_; }
  // Once that has ended.
  Model::Tensors results();

 private:
  void check_target(const std::string& name, const Tensor& target) const;
  Tensor deliver(const std::string& name, graph::Array result);

  ModelState& model_;
  const Model::Tensors targets_;
  const std::vector<bool> is_wanted_;  // By output.
  const std::shared_ptr<onnx::Executor> executor_;
  onnx::Run run_;
};

}  // namespace tilewright::detail
