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

// The buffer of a KV cache. The arrays of its successive lengths share their elements, so none may
// be written to or shown to the caller as it is.
struct Room {
  enum class Use : uint8_t { single, shared, given_away };

  Layout layout;
  bool is_zeroed;               // Past what is filled.
  std::atomic<int64_t> filled;  // The longest of them.
  std::atomic<Use> use = Use::single;

  // Each is false if the other has been true. The second leaves its one array an ordinary one.
  bool share() { return become(Use::shared); }
  bool give_away() { return become(Use::given_away); }

 private:
  bool become(Use wanted) {
    Use before = Use::single;
    return use.compare_exchange_strong(before, wanted) || before == wanted;
  }
};

struct Array {
  std::shared_ptr<Buffer> buffer;
  DType dtype = DType::f32;
  Layout layout;
  PendingChecks checks = {};
  std::shared_ptr<Room> room = {};

  bool has_room() const { return room && room->use != Room::Use::given_away; }
};

// Reads `readbacks` and the checks in one trip to the device. Throws if a check has failed.
void read_checked(Backend& backend, const PendingChecks& checks,
                  std::vector<Readback> readbacks = {});

// The bytes from the array's lowest element to its highest.
std::vector<std::byte> download(Backend& backend, const Array& array);

}  // namespace tilewright::graph
