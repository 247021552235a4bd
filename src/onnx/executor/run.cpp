#include "onnx/executor/run.h"

#include "core/exhaustion.h"
#include "core/interruption.h"
#include "core/limits.h"

namespace tilewright::onnx {

Run::Run(Executor& executor, RegisterFile inputs, uint32_t seed)
    : outputs(executor.routine.outputs.size()),
      executor_(executor),
      progress_{.registers = std::move(inputs)} {
  Backend& device = executor.device();
  device.require_same_process();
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
  const std::vector<Line>& lines = executor_.routine.lines;
  if (question_) {
    answer_question();
    return true;
  }
  if (progress_.line < lines.size() && lines[progress_.line].kind == Line::Kind::grow_kv_caches) {
    before_read();
    grow_kv_caches();
    ++progress_.line;
    return true;
  }
  const std::shared_ptr<const Segment> segment = next_segment();
  const std::vector<Held*> inputs = inputs_of(*segment, progress_);
  std::vector<Held> results = launch(*segment, inputs);
  if (segment->is_final) {
    take_outputs(std::move(results));
    return false;
  }
  write_registers(*segment, inputs, results);
  if (question_) before_read();
  return true;
}

void Run::answer_question() {
  Held value = executor_.read(*question_);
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
    from_host.resize(segment.host_plan->outputs().size());
    segment.host_plan->run(arrays, from_host);
    arrays.clear();
  }
  for (Held* held : inputs) {
    if (segment.plan->uses(arrays.size())) executor_.upload(*held);
    arrays.push_back(&held->array);
  }
  std::vector<graph::Array> from_device(segment.plan->outputs().size());
  if (segment.is_final) offer_outputs(*segment.plan, from_device);
  checks_ = segment.plan->run(arrays, from_device, checks_, seconds);

  std::vector<Held> results(from_host.size() + from_device.size());
  for (size_t i = 0, hosts = 0; i < results.size(); ++i) {
    if (segment.host_plan && segment.host_outputs[i]) {
      results[i].on_host = std::move(from_host[hosts++].buffer);
    } else {
      results[i].array = std::move(from_device[i - hosts]);
    }
  }
  return results;
}

void Run::offer_outputs(const graph::Plan& plan, std::span<graph::Array> results) const {
  for (size_t i = 0, next = 0; i < outputs.size(); ++i) {
    if (executor_.routine.output_registers[i] < 0) continue;
    const graph::Array& given = outputs[i];
    const Operand& planned = plan.outputs()[next];
    if (given.buffer && given.dtype == planned.dtype && given.layout.offset == 0 &&
        given.layout.shape == planned.layout.shape && given.layout.is_row_major())
      results[next] = given;
    ++next;
  }
}

// The KV caches are among the outputs already.
void Run::take_outputs(std::vector<Held> results) {
  for (size_t i = 0, next = 0; i < outputs.size(); ++i) {
    if (executor_.routine.output_registers[i] >= 0) outputs[i] = std::move(results[next++].array);
    outputs[i].checks = checks_;
  }
}

void Run::write_registers(const Segment& segment, std::span<Held* const> inputs,
                          const std::vector<Held>& results) {
  const auto resolve = [&](const Segment::Source& source) {
    Held held = source.input >= 0 ? *inputs[source.input] : source.view;
    if (source.output >= 0) held = results[source.output];
    held.array.dtype = source.view.array.dtype;
    held.array.layout = source.view.array.layout;
    return held;
  };
  if (segment.question) question_ = resolve(*segment.question);
  questioned_register_ = segment.questioned_register;
  RegisterFile written;
  for (const auto& [number, appends, sources] : segment.writes) {
    std::vector<Held>& list = written[number];
    if (appends) list = std::move(progress_.registers[number]);
    std::ranges::transform(sources, std::back_inserter(list), resolve);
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
