// The geometry of a window that slides over a row-major [batch, spatial..., channels] image.
#pragma once

#include <vector>

#include "primitive/step.h"

namespace tilewright::cpu {

class Sliding {
 public:
  // A position of the window in the image, or of a tap in the window. Unused axes come first.
  struct Place {
    std::array<int64_t, Window::kMaxRank> coordinates{};
    int64_t offset = 0;
  };

  Sliding(const Window& window, const Step& step);

  const std::vector<Place>& taps() const { return taps_; }
  // From the row-major number of an output pixel.
  Place origin(int64_t pixel) const;
  // Moves it to the next pixel, without the divisions of `origin`.
  void advance(Place& origin) const;

  // Whether that tap of the window at `origin` lies in the image, or in it and its padding.
  bool covers(const Place& origin, const Place& tap) const {
    bool inside = true;
    for (size_t i = 0; i < axes_.size(); ++i)
      inside &= static_cast<uint64_t>(origin.coordinates[i] + tap.coordinates[i]) <
                static_cast<uint64_t>(axes_[i].size);
    return inside;
  }
  bool covers_padded(const Place& origin, const Place& tap) const;

  // How many pixels from `origin` on, along the last axis, cover the same taps. At least 1.
  int64_t alike(const Place& origin) const;
  int64_t pixel_stride() const { return axes_.back().stride * axes_.back().input_stride; }

 private:
  struct Axis {
    int64_t size = 1, positions = 1, stride = 1, pad_before = 0, pad_after = 0, input_stride = 0;
  };

  std::array<Axis, Window::kMaxRank> axes_;
  int64_t image_stride_;
  std::vector<Place> taps_;
};

}  // namespace tilewright::cpu
