// The loops that fold: reductions, normalisations and windows.
#include <cmath>

#include "cpu/types.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd_folds.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/highway.h>

#include "cpu/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

template <Op kFold, class D>
HWY_INLINE hn::TFromD<D> fold_lanes(D d, hn::Vec<D> v) {
  if constexpr (kFold == Op::add) return hn::ReduceSum(d, v);
  if constexpr (kFold == Op::multiply) {
    hn::TFromD<D> product = 1;
    for (size_t lane = 0; lane < hn::Lanes(d); ++lane) product *= hn::ExtractLane(v, lane);
    return product;
  }
  if constexpr (hwy::IsFloat<hn::TFromD<D>>()) {
    if (!hn::AllFalse(d, hn::IsNaN(v))) return std::numeric_limits<hn::TFromD<D>>::quiet_NaN();
  }
  return kFold == Op::minimum ? hn::ReduceMin(d, v) : hn::ReduceMax(d, v);
}

// Four running values hide the latency of the fold.
template <Op kFold, class T>
HWY_INLINE T fold_row(const T* values, int64_t step, int64_t count, T first) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto none = hn::Set(d, identity<kFold, T>());
  auto a = hn::IfThenElse(hn::FirstN(d, 1), hn::Set(d, first), none);
  auto b = none;
  auto c = none;
  auto e = none;
  for (const int64_t next = lanes * step; count >= 4 * lanes;
       count -= 4 * lanes, values += 4 * next) {
    a = fold<kFold>(a, hn::LoadU(d, values));
    b = fold<kFold>(b, hn::LoadU(d, values + next));
    c = fold<kFold>(c, hn::LoadU(d, values + 2 * next));
    e = fold<kFold>(e, hn::LoadU(d, values + 3 * next));
  }
  for (; count >= lanes; count -= lanes, values += lanes * step)
    b = fold<kFold>(b, hn::LoadU(d, values));
  if (count > 0) c = fold<kFold>(c, hn::LoadNOr(none, d, values, count));
  return fold_lanes<kFold>(d, fold<kFold>(fold<kFold>(a, b), fold<kFold>(c, e)));
}

template <Op kFold, class T>
void fold_along(const View& view, Extent extent, std::byte* totals) {
  T* total = reinterpret_cast<T*>(totals);
  for (int64_t row = 0; row < extent.rows; ++row)
    total[row] = fold_row<kFold>(row_of<T>(view, row), view.step, extent.columns, total[row]);
}

// Several rows at a time pass the totals through registers once, and keep as many streams of loads
// going. Only whole vectors of columns.
template <Op kFold, int kRows, class T>
HWY_INLINE void fold_band(const View& view, int64_t first, int64_t columns, T* totals) {
  const hn::ScalableTag<T> d;
  const View source = view;
  for (int64_t i = 0; i < columns; i += static_cast<int64_t>(hn::Lanes(d))) {
    auto total = hn::LoadU(d, row_of<T>(source, first) + i * source.step);
    for (int row = 1; row < kRows; ++row)
      total = fold<kFold>(total, hn::LoadU(d, row_of<T>(source, first + row) + i * source.step));
    hn::StoreU(fold<kFold>(hn::LoadU(d, totals + i), total), d, totals + i);
  }
}

// The totals of the last, partial vector stay in a register: a load would wait for their store.
template <Op kFold, class T>
void fold_across(const View& view, Extent extent, std::byte* data) {
  const hn::ScalableTag<T> d;
  T* totals = reinterpret_cast<T*>(data);
  const int64_t rest = extent.columns % static_cast<int64_t>(hn::Lanes(d));
  const int64_t whole = extent.columns - rest;
  const auto end_of = [&, source = view](int64_t row) HWY_ATTR {
    return hn::LoadN(d, row_of<T>(source, row) + whole * source.step, rest);
  };
  auto last = hn::LoadN(d, totals + whole, rest);
  int64_t row = 0;
  for (; row + 4 <= extent.rows; row += 4) {
    fold_band<kFold, 4>(view, row, whole, totals);
    if (rest == 0) continue;
    last = fold<kFold>(last, fold<kFold>(fold<kFold>(end_of(row), end_of(row + 1)),
                                         fold<kFold>(end_of(row + 2), end_of(row + 3))));
  }
  for (; row < extent.rows; ++row) {
    fold_band<kFold, 1>(view, row, whole, totals);
    if (rest > 0) last = fold<kFold>(last, end_of(row));
  }
  hn::StoreN(last, d, totals + whole, rest);
}

template <Op kFold, class T>
constexpr FoldLoops kFoldLoops = {fold_along<kFold, T>, fold_across<kFold, T>};

// The loops below run on into the room after a row.
template <class T>
void scale_row(T* row, int64_t length, T factor) {
  const hn::ScalableTag<T> d;
  for (int64_t i = 0; i < length; i += static_cast<int64_t>(hn::Lanes(d)))
    hn::Store(hn::Mul(hn::Load(d, row + i), hn::Set(d, factor)), d, row + i);
}

template <class T>
void softmax(std::byte* data, int64_t length, double) {
  T* row = reinterpret_cast<T*>(data);
  const T peak = fold_row<Op::maximum>(row, 1, length, row[0]);
  if constexpr (std::is_same_v<T, float>) {
    const hn::ScalableTag<T> d;
    for (int64_t i = 0; i < length; i += static_cast<int64_t>(hn::Lanes(d))) {
      hn::Store(exp(hn::IfThenElseZero(hn::FirstN(d, length - i),
                                       hn::Sub(hn::Load(d, row + i), hn::Set(d, peak)))),
                d, row + i);
    }
  } else {
    for (int64_t i = 0; i < length; ++i) row[i] = std::exp(row[i] - peak);
  }
  scale_row(row, length, 1 / fold_row<Op::add>(row, 1, length, T{0}));
}

