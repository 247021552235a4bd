// A loaded model and its plans.
#pragma once

#include <set>

#include "api/state.h"
#include "onnx/importer.h"

namespace tilewright::detail {

struct ModelState {
  // A plan holds a few hundred bytes for each dispatch, and the constants of its own shapes.
  static constexpr size_t kPlans = 64;

  ModelState(onnx::File file, DeviceState& target);

  // For row-major inputs of the shapes that Model::explain would take.
  graph::Schedule schedule_for(const Model::Shapes& shapes);
  std::shared_ptr<graph::Plan> plan_for(std::span<const Tensor> inputs);

  DeviceState& device;
  const onnx::Importer importer;
  const graph::Choices choices;

 private:
  struct Input {
    Layout layout;
    std::shared_ptr<graph::Constant> contents = {};
  };
  graph::Schedule build(std::span<const Input> inputs);

  std::mutex mutex_;
  graph::ConstantStore constants_;
  graph::PlanCache plans_{kPlans};
  std::set<int> shape_inputs_;  // Those whose contents decide a shape, and so key the plan.
};

}  // namespace tilewright::detail
