// The inner loops of reductions, softmax and norms.
//
//   along rows:   four vectors of running values stride over a row, and are combined at its end
//   across rows:  totals[a vector of columns] = combine(totals, that vector of four rows)
//   softmax:      x = exp(x - max x);  x /= Σ x                     in place, on a row in L1
//   norms:        x -= mean x, for a layer norm;  x /= sqrt(mean x² + epsilon)
#include <cmath>

#include "core/arithmetic.h"
#include "cpu/kernels/common/types.h"
#include "cpu/kernels/reduce/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/reduce/simd_reduce.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/highway.h>

#include "cpu/kernels/common/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

// Independent running values, which hide the latency of each operation.
constexpr int kChains = 4;

template <Op kOp, class D>
HWY_INLINE hn::TFromD<D> reduce_lanes(D d, hn::Vec<D> v) {
  if constexpr (kOp == Op::add) return hn::ReduceSum(d, v);
  if constexpr (kOp == Op::multiply) {
    hn::TFromD<D> product = 1;
    for (size_t lane = 0; lane < hn::Lanes(d); ++lane) product *= hn::ExtractLane(v, lane);
    return product;
  }
  if constexpr (hwy::IsFloat<hn::TFromD<D>>()) {
    if (!hn::AllFalse(d, hn::IsNaN(v))) return std::numeric_limits<hn::TFromD<D>>::quiet_NaN();
  }
  return kOp == Op::minimum ? hn::ReduceMin(d, v) : hn::ReduceMax(d, v);
}

template <Op kOp, class T>
HWY_INLINE T reduce_row(const T* values, int64_t step, int64_t count, T first) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto none = hn::Set(d, identity<kOp, T>());
  auto a = hn::IfThenElse(hn::FirstN(d, 1), hn::Set(d, first), none);
  auto b = none;
  auto c = none;
  auto e = none;
  for (const int64_t next = lanes * step; count >= kChains * lanes;
       count -= kChains * lanes, values += kChains * next) {
    a = combine<kOp>(a, hn::LoadU(d, values));
    b = combine<kOp>(b, hn::LoadU(d, values + next));
    c = combine<kOp>(c, hn::LoadU(d, values + 2 * next));
    e = combine<kOp>(e, hn::LoadU(d, values + 3 * next));
  }
  for (; count >= lanes; count -= lanes, values += lanes * step)
    b = combine<kOp>(b, hn::LoadU(d, values));
  if (count > 0) c = combine<kOp>(c, hn::LoadNOr(none, d, values, count));
  return reduce_lanes<kOp>(d, combine<kOp>(combine<kOp>(a, b), combine<kOp>(c, e)));
}

template <Op kOp, class T>
void reduce_along(const View& view, Extent extent, std::byte* totals) {
  T* total = reinterpret_cast<T*>(totals);
  for (int64_t row = 0; row < extent.rows; ++row)
    total[row] = reduce_row<kOp>(row_of<T>(view, row), view.step, extent.columns, total[row]);
}

// Several rows at a time pass the totals through registers once, and keep as many streams of loads
// going. Only whole vectors of columns.
template <Op kOp, int kRows, class T>
HWY_INLINE void reduce_band(const View& view, int64_t first, int64_t columns, T* totals) {
  const hn::ScalableTag<T> d;
  // A band's rows end too soon for the processor's own prefetchers to get far ahead.
  constexpr int64_t kAheadBytes = 1024;
  const View source = view;
  for (int64_t i = 0; i < columns; i += static_cast<int64_t>(hn::Lanes(d))) {
    if (i * sizeof(T) % kLineBytes == 0) {
      HWY_UNROLL(4)
      for (int row = 0; row < kRows; ++row)
        prefetch_after(row_of<T>(source, first + row) + i, kAheadBytes);
    }
    auto total = hn::LoadU(d, row_of<T>(source, first) + i * source.step);
    HWY_UNROLL(4)
    for (int row = 1; row < kRows; ++row)
      total = combine<kOp>(total, hn::LoadU(d, row_of<T>(source, first + row) + i * source.step));
    hn::StoreU(combine<kOp>(hn::LoadU(d, totals + i), total), d, totals + i);
  }
}

