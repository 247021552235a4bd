#include "core/background.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "core/platform.h"

namespace tilewright {

namespace {

constexpr size_t kMaxJobs = 256;

std::atomic<bool> is_ending = false;
std::atomic<int> running_jobs = 0;
std::atomic<int> forks_at_start = 0;  // A later fork leaves the threads behind.

// A driver's compiler must not be at work while its globals are destroyed. The wait is bounded,
// since Windows ends a library's threads before it gets here.
[[maybe_unused]] void end_jobs() {
  constexpr std::chrono::seconds kPatience{5};
  is_ending = true;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (running_jobs > 0 && fork_count() == forks_at_start &&
         std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

bool run(const std::function<void()>& job) {
  try {
    if (job) job();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a run that needs it reports it
  }
  return job != nullptr;
}

}  // namespace

void Background::add(std::function<void()> job, [[maybe_unused]] bool has_thread) {
  const std::scoped_lock lock(mutex_);
  if (jobs_.size() == kMaxJobs) jobs_.pop_front();
  jobs_.push_back(std::move(job));
#ifndef __wasm__
  constexpr int kCoresForWorker = 4;  // A job compiles on several.
  if (!has_thread || workers_ > (usable_cores() - 1) / kCoresForWorker) return;
  ++workers_;
  forks_at_start = fork_count();
  call_before_exit(end_jobs);
  std::thread([this] { work(); }).detach();
#endif
}

bool Background::has_jobs() {
  const std::scoped_lock lock(mutex_);
  return !jobs_.empty();
}

std::function<void()> Background::take(bool is_worker) {
  const std::scoped_lock lock(mutex_);
  if (jobs_.empty()) {
    workers_ -= is_worker;
    return {};
  }
  std::function<void()> job = std::move(jobs_.front());
  jobs_.pop_front();
  return job;
}

bool Background::run_one() { return run(take(false)); }

void Background::finish() {
  while (run_one()) {
  }
  for (std::unique_lock lock(mutex_); workers_ > 0; lock.lock()) {
    lock.unlock();
    std::this_thread::yield();
  }
}

void Background::work() {
  ++running_jobs;
  while (!is_ending && run(take(true))) {
  }
  --running_jobs;
}

}  // namespace tilewright
