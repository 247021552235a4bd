#include <cstring>

#include "cpu/kernels/copy/loops.h"
#include "cpu/kernels/elementwise/loops.h"
#include "cpu/kernels/gemm/loops.h"
#include "cpu/thread_pool.h"

namespace tilewright::cpu {

namespace {

// One panel of a B whose columns are contiguous, as keys are. They are transposed in registers.
void pack_columns(const Patch& b, DType dtype, Extent extent, int64_t width, std::byte* panel) {
  constexpr int64_t kSide = 64;  // No panel is wider.
  const int stored = size_of(dtype);
  const int bytes = size_of(compute_type(dtype));
  const int64_t pitch = (stored == bytes ? b.column_stride : kSide) * bytes;
  std::array<int64_t, kSide> in_source, in_panel;
  for (int64_t i = 0; i < kSide; ++i) {
    in_source[i] = i * pitch;
    in_panel[i] = i * width * bytes;
  }
  for (int64_t k = 0; k < extent.rows; k += kSide) {
    const Extent part{extent.columns, std::min(kSide, extent.rows - k)};
    std::byte* source =
        stored == bytes ? b.moved(k, 0, stored).data : thread_memory(Use::registers, kSide * pitch);
    for (int64_t i = 0; stored != bytes && i < part.rows; ++i)
      load_loop(dtype)(b.moved(k, i, stored).data, 1, source + i * pitch, 1, part.columns);
    transpose_loop(bytes, part, {1, 1})(
        {.source = source,
         .source_end = source + in_source[part.rows - 1] + part.columns * bytes,
         .target = panel + k * width * bytes,
         .row_offsets = in_source.data(),
         .column_offsets = in_panel.data(),
         .extent = part,
         .bytes = bytes},
        {});
  }
}

}  // namespace

void pack_panels(const GemmLoops& loops, const Patch& b, DType dtype, Extent extent,
                 std::byte* panels) {
  const int stored = size_of(dtype);
  const int bytes = size_of(compute_type(dtype));
  if ((stored == bytes || dtype == DType::f16) && b.column_stride == 1) {
    (dtype == DType::f16 ? loops.pack_halves : loops.pack)(b.data, b.row_stride, extent, panels);
    return;
  }
  const ConvertLoop load = load_loop(dtype);
  const int64_t width = loops.nr;
  for (int64_t first = 0; first < extent.columns; first += width) {
    const int64_t count = std::min(width, extent.columns - first);
    std::byte* panel = panels + first * extent.rows * bytes;
    if (count < width) std::memset(panel, 0, width * extent.rows * bytes);
    if (b.column_stride == 1) {
      for (int64_t i = 0; i < extent.rows; ++i)
        load(b.moved(i, first, stored).data, 1, panel + i * width * bytes, 1, count);
    } else if (b.row_stride == 1 && b.column_stride > 0) {
      pack_columns(b.moved(0, first, stored), dtype, {extent.rows, count}, width, panel);
    } else {
      for (int64_t i = 0; i < count; ++i)
        load(b.moved(0, first + i, stored).data, b.row_stride, panel + i * bytes, width,
             extent.rows);
    }
  }
}

}  // namespace tilewright::cpu