// The totals of the last, partial vector stay in a register: a load would wait for their store.
template <Op kOp, class T>
void reduce_across(const View& view, Extent extent, std::byte* data) {
  const hn::ScalableTag<T> d;
  T* totals = reinterpret_cast<T*>(data);
  const int64_t rest = extent.columns % static_cast<int64_t>(hn::Lanes(d));
  const int64_t whole = extent.columns - rest;
  const auto end_of = [&, source = view](int64_t row) HWY_ATTR {
    return hn::LoadN(d, row_of<T>(source, row) + whole * source.step, rest);
  };
  auto last = rest > 0 ? hn::LoadN(d, totals + whole, rest) : hn::Zero(d);
  int64_t row = 0;
  for (; row + kChains <= extent.rows; row += kChains) {
    reduce_band<kOp, kChains>(view, row, whole, totals);
    if (rest == 0) continue;
    last = combine<kOp>(last, combine<kOp>(combine<kOp>(end_of(row), end_of(row + 1)),
                                           combine<kOp>(end_of(row + 2), end_of(row + 3))));
  }
  for (; row < extent.rows; ++row) {
    reduce_band<kOp, 1>(view, row, whole, totals);
    if (rest > 0) last = combine<kOp>(last, end_of(row));
  }
  if (rest > 0) hn::StoreN(last, d, totals + whole, rest);
}

template <Op kOp, class T>
constexpr ReduceLoops kLoops = {reduce_along<kOp, T>, reduce_across<kOp, T>};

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
  const T row_max = reduce_row<Op::maximum>(row, 1, length, row[0]);
  if constexpr (std::is_same_v<T, float>) {
    const hn::ScalableTag<T> d;
    const auto lanes = static_cast<int64_t>(hn::Lanes(d));
    std::fill(row + length, row + round_up(length, lanes), -INFINITY);
    for (int64_t i = 0; i < length; i += lanes)
      hn::Store(exp_up_to_one(hn::Sub(hn::Load(d, row + i), hn::Set(d, row_max))), d, row + i);
  } else {
    for (int64_t i = 0; i < length; ++i) row[i] = std::exp(row[i] - row_max);
  }
  scale_row(row, length, 1 / reduce_row<Op::add>(row, 1, length, T{0}));
}

template <class T, bool kCentred>
void norm(std::byte* data, int64_t length, double epsilon) {
  const hn::ScalableTag<T> d;
  T* row = reinterpret_cast<T*>(data);
  const auto mean =
      hn::Set(d, kCentred ? reduce_row<Op::add>(row, 1, length, T{0}) / static_cast<T>(length) : 0);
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

}  // namespace

ReduceLoops find_reduce(Op op, DType type) {
  return with_compute_type(type, [&]<class T>(T) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, hwy::MakeUnsigned<T>, T>;
    if (op == Op::add) return kLoops<Op::add, Wrapping>;
    if (op == Op::multiply) return kLoops<Op::multiply, Wrapping>;
    return op == Op::minimum ? kLoops<Op::minimum, T> : kLoops<Op::maximum, T>;
  });
}

NormaliseLoop find_normalise(Normalise::Kind kind, DType type) {
  if (kind == Normalise::Kind::softmax)
    return type == DType::f64 ? softmax<double> : softmax<float>;
  if (kind == Normalise::Kind::rms)
    return type == DType::f64 ? norm<double, false> : norm<float, false>;
  return type == DType::f64 ? norm<double, true> : norm<float, true>;
}

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_reduce);
HWY_EXPORT(find_normalise);

ReduceLoops reduce_loops(Op combine, DType type) {
  return HWY_DYNAMIC_DISPATCH(find_reduce)(combine, type);
}
NormaliseLoop normalise_loop(Normalise::Kind kind, DType type) {
  return HWY_DYNAMIC_DISPATCH(find_normalise)(kind, type);
}

}  // namespace tilewright::cpu
#endif
