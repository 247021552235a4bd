// A loaded model.
#pragma once

#include "api/state.h"
#include "onnx/executor/traced_run.h"

namespace tilewright::detail {

// `title` is for messages.
onnx::File parse_model(onnx::Bytes bytes, const onnx::Origin& origin, std::string_view title);

struct ModelState {
  ModelState(const onnx::File& file, DeviceState& target, uint32_t seed = random_bits());

  // Checks them, and gives them as any kind of run takes them. They must outlive the run.
  onnx::RegisterFile registers_for(const Model::Tensors& inputs);
  // One that does only the work for these outputs. Null if that is `executor`.
  std::shared_ptr<onnx::Executor> executor_for(const std::vector<bool>& is_wanted);
  // For row-major inputs of the shapes that Model::explain would take.
  onnx::Trace plan(const Model::Shapes& shapes, bool is_portable = false);
  // As Model::prepare. It is in preparation.cpp.
  void prepare(const Model::Shapes& smallest, const Model::Shapes& largest);
  // The steps of a plan, up to its first wait for data.
  std::vector<Step> steps_for(const Model::Shapes& shapes, bool is_portable = false);
  StepReport report(const Step& step) const {
    return device.backend->report({step, executor.choices.variant_for(step, *device.backend)});
  }
  void add_tuned(const std::map<std::string, std::string>& winners) {
    executor.add_tuned(winners);
    for (const auto& entry : selections_) entry.second->add_tuned(winners);
  }
  // A wait takes a place among the dispatches.
  Explanation explain(const onnx::Trace& trace) const;

  // Comes first, so that it acts once the rest has gone back to the device's pool.
  struct Release {
    ~Release();
    Backend& backend;
  } release;
  DeviceState& device;
  const std::vector<std::string> external_files;
  const ModelMetadata metadata;
  const onnx::Denotations denotations;
  onnx::Executor executor;
  std::vector<ValueInfo> outputs;

 private:
  void find_output_types(const std::set<std::string>& names);
  onnx::RegisterFile placeholders(const Model::Shapes& shapes) const;
  int64_t most_lines() const;
  onnx::Held hold(const ValueInfo& input, const Tensor& tensor);

  ForkSafeMutex mutex_;  // Guards the next.
  std::map<std::vector<bool>, std::shared_ptr<onnx::Executor>> selections_;
};

}  // namespace tilewright::detail
