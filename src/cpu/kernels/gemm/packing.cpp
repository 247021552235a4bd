#include <cstring>

#include "cpu/kernels/elementwise/loops.h"
#include "cpu/kernels/gemm/loops.h"

namespace tilewright::cpu {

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
    } else {
      for (int64_t i = 0; i < count; ++i)
        load(b.moved(0, first + i, stored).data, b.row_stride, panel + i * bytes, width,
             extent.rows);
    }
  }
}

}  // namespace tilewright::cpu
