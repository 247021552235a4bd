#include "graph/tuner.h"

#include <cmath>
#include <utility>

#include "primitive/buffer_pool.h"

namespace tilewright::graph {

namespace {

// Waiting for a device can take longer than many kernels, so a batch must outlast it by far.
constexpr double kBatchSeconds = 0.01;
constexpr double kOvershoot = 1.25, kMostGrowth = 16;  // Of a batch that was too short.
constexpr int kRounds = 3, kLeastRounds = 2;
constexpr double kClearLead = 1.05;  // A smaller one is noise.
constexpr double kHopeless = 1.4;
constexpr size_t kCompiledTogether = 8;

}  // namespace

size_t Tuner::Contest::winner() const {
  const auto best = std::ranges::min_element(seconds);
  return *best * kClearLead < seconds[0] ? best - seconds.begin() : 0;
}

Tuner::Tuner(std::span<const Step> steps, Backend& backend, Form form)
    : backend_(backend), form_(form) {
  std::vector<size_t> borrowed;
  for (const Step& step : steps) {
    const std::string signature = class_signature_of(step);
    auto contest = std::ranges::find(contests_, signature, &Contest::signature);
    if (contest == contests_.end()) {
      std::vector<std::string> variants = backend.variants(step);
      if (variants.size() < 2) continue;
      const std::vector<std::string> others = backend.borrowed_variants(step);
      variants.insert(variants.begin() + 1, others.begin(), others.end());
      borrowed.push_back(others.size());
      contests_.push_back({step, signature, variants, std::vector(variants.size(), HUGE_VAL)});
      contest = contests_.end() - 1;
      int slot = 0;
      for_each_input(contest->step, [&](Operand& input) { input.slot = slot++; });
      contest->step.output.slot = slot;
    }
    contest->share += backend.report({step}).seconds;
  }
  // The defaults of other devices come first, as they correct a wrong description of this one.
  std::map<std::pair<size_t, double>, std::vector<Trial>> by_urgency;
  for (size_t i = 0; i < contests_.size(); ++i) {
    for (size_t variant = 0; variant < contests_[i].variants.size(); ++variant)
      by_urgency[{variant - std::min(variant, borrowed[i]), -contests_[i].share}].push_back(
          {i, variant});
  }
  for (const auto& entry : by_urgency)
    trials_.insert(trials_.end(), entry.second.begin(), entry.second.end());
  total_ = std::max<size_t>(trials_.size(), 1);
}

Tuner::~Tuner() {
  buffers_.clear();
  try {
    backend_.pool().release_idle();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next call reports it
  }
}

ScheduledStep Tuner::scheduled(const Trial& trial) const {
  const Contest& contest = contests_[trial.contest];
  return {contest.step, contest.variants[trial.variant], form_};
}

void Tuner::begin(const Trial& trial) {
  trial_ = trial;
  const ScheduledStep step = scheduled(trial);
  buffers_.clear();
  slots_.clear();
  std::vector<ScheduledStep> fills;
  const auto give_buffer = [&](const Operand& operand) {
    const int64_t words = ceil_div(operand.layout.end() * size_of(operand.dtype), 4);
    slots_.push_back(buffers_.emplace_back(backend_.allocate(4 * words)).get());
    Step fill{.primitive = Map{}, .output = {operand.slot, DType::u32, Layout::row_major({words})}};
    // These bytes are ordinary numbers in every type, and spare a CPU its slow paths.
    fill.epilogue.constant(int64_t{0x3C3C3C3C}, DType::u32);
    if (words > 0) fills.push_back({fill});
  };
  for_each_input(step.step, give_buffer);
  give_buffer(step.step.output);
  backend_.compile(fills)->run(slots_);
  program_ = backend_.compile({&step, 1});
  runs_ = 1;
  rounds_ = -1;
}

bool Tuner::queue_batch() {
  if (!program_ && rematch_) {
    begin(*std::exchange(rematch_, {}));
  } else if (!program_) {
    if (next_ == trials_.size()) return false;
    std::vector<ScheduledStep> coming;
    for (size_t i = next_;
         next_ % kCompiledTogether == 0 && i < std::min(next_ + kCompiledTogether, trials_.size());
         ++i)
      coming.push_back(scheduled(trials_[i]));
    backend_.compile_kernels(coming);
    begin(trials_[next_++]);
    incumbent_ = rematch_ = {trial_.contest, contests_[trial_.contest].winner()};
  }
  for (int64_t i = 0; i < runs_; ++i) program_->run(slots_);
  return true;
}

void Tuner::record(double seconds) {
  if (rounds_ < 0) {  // It waited for the compiler.
    rounds_ = 0;
    return;
  }
  // A later batch that is short shows that the first had only met a stall.
  if (seconds < (rounds_ == 0 ? kBatchSeconds : kBatchSeconds / 2)) {
    runs_ = std::llround(static_cast<double>(runs_) *
                         std::clamp(kOvershoot * kBatchSeconds / seconds, 2.0, kMostGrowth));
    rounds_ = 0;
    return;
  }
  Contest& contest = contests_[trial_.contest];
  double& best = contest.seconds[trial_.variant];
  best = std::min(best, seconds / static_cast<double>(runs_));
  const bool has_hope = best < kHopeless * contest.seconds[contest.winner()];
  if (++rounds_ < (has_hope ? kRounds : kLeastRounds)) return;
  program_.reset();
  // A device's clock rises as it works, which favours whichever is timed later.
  if (rematch_ && rematch_->variant == contest.winner()) rematch_.reset();
  if (!rematch_) incumbent_.reset();
}

std::map<std::string, std::string> Tuner::winners() const {
  std::map<std::string, std::string> winners;
  for (size_t i = 0; i < contests_.size(); ++i) {
    const Contest& contest = contests_[i];
    const size_t winner =
        incumbent_ && incumbent_->contest == i ? incumbent_->variant : contest.winner();
    if (contest.seconds[0] < HUGE_VAL)
      winners[contest.signature] = winner == 0 ? "" : contest.variants[winner];
  }
  return winners;
}

}  // namespace tilewright::graph
