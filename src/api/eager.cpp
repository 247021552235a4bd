#include "api/eager.h"

#include <forward_list>

#include "api/trace.h"
#include "core/exhaustion.h"
#include "graph/passes.h"
#include "ops/elementwise.h"

namespace tilewright::detail {

namespace {

std::shared_ptr<EagerPlan> make_plan(DeviceState& device,
                                     std::span<const graph::Array* const> inputs,
                                     const graph::Array* out, const EagerCall::Build& build,
                                     std::span<const int64_t> answers) {
  graph::ConstantStore constants(*host_device().backend);
  graph::Graph graph(constants);
  graph.is_for_gpu = !device.backend->is_host();
  std::vector<graph::Value> values;
  for (const graph::Array* input : inputs)
    values.push_back(graph.input(input->dtype, input->layout));
  for (const int64_t answer : answers) graph.answers.push_back(graph.scalar(answer, DType::i64));
  graph::Value result;
  bool is_question = false;
  try {
    result = build(graph, values);
  } catch (const graph::ContentsNeeded& needed) {
    result = ops::cast(needed.value, DType::i64);
    is_question = true;
    out = nullptr;
  }
  if (out && (out->dtype != result.dtype || out->layout.shape != result.shape())) {
    fail("out is {} of shape {}; it must match the result, {} of shape {}", out->dtype,
         out->layout.shape, result.dtype, result.shape());
  }
  if (out && result.count() > 0 && out->layout.is_broadcast())
    fail("out has strides {}; its elements must not share memory", out->layout.strides);
  graph.output(result, out ? out->layout : Layout::row_major(result.shape()));
  return plan_of(graph, device, is_question);
}

}  // namespace

DeviceState* preferred(DeviceState* chosen, DeviceState* other) {
  // Among CPU devices, one with options of its own is taken to be meant.
  return other != chosen && chosen->backend->is_host() && other != &host_device() ? other : chosen;
}

std::shared_ptr<EagerPlan> plan_of(graph::Graph& graph, DeviceState& device, bool is_question) {
  for (const graph::Pass& pass : graph::kPasses) pass.run(graph);
  return std::make_shared<EagerPlan>(graph::Schedule(std::move(graph)), device, is_question);
}

Tensor as_plain_input(const Tensor& tensor, DeviceState& device) {
  Tensor input = as_input(tensor, device);
  const Layout& layout = Access::state(input).array.layout;
  return layout.is_row_major() && layout.offset == 0 ? input : copy_of(input);
}

EagerCall::EagerCall(const char* name) : name_(name) {
  key_.add(reinterpret_cast<intptr_t>(name));
  inputs_.reserve(3);
}

DeviceState& EagerCall::choose_device(const Out& out) const {
  DeviceState* chosen = &host_device();
  for (const Tensor* input : inputs_) chosen = preferred(chosen, Access::state(*input).device);
  if (!out) return *chosen;
  chosen = preferred(chosen, Access::state(*out).device);
  const Backend& target = *Access::state(*out).device->backend;
  if (&target != chosen->backend.get() && !chosen->backend->is_host()) {
    fail("out is on {}, but the work is on {}; they must be one device", target.info().id,
         chosen->backend->info().id);
  }
  return *chosen;
}

Tensor EagerCall::run_build(const Out& out, const Build& build) {
  try {
    return reporting_exhaustion([&] { return execute(out, build); });
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", name_, error.what());
  }
}

Tensor EagerCall::execute(const Out& out, const Build& build) {
  for (const Tensor* input : inputs_) {
    const std::shared_ptr<Trace>& trace = Access::maybe_traced(*input).trace;
    if (trace && out) fail("a compiled function cannot write to out; return the result instead");
    if (trace) return record(trace, name_, inputs_, build);
  }
  DeviceState& device = choose_device(out);
  graph::Array* target = out ? &Access::own(*out).array : nullptr;
  std::forward_list<Tensor> moved;
  std::vector<const graph::Array*> arrays(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Tensor* source = inputs_[i];
    const TensorState* state = &Access::state(*inputs_[i]);
    if (state->device != &device)
      state = &Access::state(*(source = &moved.emplace_front(as_input(*source, device))));
    if (target && overlap(*state, Access::state(*out))) {
      // No kernel may read what it writes.
      state = &Access::state(moved.emplace_front(copy_of(*source)));
    }
    arrays[i] = &state->array;
    key_.add(state->array);
  }
  key_.add(target != nullptr);
  if (target) key_.add(*target);

  for (std::vector<int64_t> answers;; key_.add(answers.back())) {
    auto found = device.plans.find<EagerPlan>(key_);
    if (!found) {
      const std::scoped_lock lock(device.mutex);
      found = make_plan(device, arrays, target, build, answers);
      device.plans.insert(key_, found, found->plan.held_bytes());
    }
    if (out && !found->is_question) {
      found->plan.run(found->plan.first_fit(), arrays, {target, 1});
      return *out;
    }
    auto result = std::make_shared<TensorState>();
    result->device = &device;
    found->plan.run(found->plan.first_fit(), arrays, {&result->array, 1});
    Tensor tensor = Access::tensor(std::move(result));
    if (!found->is_question) return tensor;
    answers.push_back(tensor.to_vector<int64_t>().at(0));
  }
}

Tensor copy_of(const Tensor& tensor, const Out& out) {
  return EagerCall("copy").input(tensor).run(out, [](auto&, auto inputs) { return inputs[0]; });
}

}  // namespace tilewright::detail
