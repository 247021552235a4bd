// What the public handles point to. The library's own tests, bindings and tools reach it through
// Access.
#pragma once

#include <mutex>

#include "core/platform.h"
#include "graph/plan.h"
#include "graph/plan_cache.h"
#include "graph/tuning_file.h"
#include "tilewright/model.h"

namespace tilewright::detail {

// Never destroyed: tensors may outlive every handle, and drivers do not survive exit-time teardown.
struct DeviceState {
  explicit DeviceState(std::unique_ptr<Backend> opened, DeviceOptions with = {});

  // Replaces the overrides of variants. Models that are already loaded keep theirs.
  void set_choices(graph::Choices replacement);
  graph::Choices current_choices();

  const std::unique_ptr<Backend> backend;
  const DeviceOptions options;
  graph::PlanCache plans;
  ForkSafeMutex mutex;  // Guards the choices, and the making of eager plans.
  graph::Choices choices;
};

struct EagerPlan {
  static constexpr char kOwner = 0;  // Its address marks them in a device's cache.

  EagerPlan(graph::Schedule schedule, DeviceState& device, bool is_question)
      : plan(std::move(schedule), *device.backend, device.choices), is_question(is_question) {}

  graph::Plan plan;
  bool is_question;  // It gives a size that the operation needs to know, and not the result.
};

struct Trace;

struct TensorState {
  DeviceState* device = nullptr;
  graph::Array array;
  // The copy that stands for a KV cache, once somebody has needed its very memory.
  std::atomic<TensorState*> copy = nullptr;
  // A stand-in has no buffer, and is this node of a trace's graph. See api/trace.h.
  std::shared_ptr<Trace> trace;
  int node = 0;

  TensorState(DeviceState* device = nullptr, graph::Array array = {})
      : device(device), array(std::move(array)) {}
  ~TensorState() { delete copy.load(); }
};

[[noreturn]] void refuse_stand_in();

struct Access {
  static DeviceState& state(const Device& device) { return *device.state_; }
  static const TensorState& maybe_traced(const Tensor& tensor) { return *tensor.state_; }
  static TensorState& state(const Tensor& tensor) {
    if (tensor.state_->trace) refuse_stand_in();
    TensorState* copy = tensor.state_->copy;
    return copy ? *copy : *tensor.state_;
  }
  // The same, for a caller that writes to its memory, views it or gives it out. The lengths of a KV
  // cache share theirs, so from then on such a tensor is a row-major copy.
  static TensorState& own(const Tensor& tensor);
  static ModelState& state(const Model& model) { return *model.state_; }
  static Device device(DeviceState& state) { return Device(&state); }
  static Tensor tensor(std::shared_ptr<TensorState> state) { return Tensor(std::move(state)); }
  static Model model(std::shared_ptr<ModelState> state) { return Model(std::move(state)); }
};

// The CPU with its default options, which evaluates constants for every device.
DeviceState& host_device();

// Whether work on one can use the other's buffers as they are.
inline bool share_memory_space(const DeviceState& a, const DeviceState& b) {
  return &a == &b || (a.backend->is_host() && b.backend->is_host());
}

// Whether their buffers have any memory in common.
bool overlap(const TensorState& a, const TensorState& b);

// `tensor` as work on `device` can read it. Host memory is uploaded; nothing leaves a GPU unasked.
Tensor as_input(const Tensor& tensor, DeviceState& device);

}  // namespace tilewright::detail
