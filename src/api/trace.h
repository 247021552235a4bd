// What `compile` is made of. A function is called once with stand-ins for its tensors, and each
// eager operation that meets one adds to a graph in place of running. That graph becomes one plan.
#pragma once

#include "api/eager.h"

namespace tilewright::detail {

// Stand-ins for these tensors, of which there must be some, in a new trace.
std::vector<Tensor> begin_trace(const std::vector<Tensor>& arguments);

// Adds an operation to the trace. The inputs that are not stand-ins become the plan's own.
Tensor record(const std::shared_ptr<Trace>& trace, const char* name,
              std::span<const Tensor* const> inputs, const EagerCall::Build& build);

class Compiled {
 public:
  // Ends the trace that the stand-in belongs to.
  Compiled(const Tensor& stand_in, const std::vector<Tensor>& results);

  // The arguments must have the types and shapes of those that were traced.
  std::vector<Tensor> run(const std::vector<Tensor>& arguments) const;

 private:
  DeviceState* device_;
  std::vector<Tensor> captured_;
  std::shared_ptr<EagerPlan> plan_;
};

}  // namespace tilewright::detail
