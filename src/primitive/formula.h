// Scalar expressions over strided operands. A formula is the whole of an elementwise kernel, and
// the prologue or epilogue of the others, so fusing two kernels is joining two formulas.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "core/dtype.h"
#include "core/layout.h"

namespace tilewright {

// A tensor as a kernel sees it. `slot` picks one of the buffers that the program is run with.
struct Operand {
  int slot = 0;
  DType dtype = DType::f32;
  Layout layout;
  // These two let a GPU choose a kernel that also serves the sizes that other runs will bring.
  uint16_t open_axes = 0;  // A bit for each.
  bool is_ragged = false;  // Whether its rows are whole vectors depends on an open size.

  auto operator<=>(const Operand&) const = default;
};

enum class Op : uint8_t {
  // Leaves.
  input,   // An element of an operand.
  result,  // In an epilogue, the value that the primitive computed.
  size,    // An open size, which has become a constant by the time that a back end sees it.
  constant,
  // One argument.
  cast,    // To another compute type. Floats saturate as they become integers.
  narrow,  // Rounds or wraps to the values that a storage type holds.
  negate,
  abs,
  sqrt,
  exp,
  log,
  tanh,
  erf,
  sigmoid,
  floor,
  round,  // Halves go to the even neighbour.
  sin,
  cos,
  atan,
  // Two arguments of one type. Integers wrap, and dividing one by zero gives zero.
  add,
  subtract,
  multiply,
  divide,
  power,
  remainder,  // Of floats, exactly, with the sign of the first.
  shift_left,
  shift_right,  // Of integers, by less than the width of their compute type.
  minimum,
  maximum,  // NaN wins.
  bit_and,
  bit_or,
  bit_xor,
  equal,
  less,
  less_equal,  // Give a u32 of 0 or 1.
  // The second argument where the first, a u32, is not zero; else the third.
  select,
};

constexpr int arity(Op op) {
  if (op <= Op::constant) return 0;
  if (op < Op::add) return 1;
  return op == Op::select ? 3 : 2;
}
constexpr bool is_comparison(Op op) { return op >= Op::equal && op <= Op::less_equal; }

struct Instruction {
  Op op = Op::input;
  DType type = DType::f32;         // Of its value; always a compute type.
  std::array<int, 3> arguments{};  // Earlier instructions.
  int index = 0;                   // The operand, size or constant, or the DType to narrow to.

  auto operator<=>(const Instruction&) const = default;
};

// Straight-line code whose value is that of its last instruction. The values of constants are kept
// apart from it, so that GPU kernels can take them as uniforms.
using Code = std::vector<Instruction>;

// Bounds a fused kernel's registers and the time to compile it.
constexpr int kMaxInstructions = 48;

struct Formula {
  Code code;
  std::vector<uint64_t> constants;
  std::vector<Operand> operands;
  std::vector<Size> sizes = {};  // For a float, its bits as a double.

  // The epilogue that changes nothing, and the prologue that only reads.
  static Formula of_result(DType type);
  static Formula of_operand(const Operand& operand);

  // Each of these appends an instruction and returns its position.
  int input(const Operand& operand);
  int constant(const Number& value, DType type);
  int constant_bits(uint64_t bits, DType type);
  int size(Size value, DType type);
  int apply(Op op, int a, int b = 0, int c = 0);
  // Converts as storing to `dtype` and loading again would.
  int convert(int value, DType dtype);

  // Appends another formula. `leaf` may stand in for its inputs and result by returning a
  // position; where it returns -1, the leaf is kept.
  int append(const Formula& other, const std::function<int(const Instruction&)>& leaf);
  // What follows from one instruction, which becomes the result.
  Formula cut_at(int position) const;

  int last() const { return static_cast<int>(code.size()) - 1; }
  DType type() const { return code.back().type; }

  auto operator<=>(const Formula&) const = default;

 private:
  int push(const Instruction& instruction);
};

}  // namespace tilewright
