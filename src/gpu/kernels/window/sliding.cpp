#include "gpu/kernels/window/sliding.h"

namespace tilewright::gpu {

WindowArguments::WindowArguments(const Window& window, const Step& step) {
  const auto* conv = std::get_if<Conv>(&step.primitive);
  const Layout& given = step.inputs[0].layout;
  const Layout image = conv && conv->is_planar ? given : Layout::row_major(given.shape);
  image_stride = image.strides[0];
  for (int i = 0; i < window.rank(); ++i) {
    const int64_t size = image.shape[i + 1];
    axes[i] = {.size = window.size[i],
               .stride = window.stride[i],
               .dilation = window.dilation[i],
               .padding = window.pad_before[i],
               .input_size = size,
               .padded_size = size + window.pad_before[i] + window.pad_after[i],
               .output_size = step.output.layout.shape[i + 1],
               .input_stride = image.strides[i + 1]};
  }
}

WindowPlace WindowPlace::of_pixel(Builder& kernel, const WindowArguments& window, int rank,
                                  Val pixel) {
  WindowPlace place{Vals(rank), 0};
  for (int i = rank - 1; i >= 0; --i) {
    const WindowArguments::Axis& axis = window.axes[i];
    const Val outer = pixel / kernel.argument(axis.output_size);
    place.coordinates[i] =
        (pixel - outer * kernel.argument(axis.output_size)) * kernel.argument(axis.stride) -
        kernel.argument(axis.padding);
    place.offset = place.offset + place.coordinates[i] * kernel.argument(axis.input_stride);
    pixel = outer;
  }
  place.offset = place.offset + pixel * kernel.argument(window.image_stride);
  return place;
}

WindowPlace WindowPlace::of_tap(Builder& kernel, const WindowArguments& window, const Vals& sizes,
                                Val tap) {
  WindowPlace place{Vals(sizes.size()), 0};
  for (int i = static_cast<int>(sizes.size()) - 1; i >= 0; --i) {
    const Val outer = i == 0 ? 0 : tap / sizes[i];
    place.coordinates[i] = (tap - outer * sizes[i]) * kernel.argument(window.axes[i].dilation);
    place.offset =
        place.offset + place.coordinates[i] * kernel.argument(window.axes[i].input_stride);
    tap = outer;
  }
  return place;
}

Val WindowPlace::covers(Builder& kernel, const WindowArguments& window,
                        const WindowPlace& tap) const {
  Val inside = 1;
  for (size_t i = 0; i < coordinates.size(); ++i)
    inside =
        inside && coordinates[i] + tap.coordinates[i] < kernel.argument(window.axes[i].input_size);
  return inside;
}

Val WindowPlace::covers_padded(Builder& kernel, const WindowArguments& window,
                               const WindowPlace& tap) const {
  Val inside = 1;
  for (size_t i = 0; i < coordinates.size(); ++i) {
    inside =
        inside && coordinates[i] + tap.coordinates[i] + kernel.argument(window.axes[i].padding) <
                      kernel.argument(window.axes[i].padded_size);
  }
  return inside;
}

Vals window_sizes(Builder& kernel, const WindowArguments& window, const Dims& known) {
  Vals sizes;
  for (int i = 0; i < known.size(); ++i)
    sizes.push_back(known[i] > 0 ? known[i] : kernel.argument(window.axes[i].size));
  return sizes;
}

}  // namespace tilewright::gpu
