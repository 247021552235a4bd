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

// The buffer of a KV cache. The arrays of its successive lengths share their elements, so
// they are read-only.
struct Room {
  Layout layout;
  std::atomic<int64_t> filled;  // The longest of them.
};

struct Array {
  std::shared_ptr<Buffer> buffer;
  DType dtype = DType::f32;
  Layout layout;
  PendingChecks checks = {};
  std::shared_ptr<Room> room = {};
};

// Reads `readbacks` and the checks in one trip to the device. Throws if a check has failed.
void read_checked(Backend& backend, const PendingChecks& checks,
                  std::vector<Readback> readbacks = {});

// The bytes from the array's lowest element to its highest.
std::vector<std::byte> download(Backend& backend, const Array& array);

}  // namespace tilewright::graph
