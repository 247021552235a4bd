#include "core/ending.h"

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "core/platform.h"

namespace tilewright {

#ifdef __wasm__

void wait_before_exit(std::function<bool()> /*is_busy*/) {}  // A page does not exit.

bool is_ending() { return false; }

#else

namespace {

struct Waits {
  ForkSafeMutex mutex;
  // Each has its `fork_count`, since a fork leaves threads and drivers behind.
  std::vector<std::pair<int, std::function<bool()> > > list;
};

Waits& waits() {
  static Waits& all = *new Waits;
  return all;
}

std::atomic<bool> has_begun_to_end = false;

// The wait is bounded, since Windows ends a library's threads before it gets here, and another
// thread may go on giving a device work.
void wait_for_all() {
  constexpr std::chrono::seconds kPatience{5};
  if (has_begun_to_end.exchange(true)) return;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  std::unique_lock lock(waits().mutex);
  const auto list = waits().list;
  lock.unlock();
  for (const auto& [forks, is_busy] : list) {
    while (forks == fork_count() && std::chrono::steady_clock::now() < deadline && is_busy())
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// The main thread loads the library even where only others use it.
[[maybe_unused]] const bool is_arranged = (call_before_exit(wait_for_all), true);

}  // namespace

void wait_before_exit(std::function<bool()> is_busy) {
  call_before_exit(wait_for_all);
  const std::scoped_lock lock(waits().mutex);
  waits().list.emplace_back(fork_count(), std::move(is_busy));
}

bool is_ending() { return has_begun_to_end; }

#endif

}  // namespace tilewright
