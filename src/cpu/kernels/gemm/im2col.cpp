#include "cpu/kernels/gemm/im2col.h"

#include <cstring>

namespace tilewright::cpu {

Im2col::Im2col(const Sliding& sliding, DType dtype, int64_t channels, int64_t first, int64_t count,
               int64_t first_pixel)
    : sliding_(sliding),
      origin_(sliding.origin(first_pixel)),
      stored_(size_of(dtype)),
      bytes_(size_of(compute_type(dtype))),
      load_(load_loop(dtype)) {
  const Sliding::Place* tap = &sliding.taps()[first / channels];
  for (int64_t channel = first % channels; count > 0; channel = 0, ++tap) {
    const Run run{tap, tap->offset + channel, std::min(channels - channel, count)};
    by_tap_.push_back(run);
    if (!joined_.empty() && joined_.back().offset + joined_.back().count == run.offset) {
      joined_.back().count += run.count;
    } else {
      joined_.push_back(run);
    }
    count -= run.count;
  }
}

const std::byte* Im2col::in_place(const std::byte* image, int64_t rows) {
  if (joined_.size() > 1 || stored_ != bytes_ || sliding_.alike(origin_) < rows) return nullptr;
  for (const Run& run : by_tap_) {
    if (!sliding_.covers(origin_, *run.tap)) return nullptr;
  }
  const std::byte* first = image + (origin_.offset + joined_[0].offset) * stored_;
  for (int64_t row = 0; row < rows; ++row) sliding_.advance(origin_);
  return first;
}

void Im2col::pack(const std::byte* image, int64_t rows, std::byte* target, int64_t pitch) {
  for (int64_t row = 0; row < rows; ++row, sliding_.advance(origin_)) {
    const bool is_inside = sliding_.covers(origin_, sliding_.taps().front()) &&
                           sliding_.covers(origin_, sliding_.taps().back());
    std::byte* place = target + row * pitch;
    for (const Run& run : is_inside ? joined_ : by_tap_) {
      if (is_inside || sliding_.covers(origin_, *run.tap)) {
        load_(image + (origin_.offset + run.offset) * stored_, 1, place, 1, run.count);
      } else {
        std::memset(place, 0, run.count * bytes_);
      }
      place += run.count * bytes_;
    }
  }
}

}  // namespace tilewright::cpu
