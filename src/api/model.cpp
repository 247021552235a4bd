#include "api/model_state.h"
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
                              text("\"{}\"", path.string())),
          Access::state(device))) {}

Model::Model(std::span<const std::byte> bytes, const Device& device)
    : state_(std::make_shared<ModelState>(detail::parse_model(bytes, {}, "the bytes"),
                                          Access::state(device))) {}

const std::vector<ValueInfo>& Model::inputs() const { return state_->executor.routine.inputs; }
const std::vector<ValueInfo>& Model::outputs() const { return state_->outputs; }
Device Model::device() const { return Access::device(state_->device); }

Model::Tensors Model::run(const Tensors& given) const {
  onnx::Run run(state_->executor, state_->registers_for(given));
  run.finish();
  Tensors named;
  for (size_t i = 0; i < run.outputs.size(); ++i) {
    named.emplace(outputs()[i].name, Access::tensor(std::make_shared<detail::TensorState>(
                                         &state_->device, std::move(run.outputs[i]))));
  }
  return named;
}

Model::Tensors Model::run(const Tensors& given, const std::function<bool()>& is_cancelled) const {
  const Interruptible scope(&is_cancelled);
  return run(given);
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
