// Keeps released buffers for reuse, so that repeated work allocates nothing and meets the same
// buffers, whose bindings are then already cached.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "core/arithmetic.h"
#include "core/platform.h"
#include "primitive/backend.h"

namespace tilewright {

// It must outlive its buffers.
class BufferPool {
 public:
  struct Allocator {
    std::string device;  // For messages.
    int64_t max_bytes;
    std::function<void*(int64_t bytes)> create;  // Null when memory has run out.
    std::function<void(void* handle)> destroy;
    // What may be idle by default, beside half of the peak. It stands for the cost of `create`.
    int64_t spare_bytes = 64 * kMiB;
  };

  explicit BufferPool(Allocator allocator) : allocator_(std::move(allocator)) {}
  ~BufferPool() { trim(0); }

  enum class Fate : uint8_t { kept, destroyed };  // Once it is released.
  std::shared_ptr<Buffer> allocate(int64_t bytes, Fate fate = Fate::kept);
  Counters counters() const;

  // The most that idle buffers may hold. With none, that follows the size of the work.
  void set_limit(std::optional<int64_t> bytes);
  void release_idle();

 private:
  struct Idle {
    void* handle;
    uint64_t released_at;
  };

  void release(const Buffer& buffer, Fate fate) noexcept;
  void trim(int64_t keep_bytes);

  Allocator allocator_;
  mutable ForkSafeMutex mutex_;
  std::map<std::pair<int64_t, uint64_t>, Idle> idle_;  // By size, then id.
  Counters counters_;
  std::optional<int64_t> limit_;
  int64_t recent_peak_ = 0;  // Of the live bytes, since `release_idle`.
  uint64_t clock_ = 0;
};

}  // namespace tilewright
