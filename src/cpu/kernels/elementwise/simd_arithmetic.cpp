// The vectorised loops of elementwise operations. Each is one instruction of a formula, over a
// patch (common/evaluator.h):
//
//   for each row, and each vector of it:  target = op(a, b)
//
// A broadcast argument has a step of 0, and its row is one value repeated to fill a vector, so one
// loop serves every kind of broadcasting. The transcendental functions are polynomials.
#include <cmath>

#include "cpu/kernels/common/types.h"
#include "cpu/kernels/elementwise/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/elementwise/simd_arithmetic.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/highway.h>

#include "cpu/kernels/common/simd_halves.h"
#include "cpu/kernels/elementwise/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats tanh(Floats x) {
  const hn::ScalableTag<float> d;
  const Floats size = hn::Abs(x);
  const Floats near = hn::Mul(
      size, polynomial(hn::Mul(x, x), 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835));
  const Floats far = hn::Sub(
      hn::Set(d, 1), hn::Div(hn::Set(d, 2), hn::Add(exp(hn::Add(size, size)), hn::Set(d, 1))));
  return hn::CopySign(hn::IfThenElse(hn::Lt(size, hn::Set(d, 0.3F)), near, far), x);
}

// A minimax rational function of x², up to where the result rounds to 1. Its error is under 4e-7.
HWY_INLINE Floats erf(Floats x) {
  const hn::ScalableTag<float> d;
  const Floats one = hn::Set(d, 1);
  const Floats size = hn::Abs(x);
  const Floats square = hn::Mul(x, x);
  const Floats near =
      hn::Div(hn::Mul(size, polynomial(square, 1.12837911F, 0.190406933F, 0.0527487919F,
                                       0.00376563845F, 0.000284883427F, 2.05008678e-6F)),
              polynomial(square, 1.0F, 0.502076507F, 0.114109308F, 0.0149692595F, 0.0011625411F,
                         3.80917445e-5F));
  const auto is_far = hn::Or(hn::Gt(size, hn::Set(d, 3.92F)), hn::Gt(near, one));
  return hn::CopySignToAbs(hn::IfThenElse(is_far, one, near), x);
}

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats one = hn::Set(hn::ScalableTag<float>(), 1);
  const Floats small = exp(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::IsNegative(x), small, one), hn::Add(one, small));
}

// Takes the mantissa to within a factor of sqrt(2) of 1, where the series of atanh is short.
HWY_INLINE Floats log(Floats x) {
  const hn::ScalableTag<float> d;
  const hn::ScalableTag<int32_t> di;
  const auto is_tiny = hn::Lt(x, hn::Set(d, std::numeric_limits<float>::min()));
  const auto bits = hn::BitCast(di, hn::IfThenElse(is_tiny, hn::Mul(x, hn::Set(d, 0x1p24F)), x));
  const auto power = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(di, 0x3F3504F3)));
  const Floats mantissa = hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(power)));
  const Floats s = hn::Div(hn::Sub(mantissa, hn::Set(d, 1)), hn::Add(mantissa, hn::Set(d, 1)));
  const Floats series =
      hn::Mul(s, polynomial(hn::Mul(s, s), 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9));
  const Floats n = hn::Sub(hn::ConvertTo(d, power), hn::IfThenElseZero(is_tiny, hn::Set(d, 24)));
  const Floats special = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Neg(hn::Inf(d)), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(hn::Gt(x, hn::Zero(d)), hn::IsFinite(x)),
                        hn::MulAdd(n, hn::Set(d, 0.693147181F), series), special);
}

