#include "api/model_state.h"

#include <set>

#include "api/signature.h"
#include "core/exhaustion.h"
#include "core/pending.h"
#include "primitive/buffer_pool.h"

namespace tilewright::detail {

constexpr int64_t kMaxRepeated = 100'000;  // A loop may never end.

onnx::File parse_model(onnx::Bytes bytes, const onnx::Origin& origin, std::string_view title) try {
  const auto read = [&] { return onnx::read_file(bytes, origin); };
  return reporting_exhaustion([&] { return failing_as(ErrorCode::invalid_model, read); });
} catch (const Error& error) {
  fail(error.code(), "cannot load {} as an ONNX model: {}", title, error.what());
}

ModelState::ModelState(const onnx::File& file, DeviceState& target, uint32_t seed)
    : release{*target.backend},
      device(target),
      external_files(file.external_files.begin(), file.external_files.end()),
      metadata(file.metadata),
      denotations(file.denotations),
      executor(reporting_exhaustion([&] { return onnx::flatten(file, *target.backend, seed); }),
               *target.backend, *host_device().backend, target.current_choices(), target.plans),
      outputs(executor.routine.outputs) {
  if (!file.untyped_outputs.empty()) find_output_types(file.untyped_outputs);
}

ModelState::Release::~Release() {
  try {
    backend.pool().release_idle();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next call reports it
  }
}

// From a plan with open sizes of 1. Where there is none, they are described as float32, and a run
// still gives each its own type.
void ModelState::find_output_types(const std::set<std::string>& names) try {
  onnx::DryRun run(executor, placeholders({}), most_lines(), false);
  run.finish();
  for (size_t i = 0; i < run.outputs.size(); ++i) {
    if (names.contains(outputs[i].name)) outputs[i].dtype = run.outputs[i].dtype;
  }
} catch (const Error&) {    // NOLINT(bugprone-empty-catch)
} catch (const Pending&) {  // NOLINT(bugprone-empty-catch)
}

onnx::RegisterFile ModelState::registers_for(const Model::Tensors& inputs) {
  const std::vector<ValueInfo>& wanted = executor.routine.inputs;
  const auto is_given = [&](const ValueInfo& input) { return inputs.contains(input.name); };
  const std::vector<ValueInfo>& optional = executor.routine.optional_inputs;
  const auto extra = inputs.size() > wanted.size() ? std::ranges::count_if(optional, is_given) : 0;
  if (std::ssize(inputs) != std::ssize(wanted) + extra || !std::ranges::all_of(wanted, is_given)) {
    for (const auto& [name, tensor] : inputs) {
      if (std::ranges::count(optional, name, &ValueInfo::name) == 0)
        place_of(wanted, name, "input");
    }
    const ValueInfo& missing = *std::ranges::find_if_not(wanted, is_given);
    fail("input \"{}\" is missing; the model wants {}", missing.name, describe(missing));
  }
  onnx::RegisterFile registers;
  for (int number = 0; const ValueInfo& input : wanted)
    registers[number++].push_back(hold(input, inputs.at(input.name)));
  for (size_t i = 0; extra > 0 && i < optional.size(); ++i) {
    if (is_given(optional[i]))
      registers[executor.routine.optional_registers[i]].push_back(
          hold(optional[i], inputs.at(optional[i].name)));
  }
  return registers;
}

onnx::Held ModelState::hold(const ValueInfo& input, const Tensor& tensor) {
  const DeviceState* home = Access::state(tensor).device;
  const graph::Array& array = Access::state(tensor).array;
  require_match(input, array.dtype, array.layout.shape);
  if (home->backend->is_host() && !device.backend->is_host() && array.layout.is_row_major() &&
      array.layout.offset == 0)
    return {{nullptr, array.dtype, Layout::row_major(array.layout.shape)}, {}, array.buffer};
  return {Access::state(as_input(tensor, device)).array};
}

std::shared_ptr<onnx::Executor> ModelState::executor_for(const std::vector<bool>& is_wanted) {
  // Each holds a copy of the routine, and a program asks for a few.
  constexpr size_t kKeptSelections = 32;
  if (std::ranges::find(is_wanted, false) == is_wanted.end()) return nullptr;
  const std::scoped_lock lock(mutex_);
  if (const auto found = selections_.find(is_wanted); found != selections_.end())
    return found->second;
  auto made = std::make_shared<onnx::Executor>(onnx::pruned(executor.routine, is_wanted), executor);
  if (selections_.size() == kKeptSelections) selections_.erase(selections_.begin());
  return selections_[is_wanted] = made;
}

onnx::RegisterFile ModelState::placeholders(const Model::Shapes& shapes) const {
  onnx::RegisterFile inputs;
  for (int number = 0; const Dims& shape : complete_shapes(executor.routine.inputs, shapes)) {
    inputs[number] = {{{nullptr, executor.routine.inputs[number].dtype, Layout::row_major(shape)}}};
    ++number;
  }
  return inputs;
}

int64_t ModelState::most_lines() const { return std::ssize(executor.routine.lines) + kMaxRepeated; }

onnx::Trace ModelState::plan(const Model::Shapes& shapes, bool is_portable) {
  onnx::DryRun run(executor, placeholders(shapes), most_lines(), is_portable);
  run.finish();
  if (run.lines >= most_lines())
    fail("the model's loops repeat more than {} nodes, which is too many to list", kMaxRepeated);
  return std::move(run.trace);
}

std::vector<Step> ModelState::steps_for(const Model::Shapes& shapes, bool is_portable) {
  std::vector<Step> steps;
  for (onnx::TracedSegment& segment : plan(shapes, is_portable))
    std::ranges::move(segment.schedule.steps, std::back_inserter(steps));
  return steps;
}

Explanation ModelState::explain(const onnx::Trace& trace) const {
  const std::vector<onnx::Line>& lines = executor.routine.lines;
  Explanation explanation;
  std::set<const graph::Constant*> weights;
  for (const auto& [schedule, seconds, wait] : trace) {
    graph::require_room(schedule.slots, device.backend->info());
    int64_t bytes = 0;
    for (size_t i = 0; const Step& step : schedule.steps) {
      std::vector<std::string> nodes;
      for (const int label : schedule.labels[i++]) {
        if (nodes.empty() || nodes.back() != lines[label].name) nodes.push_back(lines[label].name);
      }
      const StepReport kernels = report(step);
      bytes = std::max(bytes, kernels.scratch_bytes);
      for (const std::string& variant : kernels.dispatches)
        explanation.dispatches.push_back(
            {std::string(step.name()), variant, step.output.layout.shape.to_vector(), nodes});
    }
    if (wait)
      explanation.dispatches.push_back(
          {"wait", "the host reads a size or a condition", {}, {lines[*wait].name}});
    for (const graph::Slot& slot : schedule.slots) {
      if (!slot.constant) bytes += slot.bytes;
      if (slot.constant && weights.insert(slot.constant.get()).second)
        explanation.weight_bytes += slot.bytes;
    }
    explanation.peak_bytes = std::max(explanation.peak_bytes, bytes);
  }
  explanation.peak_bytes += explanation.weight_bytes;
  return explanation;
}

}  // namespace tilewright::detail
