#include "onnx/executor.h"

#include "graph/passes.h"

namespace tilewright::onnx {

namespace {

graph::PlanKey key_of(const Progress& progress, const std::vector<int>& reads) {
  graph::PlanKey key;
  const auto add = [&](int64_t number, const std::vector<Held>& values) {
    key.add(number << 32 | std::ssize(values));
    for (const Held& held : values) {
      key.add(reinterpret_cast<intptr_t>(held.constant.get()));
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

}  // namespace

std::shared_ptr<Stage> Executor::make_stage(const Progress& progress, Probe* probe) {
  graph::Graph graph(constants_);
  auto stage = std::make_shared<Stage>(trace(routine, progress, graph,
                                             device_.supports(DType::f64) ? DType::f64 : DType::f32,
                                             probe ? probe->limit - probe->length : INT64_MAX));
  for (const graph::Pass& pass : graph::kPasses) {
    if (std::ranges::count(choices.skipped_passes, pass.name) == 0) pass.run(graph);
  }
  if (device_.panel_columns() > 0 && !(probe && probe->is_portable))
    graph::pack_weights(graph, device_.panel_columns());
  graph::Schedule schedule(std::move(graph));
  if (probe) probe->legs.push_back({schedule});
  if (!probe || probe->mode != Probe::Mode::plan)
    stage->plan.emplace(std::move(schedule), device_, choices);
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

Held Executor::answer(const Held& question) {
  graph::Array array = question.array;
  if (question.on_host) array.buffer = std::make_shared<Buffer>(*question.on_host);
  return literal(graph::download(question.on_host ? host_ : device_, array), array.dtype,
                 array.layout);
}

std::vector<graph::Array> Executor::run(std::vector<Held> inputs, Probe* probe) {
  const bool is_planning = probe && probe->mode == Probe::Mode::plan;
  Progress progress;
  for (int number = 0; Held& input : inputs)
    progress.registers[number++].push_back(std::move(input));
  if (routine.entropy >= 0) {
    // A run can draw this many times before it meets the next one's numbers.
    const uint32_t start = probe ? 0 : runs_++ * 0x10001U;
    const auto buffer = device_.allocate(sizeof start);
    device_.write(*buffer, std::as_bytes(std::span(&start, 1)));
    progress.registers[routine.entropy] = {{{buffer, DType::u32, {}}}};
  }

  std::vector<graph::Array> outputs(routine.outputs.size());
  graph::PendingChecks checks;
  while (!probe || probe->length < probe->limit) {
    if (progress.line < routine.lines.size() &&
        routine.lines[progress.line].kind == Line::Kind::grow_caches) {
      if (probe && !probe->legs.empty()) probe->legs.back().wait = progress.line;
      grow_caches(progress, outputs, is_planning);
      ++progress.line;
    }
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const Stage> stage =
        probe ? make_stage(progress, probe) : find_stage(progress);
    lock.unlock();

    std::vector<const Held*> given;
    std::vector<const graph::Array*> arrays;
    for (const int number : stage->reads) {
      for (const Held& held : progress.registers[number]) {
        if (!held.constant) arrays.push_back(&given.emplace_back(&held)->array);
      }
    }
    std::vector<graph::Array> results(is_planning ? probe->legs.back().schedule.outputs.size()
                                                  : stage->plan->outputs().size());
    if (!is_planning)
      checks = stage->plan->run(
          arrays, results, checks,
          probe && probe->mode == Probe::Mode::time ? &probe->legs.back().seconds : nullptr);
    if (probe && stage->length > 0)
      std::tie(probe->length, probe->last) = std::pair(probe->length + stage->length, stage->last);
    if (stage->is_final) {
      for (size_t i = 0, next = 0; i < outputs.size(); ++i) {
        if (routine.output_registers[i] >= 0) outputs[i] = std::move(results[next++]);
        outputs[i].checks = checks;
      }
      return outputs;
    }

    const auto resolve = [&](const Stage::Source& source) {
      Held held = source.input >= 0 ? *given[source.input] : source.view;
      if (source.output >= 0) held.array = results[source.output];
      held.array.dtype = source.view.array.dtype;
      held.array.layout = source.view.array.layout;
      return held;
    };
    const std::optional<Held> question =
        stage->question ? std::optional(resolve(*stage->question)) : std::nullopt;
    std::map<int, std::vector<Held>> written;
    for (const auto& [number, sources] : stage->writes)
      std::ranges::transform(sources, std::back_inserter(written[number]), resolve);
    written.merge(progress.registers);
    progress.registers = std::move(written);
    progress.line = stage->next;
    std::erase_if(progress.registers,
                  [&](const auto& entry) { return !routine.is_live(entry.first, progress.line); });
    if (stage->length > 0 || stage->questioned_register >= 0) progress.answers.clear();
    if (!question) continue;
    if (probe) probe->legs.back().wait = progress.line;
    if (is_planning) break;
    if (stage->questioned_register >= 0) {
      progress.registers[stage->questioned_register] = {answer(*question)};
    } else {
      progress.answers.push_back(answer(*question));
    }
  }
  probe->progress = std::move(progress);
  return {};
}

}  // namespace tilewright::onnx