// Takes off quarter turns in three parts, whose products are exact for angles of moderate size.
template <int kQuarters>
HWY_INLINE Floats sine(Floats x) {
  const hn::ScalableTag<float> d;
  const hn::ScalableTag<int32_t> di;
  if (!hn::AllTrue(d, hn::Lt(hn::Abs(x), hn::Set(d, 4096)))) {
    HWY_ALIGN std::array<float, hn::MaxLanes(d)> lanes;
    hn::Store(x, d, lanes.data());
    for (float& lane : lanes) lane = kQuarters == 0 ? std::sin(lane) : std::cos(lane);
    return hn::Load(d, lanes.data());
  }
  const auto quarters = hn::NearestInt(hn::Mul(x, hn::Set(d, 0.636619772F)));
  Floats r = x;
  for (const float part : {0x1.92p0F, 0x1.fb4p-12F, 0x1.4442d2p-24F})
    r = hn::NegMulAdd(hn::ConvertTo(d, quarters), hn::Set(d, part), r);
  const Floats square = hn::Mul(r, r);
  const auto total = hn::Add(quarters, hn::Set(di, kQuarters));
  const Floats value = hn::IfThenElse(
      hn::RebindMask(d, hn::TestBit(total, hn::Set(di, 1))),
      polynomial(square, 1.0F, -0.5F, 1.0F / 24, -1.0F / 720, 1.0F / 40320),
      hn::Mul(r, polynomial(square, 1.0F, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880)));
  return hn::Xor(value, hn::And(hn::BitCast(d, hn::ShiftLeft<30>(total)), hn::SignBit(d)));
}

template <Op kOp, class V>
HWY_INLINE V compute(V a, V b, V c) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  if constexpr (kOp == Op::negate)
    return hwy::IsFloat<hn::TFromV<V>>() ? hn::Xor(a, hn::SignBit(d)) : hn::Sub(hn::Zero(d), a);
  if constexpr (kOp == Op::abs) {
    if constexpr (hwy::IsSigned<hn::TFromV<V>>()) return hn::Abs(a);
  }
  if constexpr (kOp == Op::narrow) return from_halves(d, to_halves(d, a));
  if constexpr (kOp == Op::sqrt) return hn::Sqrt(a);
  if constexpr (kOp == Op::exp) return exp(a);
  if constexpr (kOp == Op::log) return log(a);
  if constexpr (kOp == Op::tanh) return tanh(a);
  if constexpr (kOp == Op::erf) return erf(a);
  if constexpr (kOp == Op::sigmoid) return sigmoid(a);
  if constexpr (kOp == Op::add || kOp == Op::minimum || kOp == Op::maximum)
    return combine<kOp>(a, b);
  if constexpr (kOp == Op::floor) return hn::Floor(a);
  if constexpr (kOp == Op::round) return hn::Round(a);
  if constexpr (kOp == Op::sin || kOp == Op::cos) return sine<kOp == Op::cos>(a);
  if constexpr (kOp == Op::shift_left) return hn::Shl(a, b);
  if constexpr (kOp == Op::shift_right) return hn::Shr(a, b);
  if constexpr (kOp == Op::subtract) return hn::Sub(a, b);
  if constexpr (kOp == Op::multiply) return hn::Mul(a, b);
  if constexpr (kOp == Op::divide) return hn::Div(a, b);
  if constexpr (kOp == Op::bit_and) return hn::And(a, b);
  if constexpr (kOp == Op::bit_or) return hn::Or(a, b);
  if constexpr (kOp == Op::bit_xor) return hn::Xor(a, b);
  if constexpr (kOp == Op::equal)
    return hn::IfThenElseZero(hn::Eq(a, b), hn::BitCast(d, hn::Set(du, 1)));
  if constexpr (kOp == Op::less)
    return hn::IfThenElseZero(hn::Lt(a, b), hn::BitCast(d, hn::Set(du, 1)));
  if constexpr (kOp == Op::less_equal)
    return hn::IfThenElseZero(hn::Le(a, b), hn::BitCast(d, hn::Set(du, 1)));
  if constexpr (kOp == Op::select) return hn::IfThenElse(hn::Eq(a, hn::Zero(d)), c, b);
  return a;
}

template <Op kOp>
struct Compute {
  template <class V>
  HWY_INLINE V operator()(V a, V b, V c) const {
    return compute<kOp>(a, b, c);
  }
};

struct AddAndClamp {
  Floats least, most;

