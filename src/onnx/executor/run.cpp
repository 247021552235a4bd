#include "onnx/executor/run.h"

#include "core/exhaustion.h"
#include "core/interruption.h"
#include "core/limits.h"

namespace tilewright::onnx {

namespace {

// A loop's state that has changed its shape will change it again.
void open_changed_axes(const std::vector<Held>& before, std::vector<Held>& after) {
  if (before.size() != 1 || after.size() != 1) return;
  const Sizes& old = before[0].array.layout.shape;
  const Sizes& shape = after[0].array.layout.shape;
  for (int axis = 0; old.size() == shape.size() && axis < shape.size(); ++axis)
    after[0].open.shape |= uint32_t{old[axis] != shape[axis] && after[0].open.elements == 0}
                           << axis;
}

}  // namespace

Run::Run(Executor& executor, RegisterFile inputs, uint32_t seed)
    : outputs(executor.routine.outputs.size()),
      executor_(executor),
      progress_{.registers = std::move(inputs)} {
  Backend& device = executor.device();
  device.require_same_process();
  for (size_t number = 0; number < executor.routine.inputs.size(); ++number) {
    Held& input = progress_.registers.at(static_cast<int>(number))[0];
    input.open = Openness::of_input(input.array.layout, open_axes(executor.routine.inputs[number]));
  }
  if (executor.routine.entropy < 0) return;
  const auto buffer = device.allocate(sizeof seed);
  device.write(*buffer, std::as_bytes(std::span(&seed, 1)));
  progress_.registers[executor.routine.entropy] = {{{buffer, DType::u32, {}}}};
}

void Run::finish() {
  reporting_exhaustion([&] {
    while (advance()) Interruptible::poll();
  });
}

bool Run::advance() {
  if (question_) {
    answer_question();
    return true;
  }
  auto [segment, sizes] = next_segment();
  sizes_ = std::move(sizes);
  const std::vector<Held*> inputs = inputs_of(*segment, progress_);
  std::vector<Held> results = launch(*segment, inputs);
  if (segment->is_final) {
    take_outputs(*segment, inputs, results);
    return false;
  }
  write_registers(*segment, inputs, results);
  if (question_) before_read();
  return true;
}

void Run::answer_question() {
  Held value = read(*question_);
  if (questioned_register_ >= 0) {
    progress_.registers[questioned_register_] = {std::move(value)};
  } else {
    progress_.answers.push_back(std::move(value));
  }
  question_.reset();
}

std::vector<Held> Run::run_plans(const Segment& segment, std::span<Held* const> inputs,
                                 std::vector<double>* seconds) {
  std::vector<const graph::Array*> arrays;
  std::vector<graph::Array> from_host;
  if (segment.host_plan) {
    std::vector<graph::Array> twins;
    twins.reserve(inputs.size());
    for (const Held* held : inputs) arrays.push_back(&twins.emplace_back(held->on_host));
    const auto fit = segment.host_plan->fit(sizes_);
    from_host.resize(fit->outputs.size());
    segment.host_plan->run(*fit, arrays, from_host);
    arrays.clear();
  }
  const auto fit = segment.plan->fit(sizes_);
  for (Held* held : inputs) {
    const bool is_used = segment.plan->uses(arrays.size());
    if (is_used) executor_.upload(*held);
    arrays.push_back(is_used ? &held->array : nullptr);
  }
  std::vector<Held> results;
  results.reserve(segment.growths.size() + from_host.size() + fit->outputs.size());
  for (const graph::Growth& growth : segment.growths) {
    graph::Array whole =
        grown(*inputs[growth.input], growth, std::span(arrays).first(inputs.size()));
    arrays.push_back(&results.emplace_back(std::move(whole)).array);
  }
  // One that is not used may still carry checks.
  for (size_t i = 0; i < inputs.size(); ++i) arrays[i] = &inputs[i]->array;
  std::vector<graph::Array> from_device(fit->outputs.size());
  if (segment.is_final) offer_outputs(segment, from_device);
  checks_ = segment.plan->run(*fit, arrays, from_device, checks_, seconds);

  for (size_t i = 0, hosts = 0; i < from_host.size() + from_device.size(); ++i) {
    if (segment.host_plan && segment.host_outputs[i]) {
      results.emplace_back().on_host = std::move(from_host[hosts++].buffer);
    } else {
      results.push_back({std::move(from_device[i - hosts])});
    }
  }
  return results;
}

void Run::offer_outputs(const Segment& segment, std::span<graph::Array> results) const {
  for (size_t i = 0, next = 0; i < outputs.size(); ++i) {
    if (executor_.routine.output_registers[i] < 0) continue;
    const graph::Array& given = outputs[i];
    const Segment::Source& planned = segment.outputs[next++];
    if (given.buffer && planned.output >= 0 && given.dtype == planned.view.array.dtype &&
        given.layout.offset == 0 && given.layout.shape == sizes_(planned.view.array.layout).shape &&
        given.layout.is_row_major())
      results[planned.output] = given;
  }
}

Held Run::resolve(const Segment& segment, const Segment::Source& source,
                  std::span<Held* const> inputs, const std::vector<Held>& results) const {
  const auto& [array, open] = std::tie(source.view.array, source.view.open);
  if (!source.elements.empty()) {
    std::vector<int64_t> elements;
    for (const Size element : source.elements) elements.push_back(sizes_(element));
    return executor_.listed(std::move(elements), array.dtype, array.layout.shape, open.elements);
  }
  const Held* origin = source.input >= 0 ? inputs[source.input] : &source.view;
  if (source.growth >= 0) origin = &results[source.growth];
  if (source.output >= 0) origin = &results[segment.growths.size() + source.output];
  Held held = *origin;
  held.array.dtype = array.dtype;
  held.array.layout = sizes_(array.layout);
  held.open = open;
  return held;
}

void Run::take_outputs(const Segment& segment, std::span<Held* const> inputs,
                       std::vector<Held>& results) {
  for (size_t i = 0, next = 0; i < outputs.size(); ++i) {
    if (executor_.routine.output_registers[i] < 0) continue;
    const Segment::Source& source = segment.outputs[next++];
    if (source.output >= 0) {
      outputs[i] = std::move(results[segment.growths.size() + source.output].array);
    } else {
      outputs[i] = as_output(resolve(segment, source, inputs, results));
    }
    outputs[i].checks = checks_;
  }
}

void Run::write_registers(const Segment& segment, std::span<Held* const> inputs,
                          const std::vector<Held>& results) {
  const auto resolve = [&](const Segment::Source& source) {
    return this->resolve(segment, source, inputs, results);
  };
  if (segment.question) question_ = resolve(*segment.question);
  questioned_register_ = segment.questioned_register;
  RegisterFile written;
  for (const auto& [number, appends, sources] : segment.writes) {
    std::vector<Held>& list = written[number];
    if (appends) list = std::move(progress_.registers[number]);
    std::ranges::transform(sources, std::back_inserter(list), resolve);
    if (executor_.routine.registers[number].role == Role::carried)
      open_changed_axes(progress_.registers[number], list);
    if (std::ssize(list) > kMaxValues) fail("a sequence holds at most {} tensors", kMaxValues);
  }
  written.merge(progress_.registers);
  progress_.registers = std::move(written);
  progress_.line = segment.next;
  std::erase_if(progress_.registers, [&](const auto& entry) {
    return !executor_.routine.is_live(entry.first, progress_.line);
  });
  if (segment.length > 0 || segment.questioned_register >= 0) progress_.answers.clear();
}

}  // namespace tilewright::onnx
