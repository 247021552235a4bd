#include "primitive/buffer_pool.h"

#include "core/arithmetic.h"
#include "core/text.h"

namespace tilewright {

namespace {

// Sixteen sizes to an octave waste at most 6%, and let nearby shapes share buffers.
int64_t size_class(int64_t bytes) {
  return round_up(std::max<int64_t>(bytes, 1), std::max<int64_t>(power_below(bytes) / 16, 256));
}

}  // namespace

std::shared_ptr<Buffer> BufferPool::allocate(int64_t bytes, Fate fate) {
  if (bytes > allocator_.max_bytes) {
    fail(ErrorCode::out_of_memory,
         "a tensor of {} bytes is too large for {}, whose buffers hold at most {}", bytes,
         allocator_.device, allocator_.max_bytes);
  }
  Buffer buffer{nullptr, std::min(size_class(bytes), allocator_.max_bytes)};
  {
    const std::scoped_lock lock(mutex_);
    const auto found = idle_.lower_bound({buffer.bytes, 0});
    if (found != idle_.end() && found->first.first == buffer.bytes) {
      buffer.handle = found->second.handle;
      buffer.id = found->first.second;
      counters_.pooled_bytes -= buffer.bytes;
      idle_.erase(found);
    } else {
      // Shapes that keep changing would otherwise leave idle buffers of every size behind.
      trim(limit_.value_or(recent_peak_ / 2 + allocator_.spare_bytes));
      buffer.handle = allocator_.create(buffer.bytes);
      if (!buffer.handle) {
        trim(0);
        buffer.handle = allocator_.create(buffer.bytes);
      }
      if (!buffer.handle) {
        fail(ErrorCode::out_of_memory,
             "{} is out of memory: cannot allocate {} bytes beside the {} in use",
             allocator_.device, bytes, counters_.live_bytes);
      }
      buffer.id = ++counters_.allocations;
    }
    counters_.live_bytes += buffer.bytes;
    counters_.peak_bytes = std::max(counters_.peak_bytes, counters_.live_bytes);
    recent_peak_ = std::max(recent_peak_, counters_.live_bytes);
  }

  struct Lease : Buffer {
    Lease(const Buffer& buffer, BufferPool* pool, Fate fate)
        : Buffer(buffer), pool(pool), fate(fate) {}
    ~Lease() { pool->release(*this, fate); }
    BufferPool* pool;
    Fate fate;
  };
  return std::make_shared<Lease>(buffer, this, fate);
}

void BufferPool::release(const Buffer& buffer, Fate fate) noexcept try {
  const std::scoped_lock lock(mutex_);
  counters_.live_bytes -= buffer.bytes;
  if (fate == Fate::destroyed || buffer.bytes > limit_.value_or(INT64_MAX))
    return allocator_.destroy(buffer.handle);
  idle_.emplace(std::pair(buffer.bytes, buffer.id), Idle{buffer.handle, ++clock_});
  counters_.pooled_bytes += buffer.bytes;
  if (limit_) trim(*limit_);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next call reports it
}

void BufferPool::set_limit(std::optional<int64_t> bytes) {
  const std::scoped_lock lock(mutex_);
  limit_ = bytes;
  if (bytes) trim(*bytes);
}

void BufferPool::release_idle() {
  const std::scoped_lock lock(mutex_);
  trim(0);
  recent_peak_ = counters_.live_bytes;
}

// It goes an eighth further than it must, so that the next few calls have nothing to sort.
void BufferPool::trim(int64_t keep_bytes) {
  if (counters_.pooled_bytes <= keep_bytes) return;
  std::map<uint64_t, decltype(idle_)::iterator> by_age;
  for (auto entry = idle_.begin(); entry != idle_.end(); ++entry)
    by_age.emplace(entry->second.released_at, entry);
  for (const auto& [age, oldest] : by_age) {
    if (counters_.pooled_bytes <= keep_bytes - keep_bytes / 8) break;
    allocator_.destroy(oldest->second.handle);
    counters_.pooled_bytes -= oldest->first.first;
    idle_.erase(oldest);
  }
}

Counters BufferPool::counters() const {
  const std::scoped_lock lock(mutex_);
  return counters_;
}

}  // namespace tilewright