template <class T, bool kCentred>
void norm(std::byte* data, int64_t length, double epsilon) {
  const hn::ScalableTag<T> d;
  T* row = reinterpret_cast<T*>(data);
  const auto mean =
      hn::Set(d, kCentred ? fold_row<Op::add>(row, 1, length, T{0}) / static_cast<T>(length) : 0);
  auto squares = hn::Zero(d);
  for (int64_t i = 0; i < length; i += static_cast<int64_t>(hn::Lanes(d))) {
    const auto deviation =
        hn::IfThenElseZero(hn::FirstN(d, length - i), hn::Sub(hn::Load(d, row + i), mean));
    squares = hn::MulAdd(deviation, deviation, squares);
    hn::Store(deviation, d, row + i);
  }
  scale_row(
      row, length,
      1 / std::sqrt(hn::ReduceSum(d, squares) / static_cast<T>(length) + static_cast<T>(epsilon)));
}

// Folds the windows of `kPixels` neighbours, which share each load of the weights, over `kVectors`
// of channels. 0 stands for the part of a vector that ends them.
template <Op kFold, bool kWeighted, int kPixels, int kVectors, class T>
HWY_INLINE void fold_windows(const WindowRun& run, int64_t pixel, int64_t channel) {
  constexpr int kColumns = std::max(kVectors, 1);
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const size_t rest = run.channels - channel;
  const T* image = reinterpret_cast<const T*>(run.image) + pixel * run.pixel_stride + channel;
  std::array<hn::Vec<decltype(d)>, size_t{kPixels} * kColumns> totals;
  totals.fill(hn::Set(d, identity<kFold, T>()));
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
        auto& total = totals[i * kColumns + column];
        total = kWeighted ? hn::MulAdd(value, weight, total) : fold<kFold>(total, value);
      }
    }
  }
  HWY_UNROLL(8)
  for (int i = 0; i < kPixels * kColumns; ++i) {
    T* target = reinterpret_cast<T*>(run.target) + (pixel + i / kColumns) * run.channels + channel +
                i % kColumns * lanes;
    const auto result =
        kWeighted ? totals[i] : hn::Mul(totals[i], hn::Set(d, static_cast<T>(run.scale)));
    if (kVectors > 0) {
      hn::StoreU(result, d, target);
    } else {
      hn::StoreN(result, d, target, rest);
    }
  }
}

template <Op kFold, bool kWeighted, int kPixels, class T>
HWY_INLINE void fold_channels(const WindowRun& run, int64_t pixel) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(hn::ScalableTag<T>()));
  int64_t channel = 0;
  for (; kWeighted && channel + 2 * lanes <= run.channels; channel += 2 * lanes)
    fold_windows<kFold, kWeighted, kPixels, 2, T>(run, pixel, channel);
  for (; channel + lanes <= run.channels; channel += lanes)
    fold_windows<kFold, kWeighted, kPixels, 1, T>(run, pixel, channel);
  if (channel < run.channels) fold_windows<kFold, kWeighted, kPixels, 0, T>(run, pixel, channel);
}

template <Op kFold, bool kWeighted, class T>
void fold_pixels(const WindowRun& given) {
  const WindowRun run = given;
  int64_t pixel = 0;
  for (; pixel + 4 <= run.pixels; pixel += 4) fold_channels<kFold, kWeighted, 4, T>(run, pixel);
  for (; pixel < run.pixels; ++pixel) fold_channels<kFold, kWeighted, 1, T>(run, pixel);
}

template <class T>
WindowLoop window_of(std::optional<Pool::Kind> pool) {
  if (!pool) return fold_pixels<Op::add, true, T>;
  return pool == Pool::Kind::maximum ? fold_pixels<Op::maximum, false, T>
                                     : fold_pixels<Op::add, false, T>;
}

}  // namespace

FoldLoops find_fold(Op op, DType type) {
  return with_compute_type(type, [&]<class T>(T) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, hwy::MakeUnsigned<T>, T>;
    if (op == Op::add) return kFoldLoops<Op::add, Wrapping>;
    if (op == Op::multiply) return kFoldLoops<Op::multiply, Wrapping>;
    return op == Op::minimum ? kFoldLoops<Op::minimum, T> : kFoldLoops<Op::maximum, T>;
  });
}

NormaliseLoop find_normalise(Normalise::Kind kind, DType type) {
  if (kind == Normalise::Kind::softmax)
    return type == DType::f64 ? softmax<double> : softmax<float>;
  if (kind == Normalise::Kind::rms)
    return type == DType::f64 ? norm<double, false> : norm<float, false>;
  return type == DType::f64 ? norm<double, true> : norm<float, true>;
}

WindowLoop find_window(std::optional<Pool::Kind> pool, DType type) {
  return type == DType::f64 ? window_of<double>(pool) : window_of<float>(pool);
}

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_fold);
HWY_EXPORT(find_normalise);
HWY_EXPORT(find_window);

FoldLoops fold_loops(Op fold, DType type) { return HWY_DYNAMIC_DISPATCH(find_fold)(fold, type); }
NormaliseLoop normalise_loop(Normalise::Kind kind, DType type) {
  return HWY_DYNAMIC_DISPATCH(find_normalise)(kind, type);
}
WindowLoop window_loop(std::optional<Pool::Kind> pool, DType type) {
  return HWY_DYNAMIC_DISPATCH(find_window)(pool, type);
}

}  // namespace tilewright::cpu
#endif