  HWY_INLINE Floats operator()(Floats a, Floats b, Floats) const {
    return clamp(hn::Add(a, b), least, most);
  }
};

template <Op kOp, class T>
void loop(const View* arguments, std::byte* target, int64_t pitch, Extent extent) {
  map_rows<T, arity(kOp)>(arguments, target, pitch, extent, Compute<kOp>());
}

void clamped_sum(const View* arguments, std::byte* target, int64_t pitch, Extent extent) {
  const hn::ScalableTag<float> d;
  const auto* bounds = row_of<float>(arguments[kParameters], 0);
  map_rows<float, 2>(arguments, target, pitch, extent,
                     AddAndClamp{hn::Set(d, bounds[0]), hn::Set(d, bounds[1])});
}

template <Op kOp, bool kConverts>
void multiply_then(const View* arguments, std::byte* target, int64_t pitch, Extent extent) {
  map_rows<float, 3>(arguments, target, pitch, extent, MultiplyThen<kOp, kConverts>());
}

template <class From, class To>
void resize_integers(const std::byte* source, std::byte* target, int64_t count) {
  const hn::Rebind<From, hn::ScalableTag<float>> from;
  const hn::Rebind<To, hn::ScalableTag<float>> to;
  const auto* given = reinterpret_cast<const From*>(source);
  auto* results = reinterpret_cast<To*>(target);
  int64_t i = 0;
  for (const auto lanes = static_cast<int64_t>(hn::Lanes(to)); i + lanes <= count; i += lanes) {
    if constexpr (sizeof(From) == 1) {
      hn::StoreU(hn::PromoteTo(to, hn::LoadU(from, given + i)), to, results + i);
    } else {
      hn::StoreU(hn::TruncateTo(to, hn::LoadU(from, given + i)), to, results + i);
    }
  }
  std::copy(given + i, given + count, results + i);
}

// Between f32 and the integers of its width. A float saturates, and NaN becomes zero.
template <class From, class To>
struct Convert {
  template <class V>
  HWY_INLINE V operator()(V a, V, V) const {
    if constexpr (hwy::IsFloat<From>()) a = hn::IfThenZeroElse(hn::IsNaN(a), a);
    return hn::BitCast(hn::DFromV<V>(), hn::ConvertTo(hn::ScalableTag<To>(), a));
  }
};

template <class From, class To>
void convert(const View* arguments, std::byte* target, int64_t pitch, Extent extent) {
  map_rows<From, 1>(arguments, target, pitch, extent, Convert<From, To>());
}

ArithmeticLoop cast_loop(DType from, DType to) {
  if (from == DType::f32 && to == DType::i32) return convert<float, int32_t>;
  if (from == DType::f32 && to == DType::u32) return convert<float, uint32_t>;
  if (from == DType::i32 && to == DType::f32) return convert<int32_t, float>;
  return from == DType::u32 && to == DType::f32 ? convert<uint32_t, float> : nullptr;
}

template <class T, Op... kOps>
ArithmeticLoop among(Op op) {
  ArithmeticLoop found = nullptr;
  ((found = op == kOps ? loop<kOps, T> : found), ...);
  return found;
}

template <class T>
ArithmeticLoop loop_of(Op op) {
  using Bits = hwy::MakeUnsigned<T>;
  using Wrapping = std::conditional_t<std::is_integral_v<T>, Bits, T>;
  using enum Op;
  ArithmeticLoop found = among<Wrapping, negate, add, subtract, multiply>(op);
  if (!found) found = among<T, abs, minimum, maximum>(op);
  if (!found) found = among<Bits, bit_and, bit_or, bit_xor>(op);
  if constexpr (sizeof(T) == 4) {
    if (!found) found = op == select ? loop<select, Bits> : among<T, equal, less, less_equal>(op);
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (!found) found = among<T, sqrt, divide, floor, round>(op);
  } else if (!found) {
    found = op == shift_left ? loop<shift_left, Bits> : among<T, shift_right>(op);
  }
  if constexpr (std::is_same_v<T, float>) {
    if (!found)
      found = among<T, Op::exp, Op::log, Op::tanh, Op::erf, Op::sigmoid, Op::sin, Op::cos>(op);
  }
  return found;
}

}  // namespace

