#include "graph/plan.h"

#include "primitive/problem.h"

namespace tilewright::graph {

namespace {

// A loop that feeds results back and never reads them would otherwise gather checks without end.
constexpr size_t kMaxPendingChecks = 256;

void require_types(const Step& step, const Backend& backend) {
  const auto require = [&](DType type) {
    if (!backend.supports(type))
      fail("{} has no {}; convert to float32, or use another device", backend.info().id, type);
  };
  for_each_input(step, [&](const Operand& input) { require(input.dtype); });
  require(step.output.dtype);
  for (const Formula* formula : {&step.prologue, &step.epilogue}) {
    for (const Instruction& instruction : formula->code) require(instruction.type);
  }
}

}  // namespace

Plan::Plan(Schedule schedule, Backend& backend, const Choices& choices)
    : backend_(backend),
      slots_(std::move(schedule.slots)),
      outputs_(std::move(schedule.outputs)),
      checks_(std::move(schedule.checks)) {
  std::vector<ScheduledStep> steps;
  steps.reserve(schedule.steps.size());
  for (Step& step : schedule.steps) {
    require_types(step, backend);
    std::string variant = choices.variant_for(step, backend);
    steps.push_back({std::move(step), std::move(variant)});
  }
  for (const Slot& slot : slots_)
    constants_.push_back(slot.constant ? slot.constant->on(backend) : nullptr);
  program_ = backend.compile(steps);
}

void Plan::run(std::span<const Array* const> inputs, std::span<Array> outputs) const {
  // Kept between runs so that a small one allocates nothing but its results.
  thread_local std::vector<const Buffer*> buffers;
  buffers.assign(slots_.size(), nullptr);
  PendingChecks pending;
  for (size_t i = 0; i < inputs.size(); ++i) {
    buffers[i] = inputs[i]->buffer.get();
    for (const auto& check : inputs[i]->checks) {
      if (!check->passed && std::ranges::find(pending, check) == pending.end())
        pending.push_back(check);
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    Array& output = outputs[i];
    const Operand& planned = outputs_[i];
    if (!output.buffer) {
      output.buffer = backend_.allocate(slots_[planned.slot].bytes);
      output.dtype = planned.dtype;
      output.layout = planned.layout;
    }
    buffers[planned.slot] = output.buffer.get();
  }
  for (const auto& check : checks_) {
    pending.push_back(std::make_shared<PendingCheck>(backend_.allocate(slots_[check.slot].bytes),
                                                     check.before, check.after));
    buffers[check.slot] = pending.back()->offender.get();
  }
  std::vector<std::shared_ptr<Buffer>> working;
  for (size_t slot = inputs.size(); slot < slots_.size(); ++slot) {
    if (buffers[slot]) continue;
    buffers[slot] = constants_[slot]
                        ? constants_[slot].get()
                        : working.emplace_back(backend_.allocate(slots_[slot].bytes)).get();
  }

  program_->run(buffers);

  if (!pending.empty() && (backend_.is_host() || pending.size() > kMaxPendingChecks)) {
    read_checked(backend_, pending);
    pending.clear();
  }
  for (Array& output : outputs) output.checks = pending;
}

void PlanKey::add(const Array& array) {
  const Layout& layout = array.layout;
  add(static_cast<int64_t>(array.dtype) | layout.rank() << 8 | layout.offset << 16);
  for (int axis = 0; axis < layout.rank(); ++axis) {
    add(layout.shape[axis]);
    add(layout.strides[axis]);
  }
}

std::shared_ptr<Plan> PlanCache::find(const PlanKey& key) {
  const auto found = entries_.find(key.bytes());
  if (found == entries_.end()) return nullptr;
  found->second.used_at = ++clock_;
  return found->second.plan;
}

void PlanCache::insert(const PlanKey& key, std::shared_ptr<Plan> plan) {
  if (entries_.size() >= capacity_) {
    entries_.erase(std::ranges::min_element(
        entries_, {}, [](const auto& entry) { return entry.second.used_at; }));
  }
  entries_.insert_or_assign(std::string(key.bytes()), Entry{std::move(plan), ++clock_});
}

}  // namespace tilewright::graph
