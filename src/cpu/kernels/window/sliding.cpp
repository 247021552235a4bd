#include "cpu/kernels/window/sliding.h"

namespace tilewright::cpu {

Sliding::Sliding(const Window& window, const Step& step) {
  const Layout image = Layout::row_major(step.inputs[0].layout.shape);
  image_stride_ = image.strides[0];
  const int unused = Window::kMaxRank - window.rank();
  for (int i = 0; i < window.rank(); ++i) {
    axes_[unused + i] = {image.shape[i + 1],  step.output.layout.shape[i + 1],
                         window.stride[i],    window.pad_before[i],
                         window.pad_after[i], image.strides[i + 1]};
  }
  for (int64_t number = 0; number < window.size.product(); ++number) {
    Place& tap = taps_.emplace_back();
    int64_t rest = number;
    for (int i = window.rank() - 1; i >= 0; rest /= window.size[i--]) {
      tap.coordinates[unused + i] = rest % window.size[i] * window.dilation[i];
      tap.offset += tap.coordinates[unused + i] * image.strides[i + 1];
    }
  }
}

Sliding::Place Sliding::origin(int64_t pixel) const {
  Place place;
  for (int i = Window::kMaxRank - 1; i >= 0; pixel /= axes_[i--].positions) {
    place.coordinates[i] = pixel % axes_[i].positions * axes_[i].stride - axes_[i].pad_before;
    place.offset += place.coordinates[i] * axes_[i].input_stride;
  }
  place.offset += pixel * image_stride_;
  return place;
}

void Sliding::advance(Place& origin) const {
  for (int i = Window::kMaxRank - 1; i >= 0; --i) {
    const Axis& axis = axes_[i];
    const bool wraps =
        origin.coordinates[i] + axis.pad_before == (axis.positions - 1) * axis.stride;
    const int64_t step = wraps ? (1 - axis.positions) * axis.stride : axis.stride;
    origin.coordinates[i] += step;
    origin.offset += step * axis.input_stride;
    if (!wraps) return;
  }
  origin.offset += image_stride_;
}

bool Sliding::covers_padded(const Place& origin, const Place& tap) const {
  bool inside = true;
  for (size_t i = 0; i < axes_.size(); ++i)
    inside &= origin.coordinates[i] + tap.coordinates[i] < axes_[i].size + axes_[i].pad_after;
  return inside;
}

int64_t Sliding::alike(const Place& origin) const {
  const Axis& axis = axes_.back();
  const int64_t first = origin.coordinates.back();
  const int64_t room = axis.size - 1 - first - taps_.back().coordinates.back();
  if (first < 0 || room < 0) return 1;
  return std::min(room / axis.stride + 1, axis.positions - (first + axis.pad_before) / axis.stride);
}

}  // namespace tilewright::cpu
