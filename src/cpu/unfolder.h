// Copies the windows of a convolution, pixel after pixel, as the rows of a matrix.
#pragma once

#include <vector>

#include "cpu/loops.h"
#include "cpu/sliding.h"

namespace tilewright::cpu {

class Unfolder {
 public:
  // A window has `channels` elements at each tap. Of all those, it copies `count` from `first`.
  Unfolder(const Sliding& sliding, DType dtype, int64_t channels, int64_t first, int64_t count,
           int64_t first_pixel);

  // The next `rows` windows, in the compute type, with zeros for padding. `pitch` counts bytes.
  void unfold(const std::byte* image, int64_t rows, std::byte* target, int64_t pitch);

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
