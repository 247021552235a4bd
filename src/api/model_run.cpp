#include "api/model_run.h"

#include "api/eager.h"
#include "api/signature.h"

namespace tilewright::detail {

namespace {

std::vector<bool> wanted_outputs(const std::vector<ValueInfo>& outputs, const RunOptions& options) {
  std::vector<bool> is_wanted(outputs.size(), options.outputs.empty());
  for (const std::string& name : options.outputs)
    is_wanted[place_of(outputs, name, "output")] = true;
  for (const auto& entry : options.out) is_wanted[place_of(outputs, entry.first, "output")] = true;
  return is_wanted;
}

bool shares_memory(const Tensor& tensor, const Model::Tensors& others) {
  return std::ranges::any_of(others, [&](const auto& other) {
    return &other.second != &tensor && overlap(Access::state(tensor), Access::state(other.second));
  });
}

}  // namespace

ModelRun::ModelRun(ModelState& model, const Model::Tensors& inputs, const RunOptions& options)
    : model_(model),
      targets_(options.out),
      is_wanted_(wanted_outputs(model.outputs, options)),
      executor_(model.executor_for(is_wanted_)),
      run_(executor_ ? *executor_ : model.executor, model.registers_for(inputs)) {
  for (const auto& [name, target] : targets_) {
    check_target(name, target);
    // No kernel may read what it writes, so such a result is made elsewhere and then copied.
    if (share_memory_space(*Access::state(target).device, model.device) &&
        !shares_memory(target, inputs) && !shares_memory(target, targets_))
      run_.outputs[place_of(model.outputs, name, "output")] = Access::state(target).array;
  }
}

void ModelRun::check_target(const std::string& name, const Tensor& target) const {
  const DeviceState* device = Access::own(target).device;
  const graph::Array& array = Access::own(target).array;
  const Backend& work = *model_.device.backend;
  if (device != &model_.device && !(device->backend->is_host() && work.can_wait()))
    fail("out \"{}\" is on {}; it must be on the model's device, {}{}", name,
         device->backend->info().id, work.info().id, work.can_wait() ? ", or on the CPU" : "");
  if (array.layout.count() > 0 && array.layout.is_broadcast())
    fail("out \"{}\" has strides {}; its elements must not share memory", name,
         array.layout.strides);
}

Tensor ModelRun::deliver(const std::string& name, graph::Array result) {
  Tensor made = Access::tensor(std::make_shared<TensorState>(&model_.device, std::move(result)));
  const auto found = targets_.find(name);
  if (found == targets_.end()) return made;
  const Tensor& target = found->second;
  const graph::Array& source = Access::state(made).array;
  graph::Array& array = Access::state(target).array;
  if (array.dtype != source.dtype || array.layout.shape != source.layout.shape)
    fail("out \"{}\" is {} of shape {}; it must match the result, {} of shape {}", name,
         array.dtype, array.layout.shape, source.dtype, source.layout.shape);
  if (array.buffer == source.buffer) {
    array.checks = source.checks;
  } else if (share_memory_space(*Access::state(target).device, model_.device)) {
    copy_of(made, target);
  } else if (array.layout.is_row_major()) {
    made.read({static_cast<std::byte*>(target.data()),
               static_cast<size_t>(target.size() * size_of(array.dtype))});
  } else {
    copy_of(made.to(target.device()), target);
  }
  return target;
}

Model::Tensors ModelRun::results() {
  Model::Tensors named;
  for (size_t i = 0; i < is_wanted_.size(); ++i) {
    const std::string& name = model_.outputs[i].name;
    if (is_wanted_[i] && !named.contains(name))
      named.emplace(name, deliver(name, std::move(run_.outputs[i])));
  }
  return named;
}

}  // namespace tilewright::detail
