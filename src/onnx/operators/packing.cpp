// Codes that are packed into a stream of bits, and the block formats of GGUF.
#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "onnx/operators/registry.h"
#include "ops/functions.h"
#include "ops/indexing.h"
#include "ops/quantised.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

using namespace ops;

// Each group of codes is the digits of one number, which takes `width` bits.
struct Radix {
  uint64_t base;
  std::vector<uint64_t> powers = {};
  int width;
  DType dtype;

  explicit Radix(const Node& node) {
    if (node.has("bits") == (node.has("radix") || node.has("group_size")))
      fail("it needs either bits, or radix and group_size");
    const int64_t bits = node.integer("bits", 1);
    if (bits < 1 || bits > 8) fail("bits is {}; it must be from 1 to 8", bits);
    base = node.has("bits") ? 1 << bits : node.attribute<int64_t>("radix");
    const int64_t digits = node.has("bits") ? 1 : node.attribute<int64_t>("group_size");
    uint64_t power = 1;
    for (; base >= 2 && base <= 256 && std::ssize(powers) < digits && power <= INT64_MAX / base;
         power *= base)
      powers.push_back(power);
    if (digits < 1 || std::ssize(powers) < digits)
      fail(
          "radix is {} and group_size {}; the first must be from 2 to 256, and a group must fit in "
          "63 bits",
          static_cast<int64_t>(base), digits);
    width = static_cast<int>(std::bit_width(power - 1));
    dtype = width < 8 ? DType::u8 : (width <= 32 ? DType::u32 : DType::u64);
  }

  int64_t groups(int64_t codes) const { return ceil_div(codes, std::ssize(powers)); }
  int64_t words(int64_t codes, DType word) const {
    return ceil_div(groups(codes) * width, 8 * size_of(word));
  }
  Value place_values(graph::Graph& graph) const { return cast(graph.literal(powers), dtype); }
  Value shifts(graph::Graph& graph) const { return cast(arange(graph, width), dtype); }
};

Value in_groups(const Value& x, int64_t groups, int64_t size) {
  return reshape(pad_to(x, -1, groups * size),
                 x.shape().slice(0, x.rank() - 1) + Dims{groups, size});
}
Value out_of_groups(const Value& x) {
  return reshape(
      x, x.shape().slice(0, x.rank() - 2) + Dims{x.shape()[x.rank() - 2] * x.shape().back()});
}

void require_word(DType dtype) {
  if (dtype != DType::u8 && dtype != DType::u32)
    fail("the words are {}; they must be uint8 or uint32", dtype);
}

Outputs pack_operator(const Node& node) {
  const Radix radix(node);
  const DType word = node.type("output_type", DType::u8);
  require_word(word);
  const Value x = move_axis(node.input(0), node.integer("axis", -1), -1);
  if (x.dtype != DType::u8) fail("the codes are {}; they must be uint8", x.dtype);
  const int64_t codes = x.shape().back();
  const Value digits =
      cast(in_groups(x, radix.groups(codes), std::ssize(radix.powers)), radix.dtype);
  const Value numbers = reduce(Op::add, digits * radix.place_values(node.graph), {-1}, true);
  const Value bits =
      cast(binary(Op::shift_right, numbers, radix.shifts(node.graph)) & 1, DType::u8);
  const Value bytes =
      pad_to(pack(out_of_groups(bits), 1), -1, radix.words(codes, word) * size_of(word));
  return move_axis(bitcast(bytes, word), -1, node.integer("axis", -1));
}

Outputs unpack_operator(const Node& node) {
  const Radix radix(node);
  const Value x = move_axis(node.input(0), node.integer("axis", -1), -1);
  require_word(x.dtype);
  const int64_t codes = checked_bytes({node.single_integer(1)}, 1);
  if (radix.words(codes, x.dtype) != x.shape().back())
    fail("count is {}, which takes {} words; there are {}", codes, radix.words(codes, x.dtype),
         x.shape().back());
  const Value bits =
      in_groups(slice(unpack(bitcast(x, DType::u8), 1), -1, 0, radix.groups(codes) * radix.width),
                radix.groups(codes), radix.width);
  const Value numbers =
      reduce(Op::add, binary(Op::shift_left, cast(bits, radix.dtype), radix.shifts(node.graph)),
             {-1}, true);
  const Value digits = remainder(numbers / radix.place_values(node.graph),
                                 scalar(numbers, static_cast<int64_t>(radix.base)));
  return move_axis(slice(out_of_groups(cast(digits, DType::u8)), -1, 0, codes), -1,
                   node.integer("axis", -1));
}

// The fields of every block at once, each as [blocks, its length]. Places count bytes.
struct Blocks {
  Value all;

