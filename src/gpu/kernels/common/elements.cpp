#include "gpu/kernels/common/elements.h"

#include <algorithm>
#include <utility>

namespace tilewright::gpu {

namespace {

// The element of 1 or 2 bytes that starts at bit `shift` of a word.
Val unpack(Val word, int shift, DType dtype) {
  const int bits = CHAR_BIT * size_of(dtype);
  if (dtype == DType::f16) return from_half(word >> shift);
  if (dtype == DType::bf16)
    return from_words(Vals{shift == 0 ? word << 16 : word & 0xFFFF0000}, DType::f32);
  if (is_signed_integer(dtype))
    return from_words(Vals{word << (kWordBits - bits - shift)}, DType::i32) >> (kWordBits - bits);
  const Val value = (word >> shift) & ((1 << bits) - 1);
  return dtype == DType::boolean ? min(value, 1) : value;
}

// Its bits, at the bottom of a word whose other bits are zero.
Val pack(Val value, DType dtype) {
  if (dtype == DType::f16) return to_half(value);
  const Val word = to_words(value)[0];
  if (dtype != DType::bf16) return word & ((1 << CHAR_BIT * size_of(dtype)) - 1);
  return select(0x7F800000 < (word & 0x7FFFFFFF), word | 0x400000,
                word + 0x7FFF + ((word >> 16) & 1)) >>
         16;
}

// Whether the value goes straight into a function that rounds anyway. Otherwise its last place may
// decide a floor or a tie.
bool feeds_a_curve(const Code& code, size_t position) {
  return position + 1 < code.size() && code[position + 1].op >= Op::exp &&
         code[position + 1].op <= Op::sigmoid &&
         std::cmp_equal(code[position + 1].arguments[0], position);
}

}  // namespace

std::vector<Variable> zeroed(Builder& kernel, int64_t count, DType type) {
  std::vector<Variable> variables;
  for (int64_t i = 0; i < count; ++i) variables.emplace_back(kernel.literal(0.0, type));
  return variables;
}

Vals values_of(std::span<const Variable> variables) {
  Vals values;
  for (const Variable& variable : variables) values.push_back(variable.get());
  return values;
}

Val element_of(std::span<const Val> words, int shift, DType dtype) {
  return size_of(dtype) < kWordBytes ? unpack(words[0], shift, dtype) : from_words(words, dtype);
}

Vals read_elements(const Memory& memory, DType dtype, Val offset, int count) {
  const int size = size_of(dtype);
  const int at_once = std::min(count, kVectorBytes / size);
  Vals values;
  for (int piece = 0; piece < count / at_once; ++piece) {
    const Vals words = memory.load(offset / at_once + piece, at_once * size);
    for (int byte = 0; byte < at_once * size; byte += size) {
      values.push_back(element_of(std::span(words).subspan(byte / kWordBytes),
                                  CHAR_BIT * (byte % kWordBytes), dtype));
    }
  }
  return values;
}

void write_elements(const Memory& memory, DType dtype, Val offset, const Vals& values) {
  const int size = size_of(dtype);
  const int count = static_cast<int>(values.size());
  const int at_once = std::min(count, kVectorBytes / size);
  for (int piece = 0; piece < count / at_once; ++piece) {
    Vals words;
    for (int i = 0; i < at_once; ++i) {
      const Val value = values[piece * at_once + i];
      if (size >= kWordBytes) {
        std::ranges::copy(to_words(value), std::back_inserter(words));
        continue;
      }
      const int shift = CHAR_BIT * (i * size % kWordBytes);
      if (shift == 0) words.emplace_back(0);
      words.back() = words.back() | pack(value, dtype) << shift;
    }
    memory.store(offset / at_once + piece, at_once * size, words);
  }
}

Val any_reaches(const Vals& values, float size) {
  constexpr int64_t kExponent = 0x7F800000;
  Val largest = to_words(values[0])[0] & kExponent;
  for (size_t i = 1; i < values.size(); ++i)
    largest = max(largest, to_words(values[i])[0] & kExponent);
  return int64_t{std::bit_cast<uint32_t>(size)} <= largest;
}

Val evaluate(const Code& code, const std::function<Val(const Instruction&)>& leaf) {
  Vals values;
  for (const Instruction& instruction : code) {
    const auto argument = [&](int i) { return values[instruction.arguments[i]]; };
    const auto value = [&] {
      const Op op = instruction.op;
      if (arity(op) == 0) return leaf(instruction);
      if (op == Op::cast) return convert(argument(0), instruction.type);
      if (op == Op::narrow) {
        const auto dtype = static_cast<DType>(instruction.index);
        return unpack(pack(argument(0), dtype), 0, dtype);
      }
      if (op == Op::select) return select(equal(argument(0), 0), argument(2), argument(1));
      if (arity(op) == 1) return apply(op, argument(0));
      if (op == Op::divide && is_float(instruction.type) && !feeds_a_curve(code, values.size()))
        return rounded_quotient(argument(0), argument(1));
      const Val result = apply(op, argument(0), argument(1));
      return is_comparison(op) ? select(result, 1, 0) : result;
    };
    values.push_back(value());
  }
  return values.back();
}

}  // namespace tilewright::gpu
