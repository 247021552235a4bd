#include "cpu/kernels/common/idioms.h"

#include <bit>
#include <cmath>
#include <limits>

namespace tilewright::cpu {

namespace {

// Walks back from an instruction along first arguments.
struct Walk {
  const Formula& formula;
  int at;

  const Instruction& here() const { return formula.code[at]; }
  bool take(Op op) {
    if (here().op != op) return false;
    at = here().arguments[0];
    return true;
  }
  // Its second argument must be a constant of f32 or of i32.
  bool take(Op op, float& number) {
    if (here().op != op) return false;
    const Instruction& other = formula.code[here().arguments[1]];
    if (other.op != Op::constant || (other.type != DType::f32 && other.type != DType::i32))
      return false;
    const auto bits = static_cast<uint32_t>(formula.constants[other.index]);
    number = other.type == DType::f32 ? std::bit_cast<float>(bits)
                                      : static_cast<float>(std::bit_cast<int32_t>(bits));
    return take(op);
  }
  bool is_at_bytes() const {
    const Instruction& value = here();
    if (value.op == Op::input) return size_of(formula.operands[value.index].dtype) == 1;
    return value.op == Op::narrow && size_of(static_cast<DType>(value.index)) == 1;
  }
};

}  // namespace

std::optional<Clamp> final_clamp(const Formula& formula) {
  if (formula.type() != DType::f32) return std::nullopt;
  Walk walk{formula, formula.last()};
  float most = std::numeric_limits<float>::infinity();
  float least = -most;
  walk.take(Op::minimum, most);
  walk.take(Op::maximum, least);
  if (std::isunordered(least, most)) return std::nullopt;
  return Clamp{walk.at, {least, most}};
}

std::optional<LevelChange> level_change(const Formula& formula, int last) {
  constexpr float kLevels = 256;
  Walk walk{formula, last};
  Levels levels{1, 0, 0, 0};
  if (walk.is_at_bytes() && walk.here().op == Op::narrow) {
    const auto dtype = static_cast<DType>(walk.here().index);
    const float lowest = dtype == DType::i8 ? -kLevels / 2 : 0;
    if (dtype == DType::boolean || !walk.take(Op::narrow) || !walk.take(Op::cast) ||
        walk.here().type != DType::f32 || !walk.take(Op::minimum, levels.most) ||
        !walk.take(Op::maximum, levels.least))
      return std::nullopt;
    walk.take(Op::add, levels.zero);
    if (walk.take(Op::round) && walk.take(Op::divide, levels.scale) && levels.least >= lowest &&
        levels.least <= levels.most && levels.most < lowest + kLevels)
      return LevelChange{walk.at, true, levels};
  } else if (walk.here().type == DType::f32 && walk.take(Op::multiply, levels.scale) &&
             walk.take(Op::cast) && walk.here().type == DType::i32) {
    walk.take(Op::subtract, levels.zero);
    walk.take(Op::cast);
    if (walk.is_at_bytes() && std::abs(levels.zero) <= kLevels)
      return LevelChange{walk.at, false, levels};
  }
  return std::nullopt;
}

}  // namespace tilewright::cpu
