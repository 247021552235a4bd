// The inner loops of transposes and of streaming stores.
#pragma once

#include "cpu/kernels/common/loops.h"

namespace tilewright::cpu {

// A matrix to transpose, whose rows and columns may lie anywhere. Offsets count bytes.
struct Transposition {
  const std::byte* source;
  const std::byte* source_end;  // Loads may pass the end of a row, but not this.
  std::byte* target;
  const int64_t* row_offsets;     // In the source.
  const int64_t* column_offsets;  // In the target.
  Extent extent;
  int64_t bytes;  // Of an element.
};

using TransposeLoop = void (*)(const Transposition& matrix, Prefetcher ahead);
// `dense` has the size of the groups of rows that follow each other with no gaps in the source, and
// likewise of columns in the target. It is 0 for a side that is all one group.
TransposeLoop transpose_loop(int64_t bytes, Extent extent, Extent dense);

// Lays runs of `length` elements end to end. Their starts count elements. It may write a line past
// the last.
using RunLoop = void (*)(const std::byte* source, std::span<const int64_t> starts, int64_t length,
                         std::byte* target);
// If it `repeats`, each run is its first element over and over.
RunLoop run_loop(int bytes, bool repeats);

// A copy of at least a line.
using LineCopyLoop = void (*)(const std::byte* source, std::byte* target, int64_t bytes);
LineCopyLoop line_copy_loop();

// A copy whose whole lines bypass the caches, which spares reading them first. Other threads may
// see it only after `finish_streaming`. It steps `ahead` once a line.
using StreamLoop = void (*)(const std::byte* source, std::byte* target, int64_t bytes,
                            Prefetcher ahead);
// Where streaming is slow and the target's runs are long, the loop prefetches and stores plainly.
StreamLoop stream_loop(int64_t run_bytes = INT64_MAX);
// A Xeon's core can have few streaming stores in flight, and its prefetchers do better.
bool is_streaming_slow();
void finish_streaming();

}  // namespace tilewright::cpu
