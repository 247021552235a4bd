#include "api/trace.h"

namespace tilewright::detail {

using graph::Value;

struct Trace {
  Value value_of(const Tensor& tensor);

  graph::ConstantStore constants{*host_device().backend};
  graph::Graph graph{constants};
  DeviceState* device = &host_device();
  std::vector<Tensor> captured;  // The graph's inputs after the arguments.
  bool has_ended = false;
  ForkSafeMutex mutex;
};

namespace {

Tensor tensor_of(graph::Array array, DeviceState* device, const std::shared_ptr<Trace>& trace = {},
                 int node = 0) {
  auto state = std::make_shared<TensorState>(device, std::move(array));
  state->trace = trace;
  state->node = node;
  return Access::tensor(std::move(state));
}

Tensor stand_in_for(const Value& value, const std::shared_ptr<Trace>& trace, DeviceState* device) {
  return tensor_of({nullptr, value.dtype, value.layout}, device, trace, value.node);
}

// A map lies in memory as its input does, so a row-major result may take a transpose after it. If
// the innermost axis on either side is short, as an image's channels are, strided access costs less
// than that second pass. The copy then becomes a map, into which the ones before it fuse.
void add_result(graph::Graph& graph, const Value& x) {
  constexpr int64_t kShortAxis = 16;
  graph.output(x, Layout::row_major(x.shape()));
  const std::vector<Step>& before = graph.nodes[x.node].steps;
  if (x.layout.is_row_major() || before.size() != 1 || !before[0].is<Map>()) return;
  const auto is_long = [&](int axis) { return int64_t{x.shape()[axis]} > kShortAxis; };
  for (int axis = 0; axis < x.rank() - 1; ++axis) {
    if (int64_t{x.layout.strides[axis]} == 1 && is_long(axis) && is_long(x.rank() - 1)) return;
  }
  Step& copy = graph.nodes.back().steps[0];
  copy.epilogue.input(copy.inputs[0]);
  copy.inputs.clear();
  copy.primitive.emplace<Map>();
}

}  // namespace

Value Trace::value_of(const Tensor& tensor) {
  const TensorState& given = Access::maybe_traced(tensor);
  if (has_ended || (given.trace && given.trace.get() != this))
    fail("a tensor is a stand-in from another call; a compiled function must not keep one");
  if (given.trace) return {&graph, given.node, given.array.dtype, given.array.layout};

  const graph::Array& array = Access::state(tensor).array;
  if (given.device->backend->is_host() && array.layout.rank() == 0) {
    const auto* number = static_cast<const std::byte*>(tensor.data());
    return graph.literal({number, static_cast<size_t>(size_of(array.dtype))}, array.dtype, {});
  }
  device = preferred(device, given.device);
  captured.push_back(tensor);
  return graph.input(array.dtype, Layout::row_major(array.layout.shape));
}

std::vector<Tensor> begin_trace(const std::vector<Tensor>& arguments) {
  const auto trace = std::make_shared<Trace>();
  std::vector<Tensor> stand_ins;
  for (const Tensor& argument : arguments) {
    const TensorState& state = Access::state(argument);
    trace->device = preferred(trace->device, state.device);
    stand_ins.push_back(stand_in_for(
        trace->graph.input(state.array.dtype, Layout::row_major(state.array.layout.shape)), trace,
        state.device));
  }
  return stand_ins;
}

Tensor record(const std::shared_ptr<Trace>& trace, const char* name,
              std::span<const Tensor* const> inputs, const EagerCall::Build& build) {
  const std::scoped_lock lock(trace->mutex);
  std::vector<Value> values;
  for (const Tensor* input : inputs) values.push_back(trace->value_of(*input));
  trace->graph.set_label(-1, name);
  try {
    return stand_in_for(build(trace->graph, values), trace, trace->device);
  } catch (const graph::ContentsNeeded&) {
    fail("the size of its result depends on the elements, which a compiled function cannot read");
  }
}

Compiled::Compiled(const Tensor& stand_in, const std::vector<Tensor>& results) {
  Trace& trace = *Access::maybe_traced(stand_in).trace;
  const std::scoped_lock lock(trace.mutex);
  for (const Tensor& result : results) add_result(trace.graph, trace.value_of(result));
  trace.has_ended = true;
  device_ = trace.device;
  captured_ = std::move(trace.captured);
  for (Tensor& tensor : captured_) tensor = as_plain_input(tensor, *device_);
  const std::scoped_lock planning(device_->mutex);
  plan_ = plan_of(trace.graph, *device_, false);
}

std::vector<Tensor> Compiled::run(const std::vector<Tensor>& arguments) const {
  std::vector<Tensor> held;
  std::vector<const graph::Array*> inputs(arguments.size() + captured_.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& given = i < arguments.size() ? arguments[i] : captured_[i - arguments.size()];
    held.push_back(as_plain_input(given, *device_));
    inputs[i] = &Access::state(held.back()).array;
  }
  const graph::Plan::Fit& fit = plan_->plan.first_fit();
  std::vector<graph::Array> outputs(fit.outputs.size());
  plan_->plan.run(fit, inputs, outputs);
  std::vector<Tensor> results;
  for (graph::Array& output : outputs) results.push_back(tensor_of(std::move(output), device_));
  return results;
}

}  // namespace tilewright::detail
