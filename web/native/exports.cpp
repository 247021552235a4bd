// What the JavaScript package calls: devices, tensors, models and the operations.
#include "api/model_run.h"
#include "api/trace.h"
#include "bindings.h"
#include "core/pending.h"
#include "core/platform.h"
#include "cpu/backend.h"
#include "gpu/webgpu/browser/driver.h"
#include "graph/tuner.h"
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

using Named = std::vector<std::tuple<std::string, Tensor>>;

Model::Tensors by_name(const Named& named) {
  Model::Tensors tensors;
  for (const auto& [name, tensor] : named) tensors.emplace(name, tensor);
  return tensors;
}

// It has one of the two kinds of run.
struct Running {
  onnx::Run& run() const { return timed ? *timed : asked->run(); }

  Loaded model;
  Model::Tensors inputs;
  std::unique_ptr<detail::ModelRun> asked = {};
  std::unique_ptr<onnx::TimedRun> timed = {};
};

Running* start(Loaded* model, const Named& inputs, const std::vector<std::string>& outputs,
               const Named& out) {
  auto running = std::make_unique<Running>(*model, by_name(inputs));
  running->asked = std::make_unique<detail::ModelRun>(**model, running->inputs,
                                                      RunOptions{outputs, by_name(out)});
  return running.release();
}

Running* start_timed(Loaded* model, const Named& inputs) {
  auto running = std::make_unique<Running>(*model, by_name(inputs));
  running->timed = std::make_unique<onnx::TimedRun>((*model)->executor,
                                                    (*model)->registers_for(running->inputs));
  return running.release();
}

Named outputs_of(Running* running) {
  Named outputs;
  for (const auto& [name, tensor] : running->asked->results()) outputs.emplace_back(name, tensor);
  return outputs;
}

using Texts = std::vector<std::tuple<std::string, std::string>>;

auto metadata_of(const ModelMetadata& metadata) {
  Texts properties;
  for (const auto& [key, value] : metadata.properties) properties.emplace_back(key, value);
  // As text, since it may not fit a double.
  return std::tuple(metadata.producer_name, metadata.producer_version, metadata.domain,
                    metadata.version ? text("{}", *metadata.version) : "", metadata.description,
                    metadata.graph_name, metadata.graph_description, properties);
}

auto times_of(Running* running) {
  std::vector<double> seconds;
  const onnx::Trace& trace = running->timed->trace;
  for (const onnx::TracedSegment& segment : trace)
    std::ranges::copy(segment.seconds, std::back_inserter(seconds));
  return std::tuple(running->model->explain(trace).dispatches, seconds);
}

using NamedShapes = std::vector<std::tuple<std::string, Shape>>;

Model::Shapes shapes_of(const NamedShapes& given) {
  Model::Shapes shapes;
  for (const auto& [name, shape] : given) shapes[name] = shape;
  return shapes;
}

auto explain(Loaded* model, const NamedShapes& given) {
  const Explanation plan = (*model)->explain((*model)->plan(shapes_of(given)));
  return std::tuple(plan.dispatches, plan.weight_bytes, plan.peak_bytes);
}

// `adapter` is as recognise_gpu takes it.
Device open_webgpu(int number, const std::vector<std::string>& features,
                   const std::vector<std::tuple<std::string, int64_t>>& limits,
                   const std::vector<int>& matrices, const std::string& adapter,
                   bool has_byte_dots) {
  const gpu::KnownGpu& known = gpu::recognise_gpu(adapter);
  DeviceInfo info{"webgpu", "webgpu", "", known.name == "software", features, {}};
  for (const auto& [name, value] : limits) info.limits[name] = value;
  const gpu::Capabilities capabilities{known.hardware,
                                       static_cast<int>(info.limits["workgroup_threads"]),
                                       info.limits["workgroup_bytes"],
                                       std::ranges::count(features, "subgroups") > 0,
                                       std::ranges::count(features, "f16") > 0,
                                       has_byte_dots,
                                       gpu::MatrixShape::of(matrices)};
  return Access::device(
      *new detail::DeviceState(webgpu::open_in_browser(number, std::move(info), capabilities)));
}

