// Shares numbered tasks between the calling thread and a few workers.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

namespace tilewright::cpu {

class ThreadPool {
 public:
  // Workers start when they are first needed.
  explicit ThreadPool(int threads) : threads_(threads) {}
  ~ThreadPool();

  int threads() const { return threads_; }
#ifdef __wasm__
  // Here JavaScript starts the workers, which number themselves from 1 and then call `work`.
  void set_threads(int threads) { threads_ = threads; }
#endif
  void work(int worker);

  // A single task runs in place and wakes nobody. So do all of them while another thread has the
  // pool. The caller never waits for a worker to arrive, so a forked child carries on alone.
  template <class Task>
  void run(int64_t count, const Task& task) {
    if (count == 1) {
      task(0);
    } else {
      share(count, std::cref(task));
    }
  }

 private:
  // A thread starts on the same part of every job, so that it finds in its own cache what it wrote
  // in the last. It then helps with the other parts.
  struct Job {
    static constexpr int kMaxParts = 16;
    struct alignas(64) Part {
      std::atomic<int64_t> next;
      int64_t end;
    };

    const std::function<void(int64_t)>& task;
    int threads, part_count;
    std::array<Part, kMaxParts> parts{};
    std::atomic<bool> has_failed = false;
    std::exception_ptr failure = nullptr;

    void drain(int first_part);
  };

  void share(int64_t count, const std::function<void(int64_t)>& task);

  int threads_;
  int forks_ = 0;
  std::vector<std::thread> workers_;
  std::atomic<bool> is_taken_ = false, is_closing_ = false;
  alignas(64) std::atomic<uint32_t> epoch_ = 0;
  std::atomic<Job*> job_ = nullptr;
  alignas(64) std::atomic<int> busy_workers_ = 0;  // Apart from what the workers spin on.
};

// Memory of the calling thread's own, aligned to a cache line. It lasts until the thread's next
// request for the same use.
enum class Use : uint8_t { registers, a, b, results, shared, count };
std::byte* thread_memory(Use use, int64_t bytes);

}  // namespace tilewright::cpu
