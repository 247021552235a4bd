#include "onnx/executor/executor.h"

#include "core/interruption.h"
#include "graph/host_part.h"
#include "graph/passes.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

graph::PlanKey key_of(const Executor* owner, const Progress& progress,
                      const std::vector<int>& reads) {
  graph::PlanKey key(owner);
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

int64_t held_bytes(const Segment& segment) {
  int64_t bytes = 0;
  for (const auto* plan : {&segment.plan, &segment.host_plan})
    bytes += *plan ? (*plan)->held_bytes() : 0;
  for (const auto& constant : segment.known) bytes += constant->claim();
  return bytes;
}

}  // namespace

Target Executor::target(bool is_portable) const {
  return {.widest_float = device_.supports(DType::f64) ? DType::f64 : DType::f32,
          .has_integer_gemm = device_.has_integer_gemm() && !is_portable};
}

graph::Schedule Executor::optimised(graph::Graph graph, bool is_portable) const {
  for (const graph::Pass& pass : graph::kPasses) {
    if (std::ranges::count(choices.skipped_passes, pass.name) == 0) pass.run(graph);
  }
  if (device_.panel_columns() > 0 && !is_portable)
    graph::pack_weights(graph, device_.panel_columns());
  return graph::Schedule(std::move(graph));
}

std::shared_ptr<Segment> Executor::make_segment(const Progress& progress) {
  const Interruptible never(nullptr);  // The lock is held.
  graph::Graph graph(constants_);
  auto segment =
      std::make_shared<Segment>(lower_segment(routine, progress, graph, target(false), INT64_MAX));
  if (!segment->is_final && !device_.is_host()) {
    std::vector<bool> on_host;
    for (const Held* held : inputs_of(*segment, progress)) on_host.push_back(bool{held->on_host});
    if (auto part = graph::split_off_host_part(graph, on_host)) {
      segment->host_plan.emplace(graph::Schedule(std::move(part->graph)), host_, graph::Choices{});
      segment->host_outputs = std::move(part->outputs);
    }
  }
  segment->plan.emplace(optimised(std::move(graph), false), device_, choices);
  return segment;
}

std::shared_ptr<const Segment> Executor::cached_segment(const Progress& progress) {
  const std::scoped_lock lock(mutex_);
  std::vector<Latest>& kinds = latest_[progress.line];
  const auto is_kind = [&](const Latest& latest, const Segment& segment) {
    return latest.answers == progress.answers.size() && latest.segment->reads == segment.reads;
  };
  for (Latest& latest : kinds) {
    if (latest.answers != progress.answers.size()) continue;
    const graph::PlanKey key = key_of(this, progress, latest.segment->reads);
    const auto segment = plans_.find<Segment>(key);
    if (key.bytes() == latest.key) return latest.segment;
    if (!segment || !is_kind(latest, *segment)) continue;
    latest.key = key.bytes();
    return latest.segment = segment;
  }
  const auto segment = make_segment(progress);
  const graph::PlanKey key = key_of(this, progress, segment->reads);
  plans_.insert(key, segment, held_bytes(*segment));
  std::erase_if(kinds, [&](const Latest& latest) { return is_kind(latest, *segment); });
  kinds.push_back({std::string(key.bytes()), progress.answers.size(), segment});
  return segment;
}

Executor::Lowered Executor::lower(const Progress& progress, int64_t limit, bool is_portable) {
  const std::scoped_lock lock(mutex_);
  const Interruptible never(nullptr);
  graph::Graph graph(constants_);
  Segment segment = lower_segment(routine, progress, graph, target(is_portable), limit);
  return {std::move(segment), optimised(std::move(graph), is_portable)};
}

void Executor::compile(Lowered& lowered) {
  const std::scoped_lock lock(mutex_);
  const Interruptible never(nullptr);
  lowered.segment.plan.emplace(lowered.schedule, device_, choices);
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

Held Executor::read(const Held& held) {
  graph::Array array = held.array;
  if (held.on_host) array.buffer = held.on_host;
  return literal(graph::download(held.on_host ? host_ : device_, array), array.dtype, array.layout);
}

std::vector<Number> Executor::numbers(const Held& constant) {
  const std::scoped_lock lock(mutex_);
  return constant.constant->numbers(constant.array.dtype, constant.array.layout);
}

graph::Array Executor::with_capacity(const graph::Array& cache, int64_t capacity) {
  graph::PlanKey key(this);
  key.add(-capacity);
  key.add(cache);
  std::unique_lock lock(mutex_);
  auto segment = plans_.find<Segment>(key);
  if (!segment) {
    graph::Graph graph(constants_);
    const Value padded =
        ops::pad_to(graph.input(cache.dtype, cache.layout), KvCache::kPositions, capacity);
    graph.output(padded, Layout::row_major(padded.shape()));
    segment = std::make_shared<Segment>();
    segment->plan.emplace(graph::Schedule(std::move(graph)), device_, choices);
    plans_.insert(key, segment, held_bytes(*segment));
  }
  lock.unlock();
  graph::Array result;
  segment->plan->run(std::array{&cache}, {&result, 1});
  return result;
}

}  // namespace tilewright::onnx
