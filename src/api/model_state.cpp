#include "api/model_state.h"

#include "api/signature.h"
#include "core/arithmetic.h"
#include "graph/fuse.h"
#include "graph/recognise.h"

namespace tilewright::detail {

namespace {

// More than this is data, and computing a shape from it on the host would be a silent fall-back.
constexpr int64_t kMaxShapeInputSize = 1024;

}  // namespace

ModelState::ModelState(onnx::File file, DeviceState& target)
    : device(target),
      importer(std::move(file), *target.backend),
      choices(target.current_choices()),
      constants_(*host_device().backend) {}

graph::Schedule ModelState::build(std::span<const Input> inputs) {
  graph::Graph graph(constants_);
  std::vector<graph::Value> values;
  for (size_t i = 0; i < inputs.size(); ++i)
    values.push_back(graph.input(importer.inputs()[i].dtype, inputs[i].layout, inputs[i].contents));
  importer.lower(graph, values);
  graph::recognise_layer_norms(graph);
  graph::fuse(graph);
  return graph::Schedule(std::move(graph));
}

graph::Schedule ModelState::schedule_for(const Model::Shapes& shapes) {
  std::vector<Input> inputs;
  for (const Dims& shape : complete_shapes(importer.inputs(), shapes))
    inputs.push_back({Layout::row_major(shape)});
  const std::scoped_lock lock(mutex_);
  try {
    return build(inputs);
  } catch (const graph::InputContentsNeeded& needed) {
    fail(
        "the model's shapes depend on the contents of input \"{}\", so its input shapes do not "
        "decide a plan",
        importer.inputs()[needed.input].name);
  }
}

std::shared_ptr<graph::Plan> ModelState::plan_for(std::span<const Tensor> tensors) {
  const std::scoped_lock lock(mutex_);
  for (;;) {
    graph::PlanKey key;
    for (const Tensor& tensor : tensors) key.add(Access::state(tensor).array);
    std::map<int, std::vector<int64_t>> contents;
    for (const int index : shape_inputs_) {
      const graph::Array& array = Access::state(tensors[index]).array;
      const int64_t bytes = array.layout.end() * size_of(array.dtype);
      std::vector<int64_t>& words = contents[index];
      words.resize(ceil_div(bytes, sizeof(int64_t)));
      graph::read_checked(
          *Access::state(tensors[index]).device->backend, array.checks,
          {{array.buffer.get(), 0, std::as_writable_bytes(std::span(words)).first(bytes)}});
      key.add(index);
      key.add(words);
    }
    if (auto plan = plans_.find(key)) return plan;

    std::vector<Input> inputs;
    for (const Tensor& tensor : tensors) inputs.push_back({Access::state(tensor).array.layout});
    for (const auto& [index, words] : contents)
      inputs[index].contents = constants_.literal(std::as_bytes(std::span(words)));
    try {
      auto plan = std::make_shared<graph::Plan>(build(inputs), *device.backend, choices);
      plans_.insert(key, plan);
      return plan;
    } catch (const graph::InputContentsNeeded& needed) {
      if (tensors[needed.input].size() > kMaxShapeInputSize) {
        fail(
            "a shape in the model depends on the contents of input \"{}\"; such an input may have "
            "at most {} elements",
            importer.inputs()[needed.input].name, kMaxShapeInputSize);
      }
      shape_inputs_.insert(needed.input);
    }
  }
}

}  // namespace tilewright::detail
