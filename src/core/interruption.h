// Lets the caller of long work stop it. Work on the calling thread polls between its steps.
#pragma once

#include <utility>

namespace tilewright {

// While this lives, `poll` is called, and throws to stop the work. The device and the model stay
// usable.
class Interruptible {
 public:
  explicit Interruptible(void (*poll)()) : outer_(std::exchange(current, poll)) {}
  Interruptible(const Interruptible&) = delete;
  ~Interruptible() { current = outer_; }

  static void poll() {
    if (current) current();
  }

 private:
  static inline thread_local void (*current)() = nullptr;
  void (*outer_)();
};

}  // namespace tilewright
