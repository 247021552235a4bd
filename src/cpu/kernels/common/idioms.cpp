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

// Whether the instruction `at` is an `op` that has one reader.
bool is_only(const Code& code, int at, Op op) {
  int readers = 0;
  for (const Instruction& reader : code) {
    for (int i = 0; i < arity(reader.op); ++i) readers += reader.arguments[i] == at;
  }
  return code[at].op == op && readers == 1;
}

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
  const auto is_level = [&](float x) { return std::abs(x) <= kLevels && x == std::trunc(x); };
  if (walk.is_at_bytes() && walk.here().op == Op::narrow) {
    const auto dtype = static_cast<DType>(walk.here().index);
    const float lowest = dtype == DType::i8 ? -kLevels / 2 : 0;
    if (dtype == DType::boolean || !walk.take(Op::narrow) || !walk.take(Op::cast) ||
        walk.here().type != DType::f32 || !walk.take(Op::minimum, levels.most) ||
        !walk.take(Op::maximum, levels.least))
      return std::nullopt;
    walk.take(Op::add, levels.zero);
    if (walk.take(Op::round) && walk.take(Op::divide, levels.scale) && levels.least >= lowest &&
        levels.least <= levels.most && levels.most < lowest + kLevels && is_level(levels.zero) &&
        is_level(levels.least) && is_level(levels.most))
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

std::vector<int> quantised_arguments(const Formula& formula, int value) {
  if (!is_only(formula.code, value, Op::add)) return {value};
  const auto product = product_then(formula, value);
  if (!product) return {formula.code[value].arguments[0], formula.code[value].arguments[1]};
  if (!product->converts) return {value};
  return {product->arguments.begin(), product->arguments.end()};
}

std::optional<ProductThen> product_then(const Formula& formula, int last) {
  const Code& code = formula.code;
  const Instruction& outer = code[last];
  if (outer.type != DType::f32 || (outer.op != Op::add && outer.op != Op::multiply))
    return std::nullopt;
  for (const int side : {0, 1}) {
    const int product = outer.arguments[side];
    if (!is_only(code, product, Op::multiply) || level_change(formula, product)) continue;
    const auto [first, second, _] = code[product].arguments;
    const int source = code[first].arguments[0];
    const bool converts =
        outer.op == Op::add && is_only(code, first, Op::cast) && code[source].type == DType::i32;
    return ProductThen{{converts ? source : first, second, outer.arguments[1 - side]}, converts};
  }
  return std::nullopt;
}

}  // namespace tilewright::cpu
