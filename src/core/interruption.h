// Lets the caller of long work stop it. Work on the calling thread polls between its steps.
#pragma once

#include <functional>
#include <utility>

#include "core/text.h"

namespace tilewright {

// While this lives, the work stops once `is_cancelled` says so, or throws. The device and the model
// stay usable.
class Interruptible {
 public:
  explicit Interruptible(const std::function<bool()>* is_cancelled)
      : outer_(std::exchange(current, is_cancelled)) {}
  Interruptible(const Interruptible&) = delete;
  ~Interruptible() { current = outer_; }

  static void poll() {
    if (current && *current && (*current)()) fail(ErrorCode::cancelled, "the run was cancelled");
  }

 private:
  static inline thread_local const std::function<bool()>* current = nullptr;
  const std::function<bool()>* outer_;
};

}  // namespace tilewright
