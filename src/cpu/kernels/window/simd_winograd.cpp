// The transforms of Winograd's F(4×4, 3×3), on a vector of channels at a time: along the rows of a
// tile, and then down its columns.
#include "cpu/kernels/window/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/window/simd_winograd.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kTile = Winograd::kTile;
constexpr int kSide = Winograd::kSide;
constexpr hn::ScalableTag<float> kFloats;
using Vector = hn::Vec<decltype(kFloats)>;
using Line = std::array<Vector, kSide>;

HWY_INLINE Vector scaled_sum(float factor, Vector x, Vector addend) {
  return hn::MulAdd(hn::Set(kFloats, factor), x, addend);
}

HWY_INLINE Line points_of(const Line& d) {
  const Vector even = scaled_sum(-4, d[2], d[4]);
  const Vector odd = scaled_sum(-4, d[1], d[3]);
  const Vector close = hn::Sub(d[4], d[2]);
  const Vector wide = hn::Sub(d[3], d[1]);
  return {scaled_sum(4, d[0], scaled_sum(-5, d[2], d[4])),
          hn::Add(even, odd),
          hn::Sub(even, odd),
          scaled_sum(2, wide, close),
          scaled_sum(-2, wide, close),
          scaled_sum(4, d[1], scaled_sum(-5, d[3], d[5]))};
}

HWY_INLINE std::array<Vector, kTile> pixels_of(const Line& m) {
  const std::array sums = {hn::Add(m[1], m[2]), hn::Add(m[3], m[4])};
  const std::array gaps = {hn::Sub(m[1], m[2]), hn::Sub(m[3], m[4])};
  return {hn::Add(hn::Add(m[0], sums[0]), sums[1]), scaled_sum(2, gaps[1], gaps[0]),
          scaled_sum(4, sums[1], sums[0]), hn::Add(scaled_sum(8, gaps[1], gaps[0]), m[5])};
}

// `load` takes a point's number, and `store` that of a result. The last vector of channels overlaps
// the one before it.
template <int kResults, class Transform, class Load, class Store>
HWY_INLINE void both_ways(int64_t channels, Transform transform, Load load, Store store) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(kFloats));
  for (int64_t done = 0; done < channels; done += lanes) {
    const int64_t channel = std::min(done, channels - lanes);
    std::array<Line, kResults> columns;
    for (int row = 0; row < kSide; ++row) {
      Line line;
      HWY_UNROLL(6)
      for (int i = 0; i < kSide; ++i) line[i] = load(row * kSide + i, channel);
      const auto results = transform(line);
      HWY_UNROLL(6)
      for (int i = 0; i < kResults; ++i) columns[i][row] = results[i];
    }
    for (int column = 0; column < kResults; ++column) {
      const auto results = transform(columns[column]);
      HWY_UNROLL(6)
      for (int i = 0; i < kResults; ++i) store(i * kResults + column, channel, results[i]);
    }
  }
}

void to_points(const WinogradLoops::Pixels& pixels, int64_t channels, float* points,
               int64_t pitch) {
  both_ways<kSide>(
      channels, [](const Line& line) HWY_ATTR { return points_of(line); },
      [&](int point, int64_t channel)
          HWY_ATTR { return hn::LoadU(kFloats, pixels[point] + channel); },
      [&](int point, int64_t channel, Vector value)
          HWY_ATTR { hn::StoreU(value, kFloats, points + point * pitch + channel); });
}

bool to_pixels(const float* points, int64_t pitch, int64_t channels, float* pixels) {
  Vector total = hn::Zero(kFloats);
  both_ways<kTile>(
      channels, [](const Line& line) HWY_ATTR { return pixels_of(line); },
      [&](int point, int64_t channel)
          HWY_ATTR { return hn::LoadU(kFloats, points + point * pitch + channel); },
      [&](int pixel, int64_t channel, Vector value) HWY_ATTR {
        hn::StoreU(value, kFloats, pixels + pixel * channels + channel);
        total = hn::Add(total, value);
      });
  return hn::AllTrue(kFloats, hn::IsFinite(total));
}

}  // namespace

WinogradLoops find_winograd() { return {to_points, to_pixels}; }

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_winograd);

WinogradLoops winograd_loops() { return HWY_DYNAMIC_DISPATCH(find_winograd)(); }

}  // namespace tilewright::cpu
#endif
