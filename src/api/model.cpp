#include "api/model_state.h"
#include "api/signature.h"
#include "core/platform.h"
#include "gpu/emit.h"

namespace tilewright {

using detail::Access;
using detail::ModelState;

namespace {

onnx::File parse(onnx::Bytes bytes, const std::optional<std::filesystem::path>& path) {
  try {
    return onnx::read_file(bytes, path ? std::optional(path->parent_path()) : std::nullopt);
  } catch (const Error& error) {
    fail("cannot load {} as an ONNX model: {}", path ? text("\"{}\"", path->string()) : "the bytes",
         error.what());
  }
}

std::vector<ScheduledStep> with_variants(const graph::Schedule& schedule, const ModelState& state) {
  std::vector<ScheduledStep> steps;
  steps.reserve(schedule.steps.size());
  for (const Step& step : schedule.steps)
    steps.push_back({step, state.choices.variant_for(step, *state.device.backend)});
  return steps;
}

}  // namespace

Model::Model(const std::filesystem::path& path, const Device& device)
    : state_(
          std::make_shared<ModelState>(parse(map_file(path).bytes, path), Access::state(device))) {}

Model::Model(std::span<const std::byte> bytes, const Device& device)
    : state_(std::make_shared<ModelState>(parse(bytes, std::nullopt), Access::state(device))) {}

const std::vector<ValueInfo>& Model::inputs() const { return state_->importer.inputs(); }
const std::vector<ValueInfo>& Model::outputs() const { return state_->importer.outputs(); }
Device Model::device() const { return Access::device(state_->device); }

Model::Tensors Model::run(const Tensors& given) const {
  std::vector<Tensor> tensors;
  std::vector<const graph::Array*> arrays;
  for (const auto& entry : given) detail::require_input(inputs(), entry.first);
  for (const ValueInfo& input : inputs()) {
    const auto found = given.find(input.name);
    if (found == given.end())
      fail("input \"{}\" is missing; the model wants {}", input.name, detail::describe(input));
    detail::require_match(input, found->second.dtype(),
                          Access::state(found->second).array.layout.shape);
    arrays.push_back(
        &Access::state(tensors.emplace_back(detail::as_input(found->second, state_->device)))
             .array);
  }

  std::vector<graph::Array> results(outputs().size());
  state_->plan_for(tensors)->run(arrays, results);
  Tensors named;
  for (size_t i = 0; i < results.size(); ++i) {
    named.emplace(outputs()[i].name, Access::tensor(std::make_shared<detail::TensorState>(
                                         &state_->device, std::move(results[i]))));
  }
  return named;
}

Explanation Model::explain(const Shapes& shapes) const {
  const graph::Schedule schedule = state_->schedule_for(shapes);
  Explanation explanation;
  int64_t scratch_bytes = 0;
  for (size_t i = 0; const ScheduledStep& scheduled : with_variants(schedule, *state_)) {
    std::vector<std::string> nodes;
    for (const int label : schedule.labels[i++]) nodes.push_back(state_->importer.describe(label));
    const StepReport report = state_->device.backend->report(scheduled);
    scratch_bytes = std::max(scratch_bytes, report.scratch_bytes);
    for (const std::string& variant : report.dispatches) {
      explanation.dispatches.push_back({std::string(scheduled.step.name()), variant,
                                        scheduled.step.output.layout.shape.to_vector(), nodes});
    }
  }
  explanation.peak_bytes = scratch_bytes;
  for (const graph::Slot& slot : schedule.slots) {
    explanation.peak_bytes += slot.bytes;
    if (slot.constant) explanation.weight_bytes += slot.bytes;
  }
  return explanation;
}

std::map<std::string, std::string> Model::emit(const std::string& dialect,
                                               const Shapes& shapes) const {
  return gpu::emit_sources(state_->schedule_for(shapes).steps, gpu::Dialect::named(dialect));
}

}  // namespace tilewright
