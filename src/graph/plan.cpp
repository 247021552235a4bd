#include "graph/plan.h"

#include <future>

#include "core/arithmetic.h"

namespace tilewright::graph {

namespace {

// A loop that feeds results back and never reads them would otherwise gather checks without end.
constexpr size_t kMaxPendingChecks = 256;

constexpr int kProfileRounds = 5;
// With fewer steps, a thread costs more than it saves.
constexpr size_t kManySteps = 16;

// A step is a kernel on the CPU, and arguments and bind groups on a GPU. A plan's own share also
// stands for the driver's objects, of which there must not be very many.
constexpr int64_t kStepBytes = 4 * kKiB;
constexpr int64_t kPlanBytes = 32 * kKiB;

}  // namespace

void require_room(std::span<const Slot> slots, const DeviceInfo& device) {
  const auto limit = device.limits.find("max_buffer_bytes");
  for (const Slot& slot : slots) {
    if (limit != device.limits.end() && slot.bytes > limit->second)
      fail(ErrorCode::out_of_memory,
           "a tensor of {} bytes is too large for {}, whose buffers hold at most {}", slot.bytes,
           device.id, limit->second);
  }
}

Plan::Plan(Schedule schedule, Backend& backend, const Choices& choices)
    : backend_(backend),
      slots_(std::move(schedule.slots)),
      is_used_(slots_.size()),
      outputs_(std::move(schedule.outputs)),
      checks_(std::move(schedule.checks)),
      held_bytes_(kPlanBytes + kStepBytes * std::ssize(schedule.steps)) {
  backend.require_same_process();
  require_room(slots_, backend.info());
  ++backend.plans;
  std::vector<ScheduledStep> steps;
  steps.reserve(schedule.steps.size());
  for (Step& step : schedule.steps) {
    if (!backend.supports(DType::f64) && step.uses(DType::f64))
      fail(ErrorCode::unsupported, "{} has no float64; convert to float32, or use another device",
           backend.info().id);
    for_each_input(step, [&](const Operand& input) { is_used_[input.slot] = true; });
    is_used_[step.output.slot] = true;
    std::string variant = choices.variant_for(step, backend);
    steps.push_back({std::move(step), std::move(variant)});
  }
  if (steps.empty()) {
    constants_.resize(slots_.size());
    return;
  }
  // Kernels compile while the weights are packed and uploaded.
  auto program = std::async(backend.is_host() || !backend.can_wait() || steps.size() < kManySteps
                                ? std::launch::deferred
                                : std::launch::async,
                            [&] { return backend.compile(steps); });
  for (const Slot& slot : slots_)
    constants_.push_back(slot.constant ? slot.constant->on(backend) : nullptr);
  program_ = program.get();
  for (const Slot& slot : slots_) held_bytes_ += slot.constant ? slot.constant->claim() : 0;
}

PendingChecks Plan::run(std::span<const Array* const> inputs, std::span<Array> outputs,
                        PendingChecks pending, std::vector<double>* seconds) const {
  backend_.require_same_process();
  // Kept between runs so that a small one allocates nothing but its results. A signal handler may
  // start another meanwhile.
  thread_local std::vector<const Buffer*> spare;
  std::vector<const Buffer*> buffers = std::move(spare);
  buffers.assign(slots_.size(), nullptr);
  std::erase_if(pending, [](const auto& check) { return check->passed.load(); });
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

  if (program_) program_->run(buffers);
  for (int round = 0; seconds && program_ && round < kProfileRounds; ++round) {
    const std::vector<double> measured = program_->profile(buffers);
    if (round == 0) *seconds = measured;
    std::ranges::transform(*seconds, measured, seconds->begin(), std::ranges::min);
  }

  spare = std::move(buffers);

  if (!pending.empty() &&
      (backend_.is_host() || (pending.size() > kMaxPendingChecks && backend_.can_wait()))) {
    read_checked(backend_, pending);
    pending.clear();
  }
  for (Array& output : outputs) output.checks = pending;
  return pending;
}

}  // namespace tilewright::graph
