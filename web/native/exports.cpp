// What the JavaScript package calls: devices, tensors, models and the operations.
#include "api/model_state.h"
#include "bindings.h"
#include "core/pending.h"
#include "gpu/webgpu/browser/driver.h"
#include "marshal.h"

namespace tilewright::web {

// Weights stay in JavaScript's Blobs. web/src/weights.ts is the other side.
namespace host {

int TILEWRIGHT_IMPORT(declare_weight)(const char* location, size_t length, double offset,
                                      double bytes);
// False if reading it has only begun.
bool TILEWRIGHT_IMPORT(fetch_weight)(int weight, std::byte* target);
void TILEWRIGHT_IMPORT(upload_weight)(int weight, void* buffer);
void TILEWRIGHT_IMPORT(forget_weight)(int weight);

}  // namespace host

namespace {

using detail::Access;

struct Weight : graph::Constant::Remote {
  explicit Weight(int declared) : number(declared) {}
  ~Weight() override { host::forget_weight(number); }

  void fetch(std::span<std::byte> target) const override {
    if (!host::fetch_weight(number, target.data())) throw Pending();
  }
  void upload(const Buffer& target) const override { host::upload_weight(number, target.handle); }

  int number;
};

// A model's files as they arrive.
struct Loading {
  std::shared_ptr<graph::Constant> weight(const std::string& location, int64_t offset,
                                          int64_t size) {
    auto& known = weights[{location, offset, size}];
    if (!known)
      known = std::make_shared<graph::Constant>(
          size, std::make_unique<Weight>(
                    host::declare_weight(location.data(), location.size(), offset, size)));
    return known;
  }

