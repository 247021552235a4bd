#include "api/eager.h"

#include "graph/fuse.h"

namespace tilewright::detail {

namespace {

bool overlap(const graph::Array& a, const graph::Array& b, bool has_addresses) {
  if (!has_addresses) return a.buffer == b.buffer;
  const auto start = [](const graph::Array& array) {
    return reinterpret_cast<uintptr_t>(array.buffer->handle);
  };
  return start(a) < start(b) + b.buffer->bytes && start(b) < start(a) + a.buffer->bytes;
}

std::shared_ptr<graph::Plan> make_plan(DeviceState& device,
                                       std::span<const graph::Array* const> inputs,
                                       const graph::Array* out, const EagerCall::Build& build) {
  graph::ConstantStore constants(*host_device().backend);
  graph::Graph graph(constants);
  std::vector<graph::Value> values;
  for (const graph::Array* input : inputs)
    values.push_back(graph.input(input->dtype, input->layout));
  const graph::Value result = build(graph, values);
  if (out && (out->dtype != result.dtype || out->layout.shape != result.shape())) {
    fail("out is {} of shape {}; it must match the result, {} of shape {}", out->dtype,
         out->layout.shape, result.dtype, result.shape());
  }
  if (out && result.count() > 0 && out->layout.is_broadcast())
    fail("out has strides {}; its elements must not share memory", out->layout.strides);
  graph.output(result, out ? out->layout : Layout::row_major(result.shape()));
  graph::fuse(graph);
  return std::make_shared<graph::Plan>(graph::Schedule(std::move(graph)), *device.backend,
                                       device.choices);
}

}  // namespace

EagerCall::EagerCall(const char* name) : name_(name) { key_.add(reinterpret_cast<intptr_t>(name)); }

DeviceState& EagerCall::choose_device(const Out& out) const {
  // Among CPU devices, one with options of its own is taken to be meant.
  DeviceState* chosen = &host_device();
  const auto consider = [&](const Tensor& tensor) {
    DeviceState* device = Access::state(tensor).device;
    if (device != chosen && chosen->backend->is_host() && device != &host_device()) chosen = device;
  };
  for (size_t i = 0; i < input_count_; ++i) consider(*inputs_[i]);
  if (!out) return *chosen;
  consider(*out);
  const Backend& target = *Access::state(*out).device->backend;
  if (&target != chosen->backend.get() && !chosen->backend->is_host()) {
    fail("out is on {}, but the work is on {}; they must be one device", target.info().id,
         chosen->backend->info().id);
  }
  return *chosen;
}

Tensor EagerCall::run_build(const Out& out, const Build& build) {
  try {
    return execute(out, build);
  } catch (const Error& error) {
    fail("{}: {}", name_, error.what());
  }
}

Tensor EagerCall::execute(const Out& out, const Build& build) {
  DeviceState& device = choose_device(out);
  graph::Array* target = out ? &Access::state(*out).array : nullptr;
  std::array<std::optional<Tensor>, kMaxTensors> moved;
  std::array<const graph::Array*, kMaxTensors> arrays{};
  for (size_t i = 0; i < input_count_; ++i) {
    const TensorState* state = &Access::state(*inputs_[i]);
    if (state->device != &device)
      state = &Access::state(moved[i].emplace(as_input(*inputs_[i], device)));
    if (target && overlap(state->array, *target, device.backend->has_addresses())) {
      // No kernel may read what it writes.
      const Tensor& source = moved[i] ? *moved[i] : *inputs_[i];
      state = &Access::state(moved[i].emplace(
          EagerCall("copy").input(source).run({}, [](auto&, auto inputs) { return inputs[0]; })));
    }
    arrays[i] = &state->array;
    key_.add(state->array);
  }
  if (target) key_.add(*target);

  const std::span inputs(arrays.data(), input_count_);
  std::shared_ptr<graph::Plan> plan;
  {
    const std::scoped_lock lock(device.mutex);
    plan = device.eager_plans.find(key_);
    if (!plan) device.eager_plans.insert(key_, plan = make_plan(device, inputs, target, build));
  }
  if (out) {
    plan->run(inputs, {target, 1});
    return *out;
  }
  auto result = std::make_shared<TensorState>();
  result->device = &device;
  plan->run(inputs, {&result->array, 1});
  return Access::tensor(std::move(result));
}

}  // namespace tilewright::detail