  Value bytes(int64_t first, int64_t count) const { return slice(all, 1, first, first + count); }
  Value real(int64_t first, DType dtype = DType::f16) const {
    return cast(bitcast(bytes(first, size_of(dtype)), dtype), DType::f32);
  }
  Value signed_bytes(int64_t first, int64_t count) const {
    return bitcast(bytes(first, count), DType::i8);
  }
  // Codes of `bits` bits. Each run of bytes gives the lowest code of each, then the next, and so
  // on.
  Value codes(int64_t first, int64_t count, int bits, int64_t run) const {
    const Value runs =
        reshape(unpack(bytes(first, count), bits), {all.shape()[0], count / run, run, 8 / bits});
    return reshape(move_axis(runs, 3, 2), {all.shape()[0], count * 8 / bits});
  }
  // Each byte is a binary fraction, whose first digits in base 3 are the codes.
  Value trits(int64_t first, int64_t count, int64_t digits) const {
    const Value powers =
        slice(all.graph->literal(std::vector<uint8_t>{1, 3, 9, 27, 81}), 0, 0, digits);
    const Value rest = unsqueeze(bytes(first, count), {1}) * unsqueeze(powers, {1});
    return out_of_groups(cast(rest, DType::i32) * 3 / 256);
  }
};

Value as_real(const Value& x) { return cast(x, DType::f32); }
Value side_by_side(std::initializer_list<Value> parts) { return concatenate(parts, 1); }

// codes * scale - offset, where each scale and offset covers an equal share of a block.
Value affine(const Value& codes, const Value& scales, const std::optional<Value>& offsets = {}) {
  const int64_t parts = scales.shape()[1];
  const Value y =
      in_groups(as_real(codes), parts, codes.shape()[1] / parts) * unsqueeze(scales, {2});
  return out_of_groups(offsets ? y - unsqueeze(*offsets, {2}) : y);
}

Value five_bits(const Blocks& b, int64_t first) {
  return b.codes(first + 4, 16, 4, 16) + b.codes(first, 4, 1, 1) * 16;
}

// Q4_K and Q5_K: twelve bytes hold eight scales and eight offsets, of six bits each.
Value with_six_bit_scales(const Blocks& b, const Value& codes) {
  const auto field = [&](int64_t part) {
    const Value own = b.bytes(4 + 4 * part, 4);
    const Value rest = slice(b.codes(12, 4, 4, 4), 1, 4 * part, 4 * part + 4);
    return as_real(side_by_side({own & 63, rest + own / 64 * 16})) * b.real(2 * part);
  };
  return affine(codes, field(0), field(1));
}

Value non_linear(const Value& codes) {
  const std::vector<int8_t> levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};
  return gather(codes.graph->literal(levels), codes, 0);
}

// Twice the 4-bit floats E2M1, by scales that `half_scale` gives for each byte.
Value four_bit_floats(const Value& codes, const Value& scales, float (*half_scale)(int)) {
  const std::vector<int8_t> doubled = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  std::vector<float> table(256);
  for (int code = 0; code < 256; ++code) table[code] = half_scale(code);
  return affine(gather(codes.graph->literal(doubled), codes, 0),
                gather(codes.graph->literal(table), scales, 0));
}
float half_of_e8m0(int code) { return std::ldexp(1.0F, code - 128); }
float half_of_e4m3(int code) {
  const int exponent = code / 8 % 16;
  if (code == 127) return 0;
  return std::ldexp(static_cast<float>(code % 8 + (exponent > 0 ? 8 : 0)),
                    std::max(exponent, 1) - 11);
}

struct BlockFormat {
  std::string_view name;
  int64_t elements, bytes;
  Value (*decode)(const Blocks&);
};

