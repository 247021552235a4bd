#include "primitive/formula.h"

#include "core/text.h"

namespace tilewright {

Formula Formula::of_result(DType type) {
  Formula formula;
  formula.push({Op::result, compute_type(type)});
  return formula;
}

Formula Formula::of_operand(const Operand& operand) {
  Formula formula;
  formula.input(operand);
  return formula;
}

int Formula::push(const Instruction& instruction) {
  code.push_back(instruction);
  return last();
}

int Formula::input(const Operand& operand) {
  for (int i = 0; i <= last(); ++i) {
    if (code[i].op == Op::input && operands[code[i].index] == operand) return i;
  }
  operands.push_back(operand);
  return push({Op::input, compute_type(operand.dtype), {}, static_cast<int>(operands.size()) - 1});
}

int Formula::constant_bits(uint64_t bits, DType type) {
  constants.push_back(bits);
  return push({Op::constant, type, {}, static_cast<int>(constants.size()) - 1});
}

int Formula::constant(const Number& value, DType type) {
  return constant_bits(number_bits(value, compute_type(type)), compute_type(type));
}

int Formula::size(Size value, DType type) {
  sizes.push_back(value);
  return push({Op::size, compute_type(type), {}, static_cast<int>(sizes.size()) - 1});
}

int Formula::apply(Op op, int a, int b, int c) {
  const DType type = code[op == Op::select ? b : a].type;
  expect(arity(op) < 2 || code[op == Op::select ? c : b].type == type, "arguments of one type");
  return push({op, is_comparison(op) ? DType::u32 : type, {a, b, c}});
}

int Formula::convert(int value, DType dtype) {
  if (dtype == DType::boolean) {
    const int is_zero = apply(Op::equal, value, constant(int64_t{0}, code[value].type));
    return apply(Op::bit_xor, is_zero, constant(int64_t{1}, DType::u32));
  }
  const DType type = compute_type(dtype);
  if (code[value].type != type) value = push({Op::cast, type, {value}});
  return dtype == type ? value : push({Op::narrow, type, {value}, static_cast<int>(dtype)});
}

Formula Formula::cut_at(int position) const {
  Formula cut = *this;
  cut.code[position] = {Op::result, code[position].type};
  std::vector<bool> is_needed(code.size());
  is_needed.back() = true;
  for (int i = last(); i >= 0; --i) {
    // Another copy of the result, which `append` gives no instruction of its own.
    if (!is_needed[i]) cut.code[i] = cut.code[position];
    for (int j = 0; j < arity(cut.code[i].op); ++j) is_needed[cut.code[i].arguments[j]] = true;
  }
  return cut;
}

int Formula::append(const Formula& other, const std::function<int(const Instruction&)>& leaf) {
  std::vector<int> positions;
  positions.reserve(other.code.size());
  for (Instruction instruction : other.code) {
    int position = -1;
    if (instruction.op == Op::constant) {
      position = constant_bits(other.constants[instruction.index], instruction.type);
    } else if (instruction.op == Op::size) {
      position = size(other.sizes[instruction.index], instruction.type);
    } else if (arity(instruction.op) == 0) {
      position = leaf(instruction);
      if (position < 0 && instruction.op == Op::input)
        position = input(other.operands[instruction.index]);
    }
    for (int i = 0; i < arity(instruction.op); ++i)
      instruction.arguments[i] = positions[instruction.arguments[i]];
    positions.push_back(position >= 0 ? position : push(instruction));
  }
  return positions.back();
}

}  // namespace tilewright
