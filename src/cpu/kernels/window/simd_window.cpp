// The inner loop of pools and direct depthwise convolutions, on channels-last images. Vectors run
// along the channels, and a few neighbouring pixels share each load of the weights.
//
//   for each block of 4 pixels, and each vector or two of channels:
//     acc[pixel] = identity
//     for each tap inside the image, and each pixel:
//       acc[pixel] = max(acc, x), acc + x, or acc + x * weights[tap]
//     store acc, scaled for a mean, or with its bias and clamp
#include "cpu/kernels/window/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/window/simd_window.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/highway.h>

#include "cpu/kernels/common/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPixelBlock = 4;

// Reduces the windows of `kPixels` neighbours, which share each load of the weights, over
// `kVectors` of channels. 0 stands for the part of a vector that ends them.
template <Op kOp, bool kWeighted, int kPixels, int kVectors, class T>
HWY_INLINE void reduce_windows(const WindowRun& run, int64_t pixel, int64_t channel) {
  constexpr int kColumns = std::max(kVectors, 1);
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const size_t rest = run.channels - channel;
  const T* image = reinterpret_cast<const T*>(run.image) + pixel * run.pixel_stride + channel;
  std::array<hn::Vec<decltype(d)>, size_t{kPixels} * kColumns> acc;
  set_all(acc, hn::Set(d, identity<kOp, T>()));
  for (const auto& [place, weight_place] : run.taps) {
    HWY_UNROLL(2)
    for (int column = 0; column < kColumns; ++column) {
      auto weight = hn::Zero(d);
      if constexpr (kWeighted) {
        const T* weights =
            reinterpret_cast<const T*>(run.weights) + weight_place + channel + column * lanes;
        weight = kVectors > 0 ? hn::LoadU(d, weights) : hn::LoadN(d, weights, rest);
      }
      HWY_UNROLL(4)
      for (int i = 0; i < kPixels; ++i) {
        const T* values = image + place + i * run.pixel_stride + column * lanes;
        const auto value = kVectors > 0 ? hn::LoadU(d, values) : hn::LoadN(d, values, rest);
        auto& total = acc[i * kColumns + column];
        total = kWeighted ? hn::MulAdd(value, weight, total) : combine<kOp>(total, value);
      }
    }
  }
  if constexpr (kWeighted && std::is_same_v<T, float> && kVectors > 0) {
    if (const TileEpilogue* e = run.epilogue) {
      HWY_UNROLL(8)
      for (int i = 0; i < kPixels * kColumns; ++i) {
        if (e->bias)
          acc[i] = hn::Add(acc[i], hn::LoadU(d, e->bias + channel + i % kColumns * lanes));
        acc[i] = clamp(acc[i], hn::Set(d, e->least), hn::Set(d, e->most));
      }
    }
  }
  HWY_UNROLL(8)
  for (int i = 0; i < kPixels * kColumns; ++i) {
    T* target = reinterpret_cast<T*>(run.target) + (pixel + i / kColumns) * run.channels + channel +
                i % kColumns * lanes;
    const auto result = kWeighted ? acc[i] : hn::Mul(acc[i], hn::Set(d, static_cast<T>(run.scale)));
    if (kVectors > 0) {
      hn::StoreU(result, d, target);
    } else {
      hn::StoreN(result, d, target, rest);
    }
  }
}

template <Op kOp, bool kWeighted, int kPixels, class T>
HWY_INLINE void reduce_channels(const WindowRun& run, int64_t pixel) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(hn::ScalableTag<T>()));
  int64_t channel = 0;
  for (; kWeighted && channel + 2 * lanes <= run.channels; channel += 2 * lanes)
    reduce_windows<kOp, kWeighted, kPixels, 2, T>(run, pixel, channel);
  for (; channel + lanes <= run.channels; channel += lanes)
    reduce_windows<kOp, kWeighted, kPixels, 1, T>(run, pixel, channel);
  if (channel < run.channels) reduce_windows<kOp, kWeighted, kPixels, 0, T>(run, pixel, channel);
}

template <Op kOp, bool kWeighted, class T>
void reduce_pixels(const WindowRun& given) {
  const WindowRun run = given;
  int64_t pixel = 0;
  for (; pixel + kPixelBlock <= run.pixels; pixel += kPixelBlock)
    reduce_channels<kOp, kWeighted, kPixelBlock, T>(run, pixel);
  for (; pixel < run.pixels; ++pixel) reduce_channels<kOp, kWeighted, 1, T>(run, pixel);
}

template <class T>
WindowLoop window_of(std::optional<Pool::Kind> pool) {
  if (!pool) return reduce_pixels<Op::add, true, T>;
  return pool == Pool::Kind::maximum ? reduce_pixels<Op::maximum, false, T>
                                     : reduce_pixels<Op::add, false, T>;
}

}  // namespace

WindowLoop find_window(std::optional<Pool::Kind> pool, DType type) {
  return type == DType::f64 ? window_of<double>(pool) : window_of<float>(pool);
}

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_window);

WindowLoop window_loop(std::optional<Pool::Kind> pool, DType type) {
  return HWY_DYNAMIC_DISPATCH(find_window)(pool, type);
}

}  // namespace tilewright::cpu
#endif
