// Work that nobody waits for yet, such as compiling the kernels that other lengths will need.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>

namespace tilewright {

// It must live as long as the process. A job that fails is forgotten.
class Background {
 public:
  enum class Turn : uint8_t { first, last };

  // With `has_thread`, a few threads do the jobs until the process ends. Otherwise `run_one` must
  // be called.
  void add(std::function<void()> job, Turn turn, bool has_thread);
  bool has_jobs();
  bool run_one();  // False if there was none.
  void finish();   // Helps with the jobs, and waits for those that have begun.

 private:
  std::function<void()> take(bool is_worker);  // A worker that gets none must end.

  std::mutex mutex_;
  std::deque<std::function<void()>> jobs_;
  int urgent_ = 0;  // How many of them go first. Those are never dropped for newer ones.
  std::atomic<int> workers_ = 0;
  [[maybe_unused]] bool has_had_workers_ = false;
};

}  // namespace tilewright
