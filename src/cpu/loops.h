// The inner loops of the CPU kernels. The `simd_` files compile them for each instruction set, and
// each function here returns those for the best one that the machine has.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "primitive/step.h"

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

// One instruction of a formula.
using ArithmeticLoop = void (*)(const View* arguments, std::byte* target, int64_t pitch,
                                Extent extent);
// Null for the operations that have only the scalar loop.
ArithmeticLoop vector_loop(Op op, DType type);
ArithmeticLoop scalar_loop(const Instruction& instruction, DType argument_type);
// Adds floats and clamps the sums. Its third argument is the least value and then the most.
ArithmeticLoop clamped_sum_loop();

// Between a storage type and its compute type. Strides count elements.
using ConvertLoop = void (*)(const std::byte* source, int64_t source_stride, std::byte* target,
                             int64_t target_stride, int64_t count);
ConvertLoop load_loop(DType dtype);
ConvertLoop store_loop(DType dtype);
// The same for f16 that is contiguous on both sides.
void load_halves(const std::byte* source, std::byte* target, int64_t count);
void store_halves(const std::byte* source, std::byte* target, int64_t count);

struct FoldLoops {
  // Each folds the view into `totals`, which has one value for each row, or for each column.
  void (*along)(const View& view, Extent extent, std::byte* totals);
  void (*across)(const View& view, Extent extent, std::byte* totals);
};
FoldLoops fold_loops(Op fold, DType type);

// On one row, in place. The row starts a line, and has the rest of its last line to spare.
using NormaliseLoop = void (*)(std::byte* row, int64_t length, double epsilon);
NormaliseLoop normalise_loop(Normalise::Kind kind, DType type);

// The windows of evenly spaced pixels, which all have the same taps inside the image.
struct WindowRun {
  const std::byte* image;
  const std::byte* weights;                      // Null for a pool.
  std::span<const std::array<int64_t, 2>> taps;  // Offsets in the image and the weights.
  int64_t pixels, pixel_stride, channels;
  double scale;
  std::byte* target;  // [pixels, channels].
};
using WindowLoop = void (*)(const WindowRun& run);
WindowLoop window_loop(std::optional<Pool::Kind> pool, DType type);

// sums[rows, panel] (+)= left[rows, depth] times right[depth, panel]. Pitches count elements.
struct Panel {
  const std::byte* left;
  const std::byte* right;
  std::byte* sums;
  int64_t left_pitch, right_pitch, sums_pitch, depth;
  bool accumulates;
  // Each step of the depth prefetches one place. Both count bytes, the first from `right`.
  int64_t ahead = 0, ahead_step = 0;
};
struct ProductLoops {
  static constexpr int kRows = 6;
  using Loop = void (*)(const Panel&);

  // `rest` is what remains of the product from this panel on.
  void multiply(const Panel& panel, Extent rest) const {
    const bool is_half = rest.rows >= kRows && 2 * rest.columns <= columns;
    (is_half ? half_panel : whole_panel[std::min<int64_t>(rest.rows, kRows) - 1])(panel);
  }

  int64_t columns;                      // Of a panel.
  std::array<Loop, kRows> whole_panel;  // By the number of rows, less one.
  Loop half_panel;                      // All the rows, by the first half of a panel.
  // Rearranges [depth, columns] as panels, and pads the last with zeros.
  void (*pack)(const std::byte* source, int64_t pitch, Extent extent, std::byte* panels);
  // The product of each of the rows of `matrix` with `vector`.
  void (*dots)(const std::byte* matrix, int64_t pitch, Extent extent, const std::byte* vector,
               std::byte* products);
};
ProductLoops product_loops(DType type);

// One panel of a quantised product, for some rows.
struct QuantisedPanel {
  static constexpr int kRows = 4;
  // Each element of the left factor is divided by its weight's place value in its word, but for the
  // last of a word.
  const float* left;
  const float* left_sums;  // Of each block, undivided.
  const uint32_t* words;
  const float *scales, *zeros;  // The second may be null.
  float* sums;
  int64_t rows, depth, block, sums_pitch;
};
using QuantisedLoop = void (*)(const QuantisedPanel& panel);
QuantisedLoop quantised_loop(int bits);

// A matrix to transpose, whose rows and columns may lie anywhere. Offsets count bytes.
struct Turn {
  const std::byte* source;
  const std::byte* source_end;  // Loads may pass the end of a row, but not this.
  std::byte* target;
  const int64_t* row_offsets;     // In the source.
  const int64_t* column_offsets;  // In the target.
  Extent extent;
  int64_t bytes;  // Of an element.
};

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
    __builtin_prefetch(reinterpret_cast<const void*>(line_), 0, 2);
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

using TurnLoop = void (*)(const Turn& turn, Prefetcher ahead);
// The flags say that the rows, or the columns, follow each other with no gaps.
TurnLoop turn_loop(int64_t bytes, Extent extent, bool dense_source, bool dense_target);

// A copy of at least a line.
using GatherLoop = void (*)(const std::byte* source, std::byte* target, int64_t bytes);
GatherLoop gather_loop();

// A copy whose whole lines bypass the caches, which spares reading them first. Other threads may
// see it only after `finish_streaming`. It steps `ahead` once a line.
using StreamLoop = void (*)(const std::byte* source, std::byte* target, int64_t bytes,
                            Prefetcher ahead);
StreamLoop stream_loop();
void finish_streaming();

}  // namespace tilewright::cpu
