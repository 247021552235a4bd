// Work that nobody waits for yet, such as compiling the kernels that other lengths will need.
#pragma once

#include <deque>
#include <functional>
#include <mutex>

namespace tilewright {

// It must live as long as the process. A job that fails is forgotten.
class Background {
 public:
  // With `has_thread`, one does the jobs until the process ends. Otherwise `run_one` must be called.
  void add(std::function<void()> job, bool has_thread);
  bool has_jobs();
  bool run_one();  // False if there was none.

 private:
  void work();

  std::mutex mutex_;
  std::deque<std::function<void()>> jobs_;
  bool is_working_ = false;
};

}  // namespace tilewright