ArithmeticLoop find_loop(const Instruction& instruction, DType type) {
  if (instruction.op == Op::cast) return cast_loop(type, instruction.type);
  if (instruction.op == Op::narrow && static_cast<DType>(instruction.index) == DType::f16)
    return loop<Op::narrow, float>;
  return with_compute_type(type, [&]<class T>(T) { return loop_of<T>(instruction.op); });
}

ArithmeticLoop find_clamped_sum() { return clamped_sum; }

ArithmeticLoop find_product(Op then, bool converts) {
  if (then == Op::multiply) return multiply_then<Op::multiply, false>;
  return converts ? multiply_then<Op::add, true> : multiply_then<Op::add, false>;
}

void widen_bytes(const std::byte* source, std::byte* target, int64_t count, bool is_signed) {
  is_signed ? resize_integers<int8_t, int32_t>(source, target, count)
            : resize_integers<uint8_t, uint32_t>(source, target, count);
}
void narrow_to_bytes(const std::byte* source, std::byte* target, int64_t count) {
  resize_integers<uint32_t, uint8_t>(source, target, count);
}

void widen_halves(const std::byte* source, std::byte* target, int64_t count) {
  const hn::ScalableTag<float> d;
  const hn::Rebind<uint16_t, decltype(d)> dh;
  const auto* halves = reinterpret_cast<const uint16_t*>(source);
  auto* floats = reinterpret_cast<float*>(target);
  int64_t i = 0;
  for (const auto lanes = static_cast<int64_t>(hn::Lanes(d)); i + lanes <= count; i += lanes) {
    hn::StoreU(from_halves(d, hn::LoadU(dh, halves + i)), d, floats + i);
  }
  for (; i < count; ++i) floats[i] = f16_to_float(halves[i]);
}

void narrow_to_halves(const std::byte* source, std::byte* target, int64_t count) {
  const hn::ScalableTag<float> d;
  const hn::Rebind<uint16_t, decltype(d)> dh;
  const auto* floats = reinterpret_cast<const float*>(source);
  auto* halves = reinterpret_cast<uint16_t*>(target);
  int64_t i = 0;
  for (const auto lanes = static_cast<int64_t>(hn::Lanes(d)); i + lanes <= count; i += lanes) {
    hn::StoreU(to_halves(d, hn::LoadU(d, floats + i)), dh, halves + i);
  }
  for (; i < count; ++i) halves[i] = float_to_f16(floats[i]);
}

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_loop);
HWY_EXPORT(find_clamped_sum);
HWY_EXPORT(find_product);
HWY_EXPORT(widen_bytes);
HWY_EXPORT(narrow_to_bytes);
HWY_EXPORT(widen_halves);
HWY_EXPORT(narrow_to_halves);

ArithmeticLoop vector_loop(const Instruction& instruction, DType argument_type) {
  return HWY_DYNAMIC_DISPATCH(find_loop)(instruction, argument_type);
}
ArithmeticLoop clamped_sum_loop() { return HWY_DYNAMIC_DISPATCH(find_clamped_sum)(); }
ArithmeticLoop product_loop(Op then, bool converts) {
  return HWY_DYNAMIC_DISPATCH(find_product)(then, converts);
}
void load_bytes(const std::byte* source, std::byte* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(widen_bytes)(source, target, count, false);
}
void load_signed_bytes(const std::byte* source, std::byte* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(widen_bytes)(source, target, count, true);
}
void store_bytes(const std::byte* source, std::byte* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(narrow_to_bytes)(source, target, count);
}
void load_halves(const std::byte* source, std::byte* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(widen_halves)(source, target, count);
}
void store_halves(const std::byte* source, std::byte* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(narrow_to_halves)(source, target, count);
}

}  // namespace tilewright::cpu
#endif
