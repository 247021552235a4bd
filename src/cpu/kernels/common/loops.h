// What the inner loops of the CPU kernels share. Each family declares its own in a `loops.h`. The
// `simd_` files compile them with Highway for each instruction set, and a function such as
// `gemm_loops` returns those for the best one that the machine has.
#pragma once

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "primitive/step.h"

// A WebAssembly engine moves the loads of an unrolled loop up, and then has to spill its sums.
#ifdef __wasm__
#define TILEWRIGHT_UNROLL_NATIVELY(times) HWY_UNROLL(1)
#else
#define TILEWRIGHT_UNROLL_NATIVELY(times) HWY_UNROLL(times)
#endif

namespace tilewright::cpu {

constexpr int64_t kLineBytes = 64;  // A cache line, and the widest vector.

// Rows of values of a compute type.
struct View {
  const std::byte* data;
  int64_t pitch;  // Bytes between rows.
  int64_t step;   // 1, or 0 if a row is one value, repeated to fill a line.
};

struct Extent {
  int64_t rows, columns;
};

// An operand's elements over some rows and columns. Strides count elements.
struct Patch {
  std::byte* data;
  int64_t row_stride, column_stride;

  Patch moved(int64_t rows, int64_t columns, int bytes) const {
    return {data + (rows * row_stride + columns * column_stride) * bytes, row_stride,
            column_stride};
  }
};

// The commonest epilogue, which a loop runs on its sums while they are in registers:
// output = clamp(sums + bias + addend). Each is at the tile's corner, and the first two may be
// null.
struct TileEpilogue {
  const float *bias, *addend;
  float* output;
  int64_t addend_pitch, output_pitch;
  int64_t columns;  // Whole vectors.
  float least, most;
};

// Highway's Prefetch has no such hints, and MSVC no such built-in.
template <int kToWrite, int kLocality>
HWY_INLINE void prefetch_line(const void* address) {
#if HWY_COMPILER_MSVC
  hwy::Prefetch(address);
#else
  __builtin_prefetch(address, kToWrite, kLocality);
#endif
}

// The line that is `bytes` on, which may lie past the tensor.
HWY_INLINE void prefetch_after(const void* address, int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  prefetch_line<0, 3>(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + bytes));
}

// Walks the cache lines of some rows. A loop that steps it as it computes keeps memory busy
// meanwhile.
class Prefetcher {
 public:
  Prefetcher() = default;
  Prefetcher(const std::byte* start, int64_t bytes)
      : line_(reinterpret_cast<uintptr_t>(start)), end_(line_ + bytes) {}
  Prefetcher(const std::byte* base, const int64_t* row_offsets, int64_t rows, int64_t row_bytes)
      : base_(base), row_(row_offsets), last_row_(row_offsets + rows), row_bytes_(row_bytes) {}

  // Returns false once all have been asked for.
  bool step() {
    if (line_ >= end_) {
      if (row_ == last_row_) return false;
      line_ = reinterpret_cast<uintptr_t>(base_ + *row_++);
      end_ = line_ + row_bytes_;
      line_ -= line_ % kLineBytes;
    }
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    prefetch_line<0, 2>(reinterpret_cast<const void*>(line_));
    line_ += kLineBytes;
    return true;
  }
  void step(int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += kLineBytes) step();
  }
  void finish() {
    while (step()) {
    }
  }

 private:
  const std::byte* base_ = nullptr;
  const int64_t *row_ = nullptr, *last_row_ = nullptr;
  int64_t row_bytes_ = 0;
  uintptr_t line_ = 0, end_ = 0;
};

}  // namespace tilewright::cpu
