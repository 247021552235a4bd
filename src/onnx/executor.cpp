#include "onnx/executor.h"

#include "core/exhaustion.h"
#include "core/interruption.h"
#include "core/limits.h"
#include "graph/host_part.h"
#include "graph/passes.h"

namespace tilewright::onnx {

namespace {

graph::PlanKey key_of(const Progress& progress, const std::vector<int>& reads) {
  graph::PlanKey key;
  const auto add = [&](int64_t number, const std::vector<Held>& values) {
    key.add(number << 32 | std::ssize(values));
    for (const Held& held : values) {
      key.add(reinterpret_cast<intptr_t>(held.constant.get()));
      key.add(held.on_host != nullptr);
      key.add(held.array);
    }
  };
  add(static_cast<int64_t>(progress.line), progress.answers);
  for (const int number : reads) {
    if (const auto found = progress.registers.find(number); found != progress.registers.end())
      add(number, found->second);
  }
  return key;
}

// The inputs of a stage's plans.
template <class AnyProgress>
auto inputs_of(const Stage& stage, AnyProgress& progress) {
  std::vector<decltype(progress.answers.data())> inputs;
  for (const int number : stage.reads) {
    const auto found = progress.registers.find(number);
    if (found == progress.registers.end()) continue;
    for (auto& held : found->second) {
      if (!held.constant) inputs.push_back(&held);
    }
  }
  return inputs;
}

}  // namespace

std::shared_ptr<Stage> Executor::make_stage(const Progress& progress, Probe* probe) {
  const Interruptible never(nullptr);  // The lock is held.
  graph::Graph graph(constants_);
  auto stage = std::make_shared<Stage>(trace(routine, progress, graph,
                                             device_.supports(DType::f64) ? DType::f64 : DType::f32,
                                             probe ? probe->limit - probe->length : INT64_MAX));
  if (!probe && !stage->is_final && !device_.is_host()) {
    std::vector<bool> on_host;
    for (const Held* held : inputs_of(*stage, progress)) on_host.push_back(bool{held->on_host});
    if (auto part = graph::split_off_host_part(graph, on_host)) {
      stage->host_plan.emplace(graph::Schedule(std::move(part->graph)), host_, graph::Choices{});
      stage->host_outputs = std::move(part->outputs);
    }
  }
  for (const graph::Pass& pass : graph::kPasses) {
    if (std::ranges::count(choices.skipped_passes, pass.name) == 0) pass.run(graph);
  }
  if (device_.panel_columns() > 0 && !(probe && probe->is_portable))
    graph::pack_weights(graph, device_.panel_columns());
  graph::Schedule schedule(std::move(graph));
  if (!probe || probe->mode != Probe::Mode::plan)
    stage->plan.emplace(probe ? graph::Schedule(schedule) : std::move(schedule), device_, choices);
  if (probe) probe->legs.push_back({std::move(schedule)});  // NOLINT(bugprone-use-after-move)
  return stage;
}

std::shared_ptr<Stage> Executor::find_stage(const Progress& progress) {
  std::vector<std::vector<int>>& lists = reads_[progress.line];
  for (const std::vector<int>& reads : lists) {
    auto stage = stages_.find(key_of(progress, reads));
    if (stage && stage->reads == reads) return stage;
  }
  auto stage = make_stage(progress, nullptr);
  if (std::ranges::find(lists, stage->reads) == lists.end()) lists.push_back(stage->reads);
  stages_.insert(key_of(progress, stage->reads), stage);
  return stage;
}

Held Executor::literal(std::span<const std::byte> bytes, DType dtype, Layout layout) {
  const std::scoped_lock lock(mutex_);
  layout.offset -= layout.first();
  return {{nullptr, dtype, layout}, constants_.literal(bytes)};
}

void Executor::upload(Held& held) {
  if (held.array.buffer || !held.on_host) return;
  const int64_t bytes = held.array.layout.end() * size_of(held.array.dtype);
  auto buffer = device_.allocate(bytes);
  if (bytes > 0)
    device_.write(
        *buffer, {static_cast<const std::byte*>(held.on_host->handle), static_cast<size_t>(bytes)});
  held.array.buffer = std::move(buffer);
}

Held Executor::answer(const Held& question) {
  graph::Array array = question.array;
  if (question.on_host) array.buffer = question.on_host;
  return literal(graph::download(question.on_host ? host_ : device_, array), array.dtype,
                 array.layout);
}

Run Executor::start(std::vector<Held> inputs, Probe* probe) {
  device_.require_same_process();
  Run run{.probe = probe, .outputs = std::vector<graph::Array>(routine.outputs.size())};
  for (int number = 0; Held& input : inputs) {
    if (probe) upload(input);
    run.progress.registers[number++].push_back(std::move(input));
  }
  if (routine.entropy >= 0) {
    // A run can draw this many times before it meets the next one's numbers.
    const uint32_t first = probe ? 0 : runs_++ * 0x10001U;
    const auto buffer = device_.allocate(sizeof first);
    device_.write(*buffer, std::as_bytes(std::span(&first, 1)));
    run.progress.registers[routine.entropy] = {{{buffer, DType::u32, {}}}};
  }
  return run;
}

bool Executor::advance(Run& run) {
  Probe* const probe = run.probe;
  Progress& progress = run.progress;
  const bool is_planning = probe && probe->mode == Probe::Mode::plan;
  if (run.question && !is_planning) {
    Held value = answer(*run.question);
    if (run.questioned_register >= 0) {
      progress.registers[run.questioned_register] = {std::move(value)};
    } else {
      progress.answers.push_back(std::move(value));
    }
    run.question.reset();
    return true;
  }
  if (run.question || (probe && probe->length >= probe->limit)) {
    probe->progress = std::move(progress);
    run.outputs.clear();
    return false;
  }
  if (progress.line >= routine.lines.size() ||
      routine.lines[progress.line].kind != Line::Kind::grow_caches)
    return run_stage(run);
  if (probe && !probe->legs.empty()) probe->legs.back().wait = progress.line;
  grow_caches(progress, run.outputs, is_planning);
  ++progress.line;
  return true;
}

std::vector<Held> Executor::run_plans(const Stage& stage, std::span<Held* const> given, Run& run) {
  std::vector<const graph::Array*> arrays;
  std::vector<graph::Array> from_host;
  if (stage.host_plan) {
    std::vector<graph::Array> twins;
    twins.reserve(given.size());
    for (const Held* held : given) arrays.push_back(&twins.emplace_back(held->on_host));
    from_host.resize(stage.host_plan->outputs().size());
    stage.host_plan->run(arrays, from_host);
    arrays.clear();
  }
  for (Held* held : given) {
    if (stage.plan->uses(arrays.size())) upload(*held);
    arrays.push_back(&held->array);
  }
  std::vector<graph::Array> from_device(stage.plan->outputs().size());
  const bool is_timed = run.probe && run.probe->mode == Probe::Mode::time;
  run.checks = stage.plan->run(arrays, from_device, run.checks,
                               is_timed ? &run.probe->legs.back().seconds : nullptr);

  std::vector<Held> results(from_host.size() + from_device.size());
  for (size_t i = 0, hosts = 0; i < results.size(); ++i) {
    if (stage.host_plan && stage.host_outputs[i]) {
      results[i].on_host = std::move(from_host[hosts++].buffer);
    } else {
      results[i].array = std::move(from_device[i - hosts]);
    }
  }
  return results;
}

bool Executor::run_stage(Run& run) {
  Probe* const probe = run.probe;
  Progress& progress = run.progress;
  const bool is_planning = probe && probe->mode == Probe::Mode::plan;
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Stage> stage =
      probe ? make_stage(progress, probe) : find_stage(progress);
  lock.unlock();

  const std::vector<Held*> given = inputs_of(*stage, progress);
  std::vector<Held> results = is_planning
                                  ? std::vector<Held>(probe->legs.back().schedule.outputs.size())
                                  : run_plans(*stage, given, run);
  if (probe && stage->length > 0)
    std::tie(probe->length, probe->last) = std::pair(probe->length + stage->length, stage->last);
  if (stage->is_final) {
    for (size_t i = 0, next = 0; i < run.outputs.size(); ++i) {
      if (routine.output_registers[i] >= 0) run.outputs[i] = std::move(results[next++].array);
      run.outputs[i].checks = run.checks;
    }
    return false;
  }

  const auto resolve = [&](const Stage::Source& source) {
    Held held = source.input >= 0 ? *given[source.input] : source.view;
    if (source.output >= 0) held = results[source.output];
    held.array.dtype = source.view.array.dtype;
    held.array.layout = source.view.array.layout;
    return held;
  };
  if (stage->question) run.question = resolve(*stage->question);
  run.questioned_register = stage->questioned_register;
  std::map<int, std::vector<Held>> written;
  for (const auto& [number, appends, sources] : stage->writes) {
    std::vector<Held>& list = written[number];
    if (appends) list = std::move(progress.registers[number]);
    std::ranges::transform(sources, std::back_inserter(list), resolve);
    if (std::ssize(list) > kMaxValues) fail("a sequence holds at most {} tensors", kMaxValues);
  }
  written.merge(progress.registers);
  progress.registers = std::move(written);
  progress.line = stage->next;
  std::erase_if(progress.registers,
                [&](const auto& entry) { return !routine.is_live(entry.first, progress.line); });
  if (stage->length > 0 || stage->questioned_register >= 0) progress.answers.clear();
  if (run.question && probe) probe->legs.back().wait = progress.line;
  return true;
}

std::vector<graph::Array> Executor::finish(Run run) {
  reporting_exhaustion([&] {
    while (advance(run)) Interruptible::poll();
  });
  return std::move(run.outputs);
}

}  // namespace tilewright::onnx
