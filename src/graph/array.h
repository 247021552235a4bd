// A tensor at run time, and the checks that must pass before its elements may be believed.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "primitive/backend.h"

namespace tilewright::graph {

// A Check that a run has queued. Everything computed from that run carries it until it has passed.
struct PendingCheck {
  std::shared_ptr<Buffer> offender;
  std::string before, after;
  std::atomic<bool> passed = false;
};
using PendingChecks = std::vector<std::shared_ptr<PendingCheck>>;

struct Array {
  std::shared_ptr<Buffer> buffer;
  DType dtype = DType::f32;
  Layout layout;
  PendingChecks checks = {};
};

// Reads `readbacks` and the checks in one trip to the device. Throws if a check has failed.
void read_checked(Backend& backend, const PendingChecks& checks,
                  std::vector<Readback> readbacks = {});

}  // namespace tilewright::graph
