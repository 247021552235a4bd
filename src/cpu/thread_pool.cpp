#include "cpu/thread_pool.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <utility>

#include "core/platform.h"
#include "core/text.h"

namespace tilewright::cpu {

namespace {

// Waking a thread takes longer than many kernels, and a model's next kernel comes well within this.
constexpr std::chrono::microseconds kSpinTime{200};

template <class Condition>
bool spin_until(const Condition& is_met) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  for (int spin = 1; !is_met(); ++spin) {
    if (spin % 64 == 0 && std::chrono::steady_clock::now() > deadline) return false;
    hwy::Pause();
  }
  return true;
}

#ifdef __wasm__
// The C and C++ libraries here know nothing of threads, so the kernels have no atomics and nothing
// thread-local of their own. web/native/threads.cpp guards the heap.
#define TILEWRIGHT_KEPT [[clang::no_destroy]]
void wait_while(std::atomic<uint32_t>& word, uint32_t value) {
  __builtin_wasm_memory_atomic_wait32(reinterpret_cast<int*>(&word), static_cast<int>(value), -1);
}
void wake_all(std::atomic<uint32_t>& word) {
  __builtin_wasm_memory_atomic_notify(reinterpret_cast<int*>(&word), UINT32_MAX);
}
#else
#define TILEWRIGHT_KEPT
void wait_while(std::atomic<uint32_t>& word, uint32_t value) { word.wait(value); }
void wake_all(std::atomic<uint32_t>& word) { word.notify_all(); }
#endif

// WebAssembly's threads share the record of exceptions in flight, so tasks take turns to throw.
std::atomic<bool> is_throwing = false;
thread_local bool is_in_task = false, has_turn = false;

}  // namespace

ThreadPool::~ThreadPool() {
  is_closing_ = true;
  ++epoch_;
  wake_all(epoch_);
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Job::drain(int first_part) {
  const bool was_in_task = std::exchange(is_in_task, true);
  try {
    for (int i = 0; i < part_count; ++i) {
      Part& part = parts[(first_part + i) % part_count];
      // Looking first leaves a finished part's cache line shared.
      while (part.next.load(std::memory_order_relaxed) < part.end) {
        if (const int64_t number = part.next++; number < part.end) task(number);
      }
    }
  } catch (...) {
    if (!has_failed.exchange(true)) failure = std::current_exception();
  }
  is_in_task = was_in_task;
  if (std::exchange(has_turn, false)) is_throwing = false;
}

void ThreadPool::share(int64_t count, const std::function<void(int64_t)>& task) {
  Job job{task, threads_, std::min(threads_, Job::kMaxParts)};
  for (int i = 0; i < job.part_count; ++i) {
    job.parts[i].next.store(count * i / job.part_count, std::memory_order_relaxed);
    job.parts[i].end = count * (i + 1) / job.part_count;
  }
  const bool has_pool = threads_ > 1 && !is_taken_.exchange(true);
  if (has_pool) {
    // Workers do not survive a fork, and one may have been counted as busy.
    if (forks_ != fork_count()) busy_workers_ = 0;
    forks_ = fork_count();
#ifndef __wasm__
    for (auto i = static_cast<int>(workers_.size()) + 1; i < threads_; ++i)
      workers_.emplace_back(&ThreadPool::work, this, i);
#endif
    job_ = &job;
    ++epoch_;
    wake_all(epoch_);
  }
  job.drain(0);
  if (has_pool) {
    job_ = nullptr;
    while (!spin_until([&] { return busy_workers_ == 0; })) std::this_thread::yield();
    is_taken_ = false;
  }
  if (job.failure) std::rethrow_exception(job.failure);
}

void ThreadPool::work(int worker) {
  for (uint32_t seen = 0; !is_closing_;) {
    if (!spin_until([&] { return epoch_ != seen; })) wait_while(epoch_, seen);
    seen = epoch_;
    if (!job_) continue;
    ++busy_workers_;
    if (Job* job = job_; job && worker < job->threads)
      job->drain(worker * job->part_count / job->threads);
    --busy_workers_;
  }
}

std::byte* thread_memory(Use use, int64_t bytes) {
  struct Block {
    std::unique_ptr<void, void (*)(void*)> data{nullptr, free_host};
    int64_t bytes = 0;
  };
  TILEWRIGHT_KEPT thread_local std::array<Block, static_cast<size_t>(Use::count)> blocks;
  Block& block = blocks[static_cast<size_t>(use)];
  if (block.bytes < bytes) {
    block.data.reset(allocate_host(bytes));
    block.bytes = block.data ? bytes : 0;
  }
  if (block.bytes < bytes) {
    while (is_in_task && !has_turn) has_turn = !is_throwing.exchange(true);
    fail("cpu is out of memory: cannot allocate {} bytes to work in", bytes);
  }
  return static_cast<std::byte*>(block.data.get());
}

}  // namespace tilewright::cpu
