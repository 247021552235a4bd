#include "graph/plan.h"

#include <future>
#include <set>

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

// What a fit holds for a step that it has lowered again, and for one that it shares.
constexpr int64_t kResizedStepBytes = 2 * kKiB;
constexpr int64_t kSharedStepBytes = 64;

constexpr int64_t kLeastSlotBytes = 64 * kKiB;
constexpr int64_t kSmallSlotBytes = 4 * kMiB;

int64_t largest_buffer(const DeviceInfo& device) {
  const auto limit = device.limits.find("max_buffer_bytes");
  return limit == device.limits.end() ? INT64_MAX : limit->second;
}

[[noreturn]] void refuse_size(int64_t bytes, const DeviceInfo& device) {
  fail(ErrorCode::out_of_memory,
       "a tensor of {} bytes is too large for {}, whose buffers hold at most {}", bytes, device.id,
       largest_buffer(device));
}

}  // namespace

void require_room(std::span<const Slot> slots, const DeviceInfo& device) {
  for (const Slot& slot : slots) {
    if (slot.bytes > largest_buffer(device)) refuse_size(slot.bytes, device);
  }
}

Plan::Plan(Schedule schedule, Backend& backend, const Choices& choices)
    : Plan(std::move(schedule), backend, choices, {}, nullptr) {}

Plan::Plan(Schedule schedule, Backend& backend, const Choices& choices, const SizeValues& first,
           PlanCache* fits)
    : backend_(backend),
      fits_(fits),
      slots_(std::move(schedule.slots)),
      is_used_(slots_.size()),
      outputs_(std::move(schedule.outputs)),
      checks_(std::move(schedule.checks)),
      held_bytes_(kPlanBytes + kStepBytes * std::ssize(schedule.steps)),
      capacities_(slots_.size()) {
  backend.require_same_process();
  find_open_sizes(schedule.steps);
  if (!open_steps_.empty()) choices_ = {choices.forced, choices.tuned};
  const std::shared_ptr<Fit> fit = sized(first);
  ++backend.plans;
  std::vector<ScheduledStep> steps;
  steps.reserve(schedule.steps.size());
  for (Step& step : schedule.steps) {
    if (!backend.supports(DType::f64) && step.uses(DType::f64))
      fail(ErrorCode::unsupported, "{} has no float64; convert to float32, or use another device",
           backend.info().id);
    for_each_input(step, [&](const Operand& input) { is_used_[input.slot] = true; });
    is_used_[step.output.slot] = true;
    steps.push_back(scheduled(std::move(step), first, choices));
  }
  latest_ = first_ = fit;
  held_bytes_ += fit->table_bytes;
  constants_.resize(slots_.size());
  if (steps.empty()) return;
  // Kernels compile while the weights are packed and uploaded.
  auto program = std::async(backend.is_host() || !backend.can_wait() || steps.size() < kManySteps
                                ? std::launch::deferred
                                : std::launch::async,
                            [&] { return backend.compile(steps); });
  // A weight that is used as it is goes first, lest a packing of it let go of it.
  for (const bool is_derived : {false, true}) {
    for (size_t i = 0; i < slots_.size(); ++i) {
      Constant* constant = slots_[i].constant.get();
      if (constant && (constant->depth() > 0) == is_derived) constants_[i] = constant->on(backend);
    }
  }
  fit->program = program.get();
  for (const Slot& slot : slots_) held_bytes_ += slot.constant ? slot.constant->claim() : 0;
}

Plan::~Plan() {
  if (fits_ && !open_sizes_.empty()) fits_->forget(this);
}

void Plan::find_open_sizes(const std::vector<Step>& steps) {
  std::set<int64_t> seen;
  int64_t found = 0;
  const auto note = [&](Size size) {
    found += size.is_open();
    if (size.is_open() && seen.insert(size.identity()).second) open_sizes_.push_back(size);
  };
  for (size_t place = 0; place < steps.size(); ++place) {
    found = 0;
    for_each_size(steps[place], note);
    if (found == 0) continue;
    open_places_.push_back(place);
    open_steps_.push_back(steps[place]);
  }
  for (const Slot& slot : slots_) {
    if (slot.kind != Slot::Kind::input) note(slot.bytes);
    if (slot.table) std::ranges::for_each(slot.table->sizes, note);
  }
  for (const Operand& output : outputs_) for_each_size(output.layout, note);
  for (const auto& check : checks_) note(check.size.value_or(0));
  fit_bytes_ = kResizedStepBytes * std::ssize(open_steps_) + kSharedStepBytes * std::ssize(steps) +
               int64_t{sizeof(Operand)} * (1 + std::ssize(outputs_));
  held_bytes_ += kStepBytes * std::ssize(open_steps_);
}

