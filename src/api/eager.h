// Runs one operation as a small plan, cached by everything that its graph depends on.
#pragma once

#include <functional>

#include "api/state.h"
#include "tilewright/operations.h"

namespace tilewright::detail {

class EagerCall {
 public:
  using Build = std::function<graph::Value(graph::Graph&, std::span<const graph::Value> inputs)>;

  // `name` is a literal that no other operation uses.
  explicit EagerCall(const char* name);

  // The tensors must outlive the call.
  EagerCall& input(const Tensor& tensor) {
    inputs_.push_back(&tensor);
    return *this;
  }

  // Every other argument that the build reads must be given here.
  EagerCall& with(int64_t argument) {
    key_.add(argument);
    return *this;
  }
  EagerCall& with(std::span<const int64_t> argument) {
    key_.add(argument);
    return *this;
  }

  template <class Function>
  Tensor run(const Out& out, const Function& build) {
    return run_build(out, std::cref(build));
  }

 private:
  Tensor run_build(const Out& out, const Build& build);
  Tensor execute(const Out& out, const Build& build);
  DeviceState& choose_device(const Out& out) const;

  const char* name_;
  graph::PlanKey key_{&EagerPlan::kOwner};
  std::vector<const Tensor*> inputs_;
};

// Of the device chosen so far and that of a further tensor, the one where the work is to run.
DeviceState* preferred(DeviceState* chosen, DeviceState* other);

// Runs the passes over a graph that has its outputs. The caller holds the device's mutex.
std::shared_ptr<EagerPlan> plan_of(graph::Graph& graph, DeviceState& device, bool is_question);

// As `as_input`, but row-major from the start of its buffer.
Tensor as_plain_input(const Tensor& tensor, DeviceState& device);

// Row-major, unless it goes to `out`.
Tensor copy_of(const Tensor& tensor, const Out& out = {});

}  // namespace tilewright::detail
