#include "api/model_run.h"
#include "core/exhaustion.h"
#include "core/interruption.h"
#include "core/platform.h"
#include "gpu/emit.h"

namespace tilewright {

using detail::Access;
using detail::ModelState;

Model::Model(const std::filesystem::path& path, const Device& device)
    : state_(std::make_shared<ModelState>(
          detail::parse_model(failing_as(ErrorCode::file, [&] { return map_file(path); }).bytes,
                              onnx::Origin::in_folder(path.parent_path()),
                              text("\"{}\"", utf8_of(path))),
          Access::state(device))) {}

Model::Model(std::span<const std::byte> bytes, const Device& device)
    : state_(std::make_shared<ModelState>(detail::parse_model(bytes, {}, "the bytes"),
                                          Access::state(device))) {}

const std::vector<ValueInfo>& Model::inputs() const { return state_->executor.routine.inputs; }
const std::vector<ValueInfo>& Model::outputs() const { return state_->outputs; }
const std::vector<ValueInfo>& Model::optional_inputs() const {
  return state_->executor.routine.optional_inputs;
}
const ModelMetadata& Model::metadata() const { return state_->metadata; }
Device Model::device() const { return Access::device(state_->device); }

Model::Tensors Model::run(const Tensors& given) const { return run_with(given, {}); }

Model::Tensors Model::run(const Tensors& given, const std::function<bool()>& is_cancelled) const {
  return run_with(given, {.is_cancelled = is_cancelled});
}

Model::Tensors Model::run_with(const Tensors& given, const RunOptions& options) const {
  return reporting_exhaustion([&] {
    const Interruptible scope(&options.is_cancelled);
    detail::ModelRun asked(*state_, given, options);
    asked.run().finish();
    return asked.results();
  });
}

void Model::prepare(const Shapes& smallest, const Shapes& largest) const {
  reporting_exhaustion([&] { state_->prepare(smallest, largest); });
}

Explanation Model::explain(const Shapes& shapes) const {
  return reporting_exhaustion([&] { return state_->explain(state_->plan(shapes)); });
}

std::map<std::string, std::string> Model::emit(const std::string& dialect,
                                               const Shapes& shapes) const {
  return reporting_exhaustion([&] {
    return gpu::emit_sources(state_->steps_for(shapes, true), gpu::Dialect::named(dialect));
  });
}

}  // namespace tilewright
