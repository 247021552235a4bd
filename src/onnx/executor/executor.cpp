#include "onnx/executor/executor.h"

#include "core/interruption.h"
#include "graph/host_part.h"
#include "graph/passes.h"
#include "graph/size_lists.h"

namespace tilewright::onnx {

namespace {

// A longer answer is data, and no list of sizes.
constexpr int64_t kMaxOpenAnswer = 8;
constexpr int64_t kCopyBytes = 32 * kKiB;  // What keeping the program of a copy costs.

int64_t held_bytes(const Segment& segment) {
  int64_t bytes = segment.sizes.held_bytes();
  for (const auto* plan : {&segment.plan, &segment.host_plan})
    bytes += *plan ? (*plan)->held_bytes() : 0;
  for (const auto& constant : segment.known) bytes += constant->claim();
  return bytes;
}

// Segments with one key differ in their guards, and are numbered.
graph::PlanKey numbered(graph::PlanKey key, int64_t number) {
  key.add(number);
  return key;
}

}  // namespace

// In the order in which the segment was given them.
Opener Executor::opened(const Progress& progress, const std::vector<int>& reads) const {
  Opener opener(this);
  const auto add = [&](int64_t number, const std::vector<Held>& values, Role role) {
    opener.key.add(number << 32 | std::ssize(values));
    for (const Held& held : values) opener.note(held, role);
  };
  add(static_cast<int64_t>(progress.line), progress.answers, Role::plain);
  for (const int number : reads) {
    if (const auto found = progress.registers.find(number); found != progress.registers.end())
      add(number, found->second, routine.registers[number].role);
  }
  return opener;
}

Target Executor::target(bool is_portable) const {
  Target target{.widest_float = device_.supports(DType::f64) ? DType::f64 : DType::f32,
                .winograd = {}};
  if (std::ranges::count(choices.skipped_passes, "winograd") == 0)
    target.winograd = device_.is_host() && !is_portable ? ops::kCpuWinograd : ops::kGpuWinograd;
  target.winograd.takes_f16 =
      !device_.is_host() && std::ranges::count(device_.info().features, "matrices") == 0;
  return target;
}

graph::Schedule Executor::optimised(graph::Graph graph, bool is_portable) const {
  for (const graph::Pass& pass : graph::kPasses) {
    if (std::ranges::count(choices.skipped_passes, pass.name) == 0) pass.run(graph);
  }
  if (device_.panel_columns() > 0 && !is_portable)
    graph::pack_weights(graph, device_.panel_columns());
  return graph::Schedule(std::move(graph));
}

SizedSegment Executor::make_segment(const Progress& progress) {
  const Interruptible never(nullptr);  // The lock is held.
  const auto segment = std::make_shared<Segment>();
  std::optional<graph::Schedule> schedule;
  std::optional<graph::Schedule> host_schedule;
  SizeValues sizes;
  {
    SizeTable::Writer writer(segment->sizes);
    Opener opener(this, &writer);
    graph::Graph graph(constants_);
    graph.is_for_gpu = !device_.is_host();
    lower_segment(routine, progress, graph, *segment, opener, target(false), INT64_MAX);
    if (!segment->is_final && !device_.is_host()) {
      std::vector<bool> on_host;
      for (const Held* held : inputs_of(*segment, progress)) on_host.push_back(bool{held->on_host});
      if (auto part = graph::split_off_host_part(graph, on_host)) {
        host_schedule.emplace(std::move(part->graph));
        segment->host_outputs = std::move(part->outputs);
      }
    }
    schedule = optimised(std::move(graph), false);
    sizes = writer.hints();
  }
  static const graph::Choices kDefaults;
  if (host_schedule)
    segment->host_plan =
        std::make_unique<graph::Plan>(std::move(*host_schedule), host_, kDefaults, sizes, &plans_);
  segment->plan =
      std::make_unique<graph::Plan>(std::move(*schedule), device_, choices, sizes, &plans_);
  return {segment, std::move(sizes)};
}

SizedSegment Executor::cached_segment(const Progress& progress) {
  const std::scoped_lock lock(mutex_);
  std::vector<Latest>& kinds = latest_[progress.line];
  const auto is_kind = [&](const Latest& latest, const Segment& segment) {
    return latest.answers == progress.answers.size() && latest.segment->reads == segment.reads;
  };
  for (Latest& latest : kinds) {
    if (latest.answers != progress.answers.size()) continue;
    const Opener opener = opened(progress, latest.segment->reads);
    const bool is_latest = opener.key.bytes() == latest.key;
    if (auto sizes = is_latest ? latest.segment->sizes.evaluate(opener.symbols) : std::nullopt)
      return {latest.segment, std::move(*sizes)};
    for (int64_t number = 0;; ++number) {
      const auto segment = plans_.find<Segment>(numbered(opener.key, number));
      if (!segment) break;
      auto sizes =
          is_kind(latest, *segment) ? segment->sizes.evaluate(opener.symbols) : std::nullopt;
      if (!sizes) continue;
      latest.key = opener.key.bytes();
      return {latest.segment = segment, std::move(*sizes)};
    }
  }
  SizedSegment made = make_segment(progress);
  const Segment& segment = *made.segment;
  const Opener opener = opened(progress, segment.reads);
  const graph::PlanKey& key = opener.key;
  if (!device_.is_host()) compile_ahead(made.segment, opener.symbols);
  int64_t number = 0;
  while (plans_.find<Segment>(numbered(key, number))) ++number;
  plans_.insert(numbered(key, number), std::const_pointer_cast<Segment>(made.segment),
                held_bytes(segment));
  std::erase_if(kinds, [&](const Latest& latest) { return is_kind(latest, segment); });
  kinds.push_back({std::string(key.bytes()), progress.answers.size(), made.segment});
  return made;
}

void Executor::add_tuned(const std::map<std::string, std::string>& winners) {
  for (const auto& [signature, variant] : winners) choices.tuned[signature] = variant;
  plans_.forget(this);
  // Each matches nothing now, and keeps the packed weights until it is replaced.
  for (auto& entry : latest_) {
    for (Latest& latest : entry.second) latest.key.clear();
  }
}

Executor::Lowered Executor::lower(const Progress& progress, int64_t limit, bool is_portable) {
  const std::scoped_lock lock(mutex_);
  const Interruptible never(nullptr);
  const auto segment = std::make_shared<Segment>();
  SizeTable::Writer writer(segment->sizes);
  Opener opener(this, &writer);
  graph::Graph graph(constants_);
  graph.is_for_gpu = !device_.is_host() || is_portable;
  lower_segment(routine, progress, graph, *segment, opener, target(is_portable), limit);
  graph::Schedule schedule = optimised(std::move(graph), is_portable);
  schedule.close(writer.hints());
  return {segment, writer.hints(), std::move(schedule)};
}

void Executor::compile(Lowered& lowered) {
  const std::scoped_lock lock(mutex_);
  const Interruptible never(nullptr);
  lowered.segment->plan = std::make_unique<graph::Plan>(lowered.schedule, device_, choices);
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

Held Executor::listed(std::vector<int64_t> elements, DType dtype, const Dims& shape,
                      uint32_t open) {
  Held held = literal(graph::bytes_of(elements, dtype), dtype, Layout::row_major(shape));
  held.open.elements = open;
  held.elements = std::move(elements);
  return held;
}

Held Executor::read(const Held& held) {
  graph::Array array = held.array;
  if (held.on_host) array.buffer = held.on_host;
  const std::vector<std::byte> bytes = graph::download(held.on_host ? host_ : device_, array);
  Held known = literal(bytes, array.dtype, array.layout);
  const int64_t count = array.layout.count();
  if ((array.dtype != DType::i32 && array.dtype != DType::i64) || count < 1 ||
      count > kMaxOpenAnswer)
    return known;
  std::vector<int64_t> elements;
  for (const int64_t place : graph::places_of(known.array.layout))
    elements.push_back(
        graph::element_for(read_number(&bytes[place * size_of(array.dtype)], array.dtype)));
  if (!std::ranges::all_of(elements, Size::holds)) return known;
  return listed(std::move(elements), array.dtype, array.layout.shape, (uint32_t{1} << count) - 1);
}

std::shared_ptr<Buffer> Executor::copy_into(const graph::Array& array, const Layout& whole,
                                            int zeroed_axis) {
  graph::PlanKey key(this);
  key.add(-2 - zeroed_axis);
  key.add(array);
  key.add({nullptr, array.dtype, whole});
  auto program = plans_.find<Program>(key);
  if (!program) {
    const DType bits = unsigned_type(size_of(array.dtype));
    const Layout start{array.layout.shape, whole.strides};
    std::vector<ScheduledStep> steps = {
        {{.primitive = Copy{}, .inputs = {{0, bits, array.layout}}, .output = {1, bits, start}}}};
    if (zeroed_axis >= 0) {
      const Size before = start.shape[zeroed_axis];
      Step fill{.primitive = Map{},
                .output = {1, bits,
                           whole.sliced(zeroed_axis, before, whole.shape[zeroed_axis] - before)}};
      fill.epilogue.constant(int64_t{0}, bits);
      steps.push_back({std::move(fill)});
    }
    std::erase_if(steps,
                  [](const ScheduledStep& one) { return one.step.output.layout.count() == 0; });
    program = device_.compile(steps);
    plans_.insert(key, program, kCopyBytes, graph::PlanCache::kCheap);
  }
  auto buffer = device_.allocate(whole.end() * size_of(array.dtype));
  program->run(std::array<const Buffer*, 2>{array.buffer.get(), buffer.get()});
  return buffer;
}

}  // namespace tilewright::onnx
