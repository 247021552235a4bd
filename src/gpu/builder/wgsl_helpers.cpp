#include <array>

#include "gpu/builder/wgsl.h"

namespace tilewright::gpu {

namespace {

// A device may assume that floats are finite, so special values are recognised by their bits.
// A 64-bit integer is a vec2u, low word first.
constexpr auto kHelpers = std::to_array<Helper>({
    {"tw_bits", "fn tw_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }"},
    {"tw_size", "fn tw_size(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }"},
    {"tw_ordered",
     "fn tw_ordered(a: f32, b: f32) -> bool { return max(tw_size(a), tw_size(b)) <= 0x7f800000u; "
     "}"},
    {"tw_keep_nan", R"(fn tw_keep_nan(a: f32, b: f32, otherwise: f32) -> f32 {
  return bitcast<f32>(select(0x7fc00000u, bitcast<u32>(otherwise), tw_ordered(a, b)));
})"},
    {"tw_signed", R"(fn tw_signed(size: f32, x: f32) -> f32 {
  return tw_keep_nan(x, x, bitcast<f32>(tw_size(size) | (bitcast<u32>(x) & 0x80000000u)));
})"},
    // Drivers take x - x for 0 and x / x for 1, whatever x is.
    {"tw_less_itself", R"(fn tw_less_itself(x: f32) -> f32 {
  return bitcast<f32>(select(0x7fc00000u, 0u, tw_size(x) < 0x7f800000u));
})"},
    {"tw_over_itself", R"(fn tw_over_itself(x: f32) -> f32 {
  return bitcast<f32>(select(0x7fc00000u, 0x3f800000u, tw_size(x) - 1u < 0x7f7fffffu));
})"},
    // Hardware logarithms have only an absolute bound near 1, where the series of atanh takes over.
    {"tw_log", R"(fn tw_log(x: f32) -> f32 {
  let s = (x - 1.0) / (x + 1.0);
  let q = s * s;
  let near = 2.0 * s * (1.0 + q * (0.33333333 + q * (0.2 + q * (0.14285714 + q * 0.11111111))));
  let bits = bitcast<u32>(x);
  let ordinary = bitcast<u32>(select(log(x), near, bits - 0x3f300000u < 0x00880000u));
  let special = select(select(0x7fc00000u, bits, bits == 0x7f800000u), 0xff800000u, tw_size(x) == 0u);
  return bitcast<f32>(select(special, ordinary, bits - 1u < 0x7f7fffffu));
})"},
    {"tw_tanh", R"(fn tw_tanh(x: f32) -> f32 {
  let a = min(abs(x), 10.0);
  let q = a * a;
  let near = a + a * q * (-0.33333333 + q * (0.13333333 + q * (-0.053968254 + q * 0.021869489)));
  return tw_signed(select(1.0 - 2.0 / (exp(2.0 * a) + 1.0), near, a < 0.3), x);
})"},
    // The Maclaurin series, then formula 7.1.26 of Abramowitz and Stegun.
    {"tw_erf", R"(fn tw_erf(x: f32) -> f32 {
  let a = min(abs(x), 4.0);
  let q = a * a;
  let near = a * (1.1283792 + q * (-0.37612639 + q * (0.11283792 + q * (-0.026866171 + q * (0.0052239776 - q * 0.00085483270)))));
  let t = 1.0 / (1.0 + 0.3275911 * a);
  let tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return tw_signed(select(1.0 - tail * exp(-q), near, a < 0.5), x);
})"},
    {"tw_sigmoid", R"(fn tw_sigmoid(x: f32) -> f32 {
  let e = exp(-min(abs(x), 104.0));
  return tw_keep_nan(x, x, select(e, 1.0, x >= 0.0) / (1.0 + e));
})"},
    {"tw_pow", R"(fn tw_pow(x: f32, y: f32) -> f32 {
  if (tw_size(y) == 0u || bitcast<u32>(x) == 0x3f800000u) { return 1.0; }
  if (!tw_ordered(x, y)) { return tw_bits(0x7fc00000u); }
  let a = abs(x);
  let whole = tw_size(y) >= 0x4b000000u || y == trunc(y);
  let odd = whole && tw_size(y) < 0x4b800000u && (u32(abs(y)) & 1u) == 1u;
  let negative = bitcast<i32>(x) < 0i;
  var size = 1.0;
  if (tw_size(x) == 0u || tw_size(x) == 0x7f800000u || (tw_size(y) == 0x7f800000u && a != 1.0)) {
    size = tw_bits(select(0u, 0x7f800000u, (tw_size(x) > 0x3f800000u) == (bitcast<i32>(y) > 0i)));
  } else if (negative && !whole) {
    return tw_bits(0x7fc00000u);
  } else if (whole && abs(y) <= 16.0) {
    var square = select(a, 1.0 / a, y < 0.0);
    for (var n = u32(abs(y)); n > 0u; n >>= 1u) {
      size = select(size, size * square, (n & 1u) == 1u);
      square *= square;
    }
  } else if (a != 1.0) {
    size = exp(y * tw_log(a));
  }
  return bitcast<f32>(bitcast<u32>(size) | select(0u, 0x80000000u, negative && odd));
})"},
    // Whole multiples of an eighth of a turn bring the argument to where the series is short.
    {"tw_atan", R"(fn tw_atan(x: f32) -> f32 {
  let a = min(abs(x), 1e30);
  let eighths = f32(a > 0.41421356) + f32(a > 2.41421356);
  let t = select(select(a, (a - 1.0) / (a + 1.0), eighths == 1.0), -1.0 / max(a, 1.0), eighths == 2.0);
  let q = t * t;
  let series = 0.33333333 - q * (0.2 - q * (0.14285714 - q * (0.11111111 - q * (0.09090909 - q * (0.07692308 - q * 0.06666667)))));
  return tw_signed(eighths * 0.78539816 + (t - t * q * series), x);
})"},
    // The hardware's quotient of the mantissas, put right by its remainder in integers.
    {"tw_quotient", R"(fn tw_quotient(x: f32, y: f32) -> f32 {
  let a = (tw_size(x) & 0x7fffffu) | 0x800000u;
  let b = (tw_size(y) & 0x7fffffu) | 0x800000u;
  let shift = 23u + u32(a < b);
  let rate = 1.0 / f32(b);
  var q = u32(f32(a) * rate * f32(1u << shift));
  q += u32(i32(round(f32(i32((a << shift) - q * b)) * rate)));
  let twice = 2i * i32((a << shift) - q * b);
  q += u32(twice > i32(b)) - u32(twice < -i32(b));
  let power = (tw_size(x) >> 23u) - (tw_size(y) >> 23u) + 149u - shift;
  let is_normal = max(max((tw_size(x) >> 23u) - 1u, (tw_size(y) >> 23u) - 1u), power) < 254u;
  return select(x / y, bitcast<f32>(((bitcast<u32>(x) ^ bitcast<u32>(y)) & 0x80000000u) | ((power << 23u) + q)), is_normal);
})"},
    // Long division of the mantissas, which is exact.
    {"tw_remainder", R"(fn tw_remainder(x: f32, y: f32) -> f32 {
  if (tw_size(x) >= 0x7f800000u || tw_size(y) > 0x7f800000u || tw_size(y) == 0u) { return tw_bits(0x7fc00000u); }
  if (tw_size(x) < tw_size(y)) { return x; }
  let sizes = vec2u(tw_size(x), tw_size(y));
  let powers = max(sizes >> vec2u(23u), vec2u(1u));
  let digits = sizes - ((powers - 1u) << vec2u(23u));
  var rest = digits.x % digits.y;
  for (var left = powers.x - powers.y; left > 0u; left -= min(left, 8u)) { rest = (rest << min(left, 8u)) % digits.y; }
  return tw_signed(ldexp(f32(rest) * 0x1p-23f, i32(powers.y) - 127i), x);
})"},
    // pack2x16float may round either way, and is undefined past the largest f16.
    {"tw_half", R"(fn tw_half(x: f32) -> u32 {
  let size = tw_size(x);
  var bits = (size - 0x37fff001u + ((size >> 13u) & 1u)) >> 13u;
  bits = select(bits, bitcast<u32>(abs(x) + 0.5) - 0x3f000000u, size < 0x38800000u);
  bits = select(bits, select(0x7c00u, 0x7e00u, size > 0x7f800000u), size >= 0x47800000u);
  return bits | ((bitcast<u32>(x) >> 16u) & 0x8000u);
})"},
    {"tw_pow_u32", R"(fn tw_pow_u32(x: u32, y: u32) -> u32 {
  var product = 1u;
  var square = x;
  for (var n = y; n > 0u; n >>= 1u) {
    product = select(product, product * square, (n & 1u) == 1u);
    square *= square;
  }
  return product;
})"},
    {"tw_pow_i32", R"(fn tw_pow_i32(x: i32, y: i32) -> i32 {
  return select(i32(tw_pow_u32(u32(x), u32(y))), 0i, y < 0i && abs(x) != 1i);
})"},
    {"tw_add64", R"(fn tw_add64(a: vec2u, b: vec2u) -> vec2u {
  return vec2u(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x));
})"},
    {"tw_sub64", R"(fn tw_sub64(a: vec2u, b: vec2u) -> vec2u {
  return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x));
})"},
    {"tw_negate_if", R"(fn tw_negate_if(a: vec2u, sign: u32) -> vec2u {
  return select(a, tw_sub64(vec2u(), a), sign >= 0x80000000u);
})"},
    {"tw_abs64", "fn tw_abs64(a: vec2u) -> vec2u { return tw_negate_if(a, a.y); }"},
    {"tw_less_u64", R"(fn tw_less_u64(a: vec2u, b: vec2u) -> bool {
  return select(a.y < b.y, a.x < b.x, a.y == b.y);
})"},
    {"tw_less_i64", R"(fn tw_less_i64(a: vec2u, b: vec2u) -> bool {
  return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y);
})"},
    {"tw_mul64", R"(fn tw_mul64(a: vec2u, b: vec2u) -> vec2u {
  let p = vec2u(a.x & 0xffffu, a.x >> 16u);
  let q = vec2u(b.x & 0xffffu, b.x >> 16u);
  let first = p.y * q.x + ((p.x * q.x) >> 16u);
  let second = p.x * q.y + (first & 0xffffu);
  return vec2u(a.x * b.x, p.y * q.y + (first >> 16u) + (second >> 16u) + a.x * b.y + a.y * b.x);
})"},
    {"tw_shift_left64", R"(fn tw_shift_left64(a: vec2u, n: u32) -> vec2u {
  let m = n & 31u;
  return select(vec2u(a.x << m, (a.y << m) | ((a.x >> 1u) >> (31u - m))), vec2u(0u, a.x << m), n >= 32u);
})"},
    {"tw_shift_right64", R"(fn tw_shift_right64(a: vec2u, n: u32, fill: u32) -> vec2u {
  let m = n & 31u;
  let upper = (a.y >> m) | ((fill << 1u) << (31u - m));
  return select(vec2u((a.x >> m) | ((a.y << 1u) << (31u - m)), upper), vec2u(upper, fill), n >= 32u);
})"},
    // Hardware sines are bounded only within half a turn. The angle is reduced in integers, by the
    // 64 bits of 1 / (2 pi) that its exponent leaves after the point. `quarters` of a turn are
    // added to it.
    {"tw_sine", R"(fn tw_sine(x: f32, quarters: u32) -> f32 {
  let size = tw_size(x);
  var digits = array(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u);
  let place = max(size >> 23u, 126u) - 118u;
  let i = place >> 5u;
  let rate = vec2u(tw_shift_left64(vec2u(digits[i + 2u], digits[i + 1u]), place & 31u).y, tw_shift_left64(vec2u(digits[i + 1u], digits[i]), place & 31u).y);
  let turns = tw_mul64(rate, vec2u((size & 0x7fffffu) | 0x800000u, 0u));
  let is_small = size < 0x3f400000u;
  let quarter = select((turns.y + 0x20000000u) >> 30u, 0u, is_small);
  let over = f32(i32((turns.y << 2u) | (turns.x >> 30u))) + f32(turns.x << 2u) * 0x1p-32f;
  let r = select(over * 3.6572952e-10, abs(x), is_small);
  let q = r * r;
  let odd = r - r * q * (0.16666667 - q * (0.0083333333 - q * (0.00019841270 - q * 0.0000027557319)));
  let even = 1.0 - q * (0.5 - q * (0.041666667 - q * (0.0013888889 - q * 0.000024801587)));
  let total = quarter + quarters;
  let sign = ((total << 30u) ^ select(bitcast<u32>(x), 0u, quarters == 1u)) & 0x80000000u;
  return bitcast<f32>(select(bitcast<u32>(select(odd, even, (total & 1u) == 1u)) ^ sign, 0x7fc00000u, size >= 0x7f800000u));
})"},
    {"tw_div_u64", R"(fn tw_div_u64(a: vec2u, b: vec2u) -> vec2u {
  if (all(b == vec2u())) { return b; }
  if ((a.y | b.y) == 0u) { return vec2u(a.x / b.x, 0u); }
  var bits = a;
  var rest = vec2u();
  for (var i = 0u; i < 64u; i++) {
    rest = tw_add64(rest, rest) | vec2u(bits.y >> 31u, 0u);
    bits = tw_add64(bits, bits);
    if (!tw_less_u64(rest, b)) {
      rest = tw_sub64(rest, b);
      bits.x |= 1u;
    }
  }
  return bits;
})"},
    {"tw_div_i64", R"(fn tw_div_i64(a: vec2u, b: vec2u) -> vec2u {
  return tw_negate_if(tw_div_u64(tw_abs64(a), tw_abs64(b)), a.y ^ b.y);
})"},
    {"tw_pow_u64", R"(fn tw_pow_u64(x: vec2u, y: vec2u) -> vec2u {
  var product = vec2u(1u, 0u);
  var square = x;
  for (var n = y; (n.x | n.y) != 0u; n = vec2u((n.x >> 1u) | (n.y << 31u), n.y >> 1u)) {
    product = select(product, tw_mul64(product, square), (n.x & 1u) == 1u);
    square = tw_mul64(square, square);
  }
  return product;
})"},
    {"tw_pow_i64", R"(fn tw_pow_i64(x: vec2u, y: vec2u) -> vec2u {
  return select(tw_pow_u64(x, y), vec2u(), i32(y.y) < 0i && any(tw_abs64(x) != vec2u(1u, 0u)));
})"},
    // The bits that are shifted out leave a mark in the lowest one, so there is one rounding.
    {"tw_float_of_u64", R"(fn tw_float_of_u64(a: vec2u) -> f32 {
  if (a.y == 0u) { return f32(a.x); }
  let gap = countLeadingZeros(a.y);
  let top = (a.y << gap) | ((a.x >> 1u) >> (31u - gap)) | u32((a.x << gap) != 0u);
  return ldexp(f32(top), i32(32u - gap));
})"},
    {"tw_float_of_i64", R"(fn tw_float_of_i64(a: vec2u) -> f32 {
  return bitcast<f32>(bitcast<u32>(tw_float_of_u64(tw_abs64(a))) | (a.y & 0x80000000u));
})"},
    {"tw_u32_of", R"(fn tw_u32_of(x: f32) -> u32 {
  let bits = bitcast<u32>(x);
  return select(select(u32(x), 0xffffffffu, bits >= 0x4f800000u), 0u, bits > 0x7f800000u);
})"},
    {"tw_i32_of", R"(fn tw_i32_of(x: f32) -> i32 {
  let limit = i32(0x7fffffffu + (bitcast<u32>(x) >> 31u));
  return select(select(i32(x), limit, tw_size(x) >= 0x4f000000u), 0i, tw_size(x) > 0x7f800000u);
})"},
    {"tw_u64_of", R"(fn tw_u64_of(x: f32) -> vec2u {
  let bits = bitcast<u32>(x);
  if (bits >= 0x5f800000u) { return vec2u(select(0xffffffffu, 0u, bits > 0x7f800000u)); }
  let upper = floor(x * 0x1p-32f);
  return vec2u(u32(fma(upper, -0x1p32f, x)), u32(upper));
})"},
    {"tw_i64_of", R"(fn tw_i64_of(x: f32) -> vec2u {
  let size = tw_u64_of(bitcast<f32>(tw_size(x)));
  let sign = bitcast<u32>(x) >> 31u;
  return select(tw_negate_if(size, bitcast<u32>(x)), vec2u(0xffffffffu, 0x7fffffffu) + sign, size.y >= 0x80000000u);
})"},
});

}  // namespace

std::span<const Helper> wgsl_helpers() { return kHelpers; }

}  // namespace tilewright::gpu