PlanKey Plan::key_of(const SizeValues& sizes) const {
  PlanKey key(this);
  for (const Size size : open_sizes_) key.add(sizes(size));
  return key;
}

ScheduledStep Plan::scheduled(Step step, const SizeValues& sizes, const Choices& choices) const {
  close_sizes(step, std::cref(sizes));
  std::string variant = choices.variant_for(step, backend_);
  return {std::move(step), std::move(variant), choices.form};
}

// All but its program.
std::shared_ptr<Plan::Fit> Plan::sized(const SizeValues& sizes) const {
  auto fit = std::make_shared<Fit>();
  const int64_t limit = largest_buffer(backend_.info());
  for (const Slot& slot : slots_) {
    if (fit->bytes.emplace_back(sizes(slot.bytes)) > limit)
      refuse_size(fit->bytes.back(), backend_.info());
  }
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    const Table* table = slots_[slot].table.get();
    if (!table) continue;
    std::vector<int64_t> values;
    for (const Size size : table->sizes) values.push_back(sizes(size));
    const Buffer& buffer = *(fit->tables[slot] = backend_.allocate(fit->bytes[slot]));
    if (fit->bytes[slot] > 0) backend_.write(buffer, table->contents(values));
    fit->table_bytes += buffer.bytes;
  }
  for (const Operand& output : outputs_)
    fit->outputs.push_back({output.slot, output.dtype, sizes(output.layout)});
  for (const auto& check : checks_)
    fit->check_ends.push_back(check.size ? text("{}{}", check.after, sizes(*check.size))
                                         : check.after);
  fit->key = key_of(sizes).bytes();
  return fit;
}

std::vector<ScheduledStep> Plan::open_steps(const SizeValues& sizes) const {
  std::vector<ScheduledStep> steps;
  steps.reserve(open_steps_.size());
  for (const Step& step : open_steps_) steps.push_back(scheduled(step, sizes, choices_));
  return steps;
}

std::shared_ptr<const Plan::Fit> Plan::fit(const SizeValues& sizes) const {
  if (open_sizes_.empty()) return first_;
  const PlanKey key = key_of(sizes);
  if (key.bytes() == first_->key) return first_;
  std::unique_lock lock(mutex_);
  if (key.bytes() == latest_->key) return latest_;
  lock.unlock();
  std::shared_ptr<Fit> found = fits_->find<Fit>(key);
  if (!found) {
    found = sized(sizes);
    if (first_->program) found->program = first_->program->resized(open_places_, open_steps(sizes));
    fits_->insert(key, found, fit_bytes_ + found->table_bytes, PlanCache::kCheap);
  }
  lock.lock();
  return latest_ = std::move(found);
}

// Small buffers only grow, by doubling. A large one wastes at most an eighth when it is made, and
// serves down to a quarter of its size.
int64_t Plan::working_bytes(size_t slot, int64_t needed) const {
  if (!slots_[slot].bytes.is_open()) return needed;
  int64_t capacity = capacities_[slot].load(std::memory_order_relaxed);
  if (needed <= capacity && capacity <= std::max(4 * needed, kSmallSlotBytes)) return capacity;
  capacity = needed <= kSmallSlotBytes ? power_above(std::max(needed, kLeastSlotBytes))
                                       : std::min(round_up(needed, power_below(needed) / 8),
                                                  largest_buffer(backend_.info()));
  capacities_[slot].store(capacity, std::memory_order_relaxed);
  return capacity;
}

PendingChecks Plan::run(const Fit& fit, std::span<const Array* const> inputs,
                        std::span<Array> outputs, PendingChecks pending,
                        std::vector<double>* seconds) const {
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
    const Operand& planned = fit.outputs[i];
    if (!output.buffer) {
      output.buffer = backend_.allocate(fit.bytes[planned.slot]);
      output.dtype = planned.dtype;
      output.layout = planned.layout;
    }
    buffers[planned.slot] = output.buffer.get();
  }
  for (size_t i = 0; const auto& check : checks_) {
    pending.push_back(std::make_shared<PendingCheck>(backend_.allocate(fit.bytes[check.slot]),
                                                     check.before, fit.check_ends[i++]));
    buffers[check.slot] = pending.back()->offender.get();
  }
  for (const auto& [slot, table] : fit.tables) buffers[slot] = table.get();
  std::vector<std::shared_ptr<Buffer>> working;
  for (size_t slot = inputs.size(); slot < slots_.size(); ++slot) {
    if (buffers[slot]) continue;
    buffers[slot] =
        constants_[slot]
            ? constants_[slot].get()
            : working.emplace_back(backend_.allocate(working_bytes(slot, fit.bytes[slot]))).get();
  }

  if (fit.program) fit.program->run(buffers);
  for (int round = 0; seconds && fit.program && round < kProfileRounds; ++round) {
    const std::vector<double> measured = fit.program->profile(buffers);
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
