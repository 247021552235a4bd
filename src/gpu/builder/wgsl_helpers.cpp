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
    // Hardware logarithms have only an absolute bound near 1, where the series of atanh takes over.
    {"tw_log", R"(fn tw_log(x: f32) -> f32 {
  let s = (x - 1.0) / (x + 1.0);
  let q = s * s;
  let near = 2.0 * s * (1.0 + q * (0.33333333 + q * (0.2 + q * (0.14285714 + q * 0.11111111))));
  return select(log(x), near, bitcast<u32>(x) - 0x3f300000u < 0x00880000u);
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
