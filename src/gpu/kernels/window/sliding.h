// The coordinates of a window that slides over a row-major [batch, spatial..., channels] image.
#pragma once

#include "gpu/builder/builder.h"
#include "primitive/step.h"

namespace tilewright::gpu {

struct WindowArguments {
  struct Axis {
    int64_t size, stride, dilation, padding;
    int64_t input_size, padded_size, output_size, input_stride;
  };

  WindowArguments() = default;
  WindowArguments(const Window& window, const Step& step);

  std::array<Axis, Window::kMaxRank> axes{};
  int64_t image_stride = 0;
};

// A position of the window in the image, or of a tap in the window. Coordinates wrap below zero, so
// one unsigned comparison tests both edges.
struct WindowPlace {
  Vals coordinates;
  Val offset;

  // From the row-major number of an output pixel.
  static WindowPlace of_pixel(Builder& kernel, const WindowArguments& window, int rank, Val pixel);
  // From the row-major number of a tap. `sizes` are the window's, known or not.
  static WindowPlace of_tap(Builder& kernel, const WindowArguments& window, const Vals& sizes,
                            Val tap);

  // Whether that tap of the window at this position lies in the image, or in it and its padding.
  Val covers(Builder& kernel, const WindowArguments& window, const WindowPlace& tap) const;
  Val covers_padded(Builder& kernel, const WindowArguments& window, const WindowPlace& tap) const;
};

// The sizes that `of_tap` takes. A zero in `known` is read from the arguments.
Vals window_sizes(Builder& kernel, const WindowArguments& window, const Dims& known);

}  // namespace tilewright::gpu
