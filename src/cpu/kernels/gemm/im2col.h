// Im2col: the window of each output pixel of a convolution becomes a row of the A of a GEMM. Only a
// few rows exist at a time, in the packing buffer.
#pragma once

#include <vector>

#include "cpu/kernels/elementwise/loops.h"
#include "cpu/kernels/window/sliding.h"

namespace tilewright::cpu {

class Im2col {
 public:
  // A window has `channels` elements at each tap. Of all those, it copies `count` from `first`.
  Im2col(const Sliding& sliding, DType dtype, int64_t channels, int64_t first, int64_t count,
         int64_t first_pixel);

  // The next `rows` windows, in the compute type, with zeros for padding. `pitch` counts bytes.
  void pack(const std::byte* image, int64_t rows, std::byte* target, int64_t pitch);
  // Passes over them and gives the first, if they can be read where they lie, a pixel apart.
  const std::byte* in_place(const std::byte* image, int64_t rows);

 private:
  // Elements that are neighbours in the image.
  struct Run {
    const Sliding::Place* tap;
    int64_t offset, count;
  };

  const Sliding& sliding_;
  Sliding::Place origin_;
  int stored_, bytes_;
  ConvertLoop load_;
  // A window with no padding takes neighbouring taps together, which matters with few channels.
  std::vector<Run> by_tap_, joined_;
};

}  // namespace tilewright::cpu