// An address or a buffer, the offset in bytes, and whether the elements follow from there in order.
auto memory_of(const Tensor& tensor) {
  const graph::Array& array = Access::state(tensor).array;
  return std::tuple(array.buffer->handle, array.layout.offset * size_of(array.dtype),
                    array.layout.is_row_major() && !array.has_room());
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
  bind("set_threads", [](const Device& cpu, int threads) {
    cpu::ThreadPool& pool = cpu::threads_of(*Access::state(cpu).backend);
    pool.set_threads(threads);
    return &pool;
  });
  bind("allocate_for_good", allocate_host);
  bind("open_webgpu", open_webgpu);
  bind("counters", [](const Device& device) {
    const Counters counters = Access::state(device).backend->counters();
    return std::tuple(counters.live_bytes, counters.pooled_bytes, counters.pipelines,
                      counters.bindings, Access::state(device).backend->plans.load());
  });
  bind("release_memory", [](const Device& device) { device.release_memory(); });
  bind("set_cache_limit",
       [](const Device& device, std::optional<int64_t> bytes) { device.set_cache_limit(bytes); });
  bind("force", [](const Device& device, const std::string& words) {
    Access::state(device).set_choices({.forced = words});
  });

  bind("empty", Tensor::empty);
  bind("wrap_buffer", Tensor::wrap_buffer);
  bind("share", [](const Tensor& tensor) { return tensor; });
  bind("strided", [](const Tensor& tensor, const Shape& shape, const Shape& strides,
                     int64_t offset) { return tensor.strided(shape, strides, offset); });
  bind("memory_of", memory_of);
  bind("own", [](const Tensor& tensor) { Access::own(tensor); });
  // As it lies. Tensor::strides would first copy a KV cache.
  bind("strides_of", [](const Tensor& tensor) {
    return Dims(Access::state(tensor).array.layout.strides).to_vector();
  });
  bind("check", [](const Tensor& tensor) {
    graph::read_checked(*Access::state(tensor).device->backend, Access::state(tensor).array.checks);
  });
  bind("free_tensor", destroy<Tensor>);

  bind("begin_trace", detail::begin_trace);
  bind("compile", [](const Tensor& stand_in, const std::vector<Tensor>& results) {
    return new detail::Compiled(stand_in, results);
  });
  bind("run_compiled", [](detail::Compiled* compiled, const std::vector<Tensor>& arguments) {
    return compiled->run(arguments);
  });
  bind("free_compiled", destroy<detail::Compiled>);

  bind("begin_loading", [] { return new Loading(); });
  bind("reserve_weight", reserve_weight);
  bind("parse", parse);
  bind("fetch_weight", [](Loading* loading, const std::string& location, int64_t offset,
                          int64_t size) { loading->weight(location, offset, size)->on_host(); });
  bind("end_loading", destroy<Loading>);
  bind("load", [](Loading* loading, const Device& device) {
    const auto model = std::make_shared<detail::ModelState>(loading->file, Access::state(device));
    return std::tuple(new Loaded(model), model->executor.routine.inputs, model->outputs,
                      model->executor.routine.optional_inputs, metadata_of(model->metadata));
  });
  bind("explain", explain);
  bind("prepare", [](Loaded* model, const NamedShapes& smallest, const NamedShapes& largest) {
    (*model)->prepare(shapes_of(smallest), shapes_of(largest));
  });
  bind("has_work_ahead",
       [](const Device& device) { return Access::state(device).backend->background.has_jobs(); });
  bind("compile_ahead",
       [](const Device& device) { return Access::state(device).backend->background.run_one(); });
  bind("free_model", destroy<Loaded>);

  bind("begin_tuning", [](Loaded* model, const NamedShapes& shapes) {
    return new graph::Tuner((*model)->steps_for(shapes_of(shapes)), *(*model)->device.backend,
                            Form::brief);
  });
  bind("queue_batch", [](graph::Tuner* tuner) { return tuner->queue_batch(); });
  bind("record_batch", [](graph::Tuner* tuner, double seconds) {
    tuner->record(seconds);
    return tuner->progress();
  });
  bind("winners_of", [](graph::Tuner* tuner) {
    Texts winners;
    for (const auto& [signature, variant] : tuner->winners())
      winners.emplace_back(signature, variant);
    return winners;
  });
  bind("end_tuning", destroy<graph::Tuner>);
  bind("add_tuned", [](Loaded* model, const Texts& given) {
    std::map<std::string, std::string> winners;
    for (const auto& [signature, variant] : given) winners[signature] = variant;
    (*model)->add_tuned(winners);
  });

  bind("start", start);
  bind("start_timed", start_timed);
  bind("advance", [](Running* running) { return running->run().advance(); });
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