constexpr auto kBlockFormats = std::to_array<BlockFormat>({
    {"q1_0", 128, 18,
     [](const Blocks& b) { return affine(as_real(b.codes(2, 16, 1, 1)) * 2 - 1, b.real(0)); }},
    {"q2_0", 64, 18,
     [](const Blocks& b) { return affine(as_real(b.codes(2, 16, 2, 1)) - 1, b.real(0)); }},
    {"q4_0", 32, 18,
     [](const Blocks& b) { return affine(as_real(b.codes(2, 16, 4, 16)) - 8, b.real(0)); }},
    {"q4_1", 32, 20,
     [](const Blocks& b) { return affine(b.codes(4, 16, 4, 16), b.real(0), -b.real(2)); }},
    {"q5_0", 32, 22,
     [](const Blocks& b) { return affine(as_real(five_bits(b, 2)) - 16, b.real(0)); }},
    {"q5_1", 32, 24,
     [](const Blocks& b) { return affine(five_bits(b, 4), b.real(0), -b.real(2)); }},
    {"q8_0", 32, 34, [](const Blocks& b) { return affine(b.signed_bytes(2, 32), b.real(0)); }},
    {"q8_1", 32, 36, [](const Blocks& b) { return affine(b.signed_bytes(4, 32), b.real(0)); }},
    {"q2_k", 256, 84,
     [](const Blocks& b) {
       return affine(b.codes(16, 64, 2, 32), as_real(b.bytes(0, 16) & 15) * b.real(80),
                     as_real(b.bytes(0, 16) / 16) * b.real(82));
     }},
    {"q3_k", 256, 110,
     [](const Blocks& b) {
       return affine(
           as_real(b.codes(32, 64, 2, 32) + b.codes(0, 32, 1, 32) * 4) - 4,
           (as_real(b.codes(96, 8, 4, 8) + b.codes(104, 4, 2, 4) * 16) - 32) * b.real(108));
     }},
    {"q4_k", 256, 144,
     [](const Blocks& b) { return with_six_bit_scales(b, b.codes(16, 128, 4, 32)); }},
    {"q5_k", 256, 176,
     [](const Blocks& b) {
       return with_six_bit_scales(b, b.codes(48, 128, 4, 32) + b.codes(16, 32, 1, 32) * 16);
     }},
    {"q6_k", 256, 210,
     [](const Blocks& b) {
       return affine(as_real(b.codes(0, 128, 4, 64) + b.codes(128, 64, 2, 32) * 16) - 32,
                     as_real(b.signed_bytes(192, 16)) * b.real(208));
     }},
    {"q8_k", 256, 292,
     [](const Blocks& b) { return affine(b.signed_bytes(4, 256), b.real(0, DType::f32)); }},
    {"iq4_nl", 32, 18,
     [](const Blocks& b) { return affine(non_linear(b.codes(2, 16, 4, 16)), b.real(0)); }},
    {"iq4_xs", 256, 136,
     [](const Blocks& b) {
       return affine(non_linear(b.codes(8, 128, 4, 16)),
                     (as_real(b.codes(4, 4, 4, 1) + b.codes(2, 2, 2, 1) * 16) - 32) * b.real(0));
     }},
    {"tq1_0", 256, 54,
     [](const Blocks& b) {
       return affine(side_by_side({b.trits(0, 32, 5), b.trits(32, 16, 5), b.trits(48, 4, 4)}) - 1,
                     b.real(52));
     }},
    {"tq2_0", 256, 66,
     [](const Blocks& b) { return affine(as_real(b.codes(0, 64, 2, 32)) - 1, b.real(64)); }},
    {"mxfp4", 32, 17,
     [](const Blocks& b) {
       return four_bit_floats(b.codes(1, 16, 4, 16), b.bytes(0, 1), half_of_e8m0);
     }},
    {"nvfp4", 64, 36,
     [](const Blocks& b) {
       return four_bit_floats(b.codes(4, 32, 4, 8), b.bytes(0, 4), half_of_e4m3);
     }},
});

Outputs dequantize_packed_operator(const Node& node) {
  const std::string name =
      node.attribute<std::string>("format").substr(std::string_view("gguf:").size());
  const auto found = std::ranges::find(kBlockFormats, name, &BlockFormat::name);
  if (found == kBlockFormats.end()) fail("the format \"{}\" is unknown", name);
  const BlockFormat& format = *found;
  const Dims shape = node.attribute<std::vector<int64_t>>("shape");
  const int64_t blocks = checked_bytes(shape, 1) / format.elements;
  if (shape.empty() || shape.back() % format.elements != 0)
    fail("shape is {}; its last axis must be whole blocks of {}", shape, format.elements);
  const Value& x = node.input(0);
  if (x.dtype != DType::u8) fail("the input is {}; it must be uint8", x.dtype);
  require_shape(x, {blocks * format.bytes}, "the input");
  const Value y = round_to(format.decode({reshape(x, {blocks, format.bytes})}),
                           node.type("output_dtype", DType::f32));
  require_float(y, "output_dtype");
  return reshape(y, shape);
}

constexpr auto kPackingOperators = std::to_array<Operator>({
    {"DequantizePacked", dequantize_packed_operator, 1,
     "format=gguf:q1_0 format=gguf:q2_0 format=gguf:q4_0 format=gguf:q4_1 format=gguf:q5_0 "
     "format=gguf:q5_1 format=gguf:q8_0 format=gguf:q8_1 format=gguf:q2_k format=gguf:q3_k "
     "format=gguf:q4_k format=gguf:q5_k format=gguf:q6_k format=gguf:q8_k format=gguf:iq4_nl "
     "format=gguf:iq4_xs format=gguf:tq1_0 format=gguf:tq2_0 format=gguf:mxfp4 format=gguf:nvfp4 "
     "output_dtype shape"},
    {"Pack", pack_operator, 1, "axis bits group_size output_type radix"},
    {"Unpack", unpack_operator, 2, "axis bits group_size radix"},
});

}  // namespace

std::span<const Operator> packing_operators() { return kPackingOperators; }

}  // namespace tilewright::onnx
