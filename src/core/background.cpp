#include "core/background.h"

#include <thread>
#include <utility>

#include "core/ending.h"
#include "core/platform.h"

namespace tilewright {

namespace {

constexpr size_t kMaxJobs = 256;

bool run(const std::function<void()>& job) {
  try {
    if (job) job();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a run that needs it reports it
  }
  return job != nullptr;
}

}  // namespace

void Background::add(std::function<void()> job, Turn turn, [[maybe_unused]] bool has_thread) {
  const std::scoped_lock lock(mutex_);
  if (turn == Turn::last && jobs_.size() - urgent_ >= kMaxJobs)
    jobs_.erase(jobs_.begin() + urgent_);
  jobs_.insert(turn == Turn::first ? jobs_.begin() + urgent_++ : jobs_.end(), std::move(job));
#ifndef __wasm__
  constexpr int kCoresForWorker = 4;  // A job compiles on several.
  if (!has_thread || workers_ > (usable_cores() - 1) / kCoresForWorker) return;
  ++workers_;
  if (!std::exchange(has_had_workers_, true)) wait_before_exit([this] { return workers_ > 0; });
  std::thread([this] {
    while (run(take(true))) {
    }
  }).detach();
#endif
}

bool Background::has_jobs() {
  const std::scoped_lock lock(mutex_);
  return !jobs_.empty();
}

std::function<void()> Background::take(bool is_worker) {
  const std::scoped_lock lock(mutex_);
  if (jobs_.empty() || is_ending()) {
    workers_ -= is_worker;
    return {};
  }
  std::function<void()> job = std::move(jobs_.front());
  jobs_.pop_front();
  if (urgent_ > 0) --urgent_;
  return job;
}

bool Background::run_one() { return run(take(false)); }

void Background::finish() {
  while (run_one()) {
  }
  while (workers_ > 0) std::this_thread::yield();
}

}  // namespace tilewright