  std::map<std::tuple<std::string, int64_t, int64_t>, std::shared_ptr<graph::Constant>> weights;
  onnx::File file;
};

void* reserve_weight(Loading* loading, const std::string& location, int64_t offset, int64_t size,
                     const Device& device) {
  return loading->weight(location, offset, size)->reserve(*Access::state(device).backend).handle;
}

void parse(Loading* loading, const Tensor& bytes, const std::string& title) {
  loading->file = detail::parse_model(
      {static_cast<const std::byte*>(bytes.data()), static_cast<size_t>(bytes.size())},
      {std::bind_front(&Loading::weight, loading)}, title);
}

using Loaded = std::shared_ptr<detail::ModelState>;

struct Running {
  Loaded model;
  Model::Tensors inputs = {};
  std::unique_ptr<onnx::Run> run = {};
};

Running* start(Loaded* model, const std::vector<std::string>& names,
               const std::vector<Tensor>& tensors, bool is_timed) {
  auto running = std::make_unique<Running>(*model);
  for (size_t i = 0; i < names.size(); ++i) running->inputs.emplace(names[i], tensors[i]);
  onnx::Executor& executor = (*model)->executor;
  onnx::RegisterFile inputs = (*model)->registers_for(running->inputs);
  running->run = is_timed ? std::make_unique<onnx::TimedRun>(executor, std::move(inputs))
                          : std::make_unique<onnx::Run>(executor, std::move(inputs));
  return running.release();
}

std::vector<Tensor> outputs_of(Running* running) {
  std::vector<Tensor> outputs;
  for (const graph::Array& array : running->run->outputs)
    outputs.push_back(
        Access::tensor(std::make_shared<detail::TensorState>(&running->model->device, array)));
  return outputs;
}

auto times_of(Running* running) {
  std::vector<double> seconds;
  const onnx::Trace& trace = static_cast<const onnx::TimedRun&>(*running->run).trace;
  for (const onnx::TracedSegment& segment : trace)
    std::ranges::copy(segment.seconds, std::back_inserter(seconds));
  return std::tuple(running->model->explain(trace).dispatches, seconds);
}

auto explain(Loaded* model, const std::vector<std::tuple<std::string, Shape>>& given) {
  Model::Shapes shapes;
  for (const auto& [name, shape] : given) shapes[name] = shape;
  const Explanation plan = (*model)->explain((*model)->plan(shapes));
  return std::tuple(plan.dispatches, plan.weight_bytes, plan.peak_bytes);
}

Device open_webgpu(int number, const std::vector<std::string>& features,
                   const std::vector<std::tuple<std::string, int64_t>>& limits, int matrix_side,
                   const std::string& type) {
  DeviceInfo info{"webgpu", "webgpu", "", type == "software", features, {}};
  for (const auto& [name, value] : limits) info.limits[name] = value;
  const gpu::Capabilities capabilities{
      .max_threads = static_cast<int>(info.limits["workgroup_threads"]),
      .shared_bytes = info.limits["workgroup_bytes"],
      .subgroups = std::ranges::count(features, "subgroups") > 0,
      .compute_units = type == "discrete" ? webgpu::kDiscreteUnits
                       : info.software    ? webgpu::kSoftwareUnits
                                          : webgpu::kIntegratedUnits,
      .matrix_side = matrix_side};
  return Access::device(
      *new detail::DeviceState(webgpu::open_in_browser(number, std::move(info), capabilities)));
}

// An address or a buffer, the offset in bytes, and whether the elements follow from there in order.
auto memory_of(const Tensor& tensor) {
  const graph::Array& array = Access::state(tensor).array;
  return std::tuple(array.buffer->handle, array.layout.offset * size_of(array.dtype),
                    array.layout.is_row_major() && !array.room);
}

template <class T>
void destroy(T* object) {
  delete object;
}

std::vector<Function> all_functions() {
  std::vector<Function> all;
  const auto bind = [&](const char* name, auto function) {
    all.push_back(wrapped(name, function));
  };
  bindings::bind_operations(bind);

  bind("open_cpu", [] { return Device("cpu"); });
  bind("open_webgpu", open_webgpu);
  bind("counters", [](const Device& device) {
    const Counters counters = Access::state(device).backend->counters();
    return std::tuple(counters.live_bytes, counters.pooled_bytes, counters.pipelines);
  });
  bind("force", [](const Device& device, const std::string& words) {
    Access::state(device).set_choices({.forced = words});
  });

  bind("empty", Tensor::empty);
  bind("wrap_buffer", Tensor::wrap_buffer);
  bind("share", [](const Tensor& tensor) { return tensor; });
  bind("strided", [](const Tensor& tensor, const Shape& shape, const Shape& strides,
                     int64_t offset) { return tensor.strided(shape, strides, offset); });
  bind("memory_of", memory_of);
  bind("strides_of",
       [](const Tensor& tensor) { return Access::state(tensor).array.layout.strides.to_vector(); });
  bind("check", [](const Tensor& tensor) {
    graph::read_checked(*Access::state(tensor).device->backend, Access::state(tensor).array.checks);
  });
  bind("free_tensor", destroy<Tensor>);

  bind("begin_loading", [] { return new Loading(); });
  bind("reserve_weight", reserve_weight);
  bind("parse", parse);
  bind("fetch_weight", [](Loading* loading, const std::string& location, int64_t offset,
                          int64_t size) { loading->weight(location, offset, size)->on_host(); });
  bind("end_loading", destroy<Loading>);
  bind("load", [](Loading* loading, const Device& device) {
    const auto model = std::make_shared<detail::ModelState>(loading->file, Access::state(device));
    return std::tuple(new Loaded(model), model->executor.routine.inputs, model->outputs,
                      model->executor.routine.optional_inputs);
  });
  bind("explain", explain);
  bind("free_model", destroy<Loaded>);

  bind("start", start);
  bind("advance", [](Running* running) { return running->run->advance(); });
  bind("outputs_of", outputs_of);
  bind("times_of", times_of);
  bind("free_run", destroy<Running>);
  return all;
}

}  // namespace

std::vector<Function>& functions() {
  static std::vector<Function> all = all_functions();
  return all;
}

}  // namespace tilewright::web
