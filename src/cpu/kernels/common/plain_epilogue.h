// Recognises an epilogue that an inner loop can run by itself.
#pragma once

#include "cpu/kernels/common/idioms.h"
#include "cpu/kernels/planner.h"

namespace tilewright::cpu {

class PlainEpilogue {
 public:
  static std::optional<PlainEpilogue> of(const Step& step, const Space& rows,
                                         const Space& columns) {
    const Formula& formula = step.epilogue;
    const auto clamp = final_clamp(formula);
    const int output = step.input_count();
    if (!clamp || formula.code[0].type != DType::f32 || step.output.dtype != DType::f32 ||
        rows.rank() != 1 || columns.strides[output][0] != 1)
      return std::nullopt;
    PlainEpilogue plain;
    plain.output_ = output;
    plain.shape_.output_pitch = rows.strides[output][0];
    plain.shape_.columns = columns.count();
    plain.shape_.least = clamp->bounds[0];
    plain.shape_.most = clamp->bounds[1];
    // From the last sum back, so the addend comes before the bias.
    int at = clamp->value;
    while (formula.code[at].op == Op::add) {
      const auto [first, second, _] = formula.code[at].arguments;
      const bool is_second = formula.code[second].op == Op::input;
      const Instruction& term = formula.code[is_second ? second : first];
      at = is_second ? first : second;
      const int operand = output - static_cast<int>(formula.operands.size()) + term.index;
      if (term.op != Op::input || plain.bias_ >= 0 || columns.strides[operand][0] != 1 ||
          formula.operands[term.index].dtype != DType::f32)
        return std::nullopt;
      const bool is_bias = rows.strides[operand][0] == 0;
      if (!is_bias && plain.addend_ >= 0) return std::nullopt;
      (is_bias ? plain.bias_ : plain.addend_) = operand;
      if (!is_bias) plain.shape_.addend_pitch = rows.strides[operand][0];
    }
    return formula.code[at].op == Op::result ? std::optional(plain) : std::nullopt;
  }

  bool has_addend() const { return addend_ >= 0; }

  // `offset` gives the corner in each operand.
  template <class Offset>
  TileEpilogue at(const Addresses& addresses, const Offset& offset) const {
    const auto start = [&](int operand) {
      return operand < 0 ? nullptr : reinterpret_cast<float*>(addresses[operand]) + offset(operand);
    };
    TileEpilogue epilogue = shape_;
    epilogue.bias = start(bias_);
    epilogue.addend = start(addend_);
    epilogue.output = start(output_);
    return epilogue;
  }

 private:
  int bias_ = -1, addend_ = -1, output_ = 0;
  TileEpilogue shape_{};
};

inline TileEpilogue moved(TileEpilogue epilogue, int64_t rows, int64_t columns) {
  if (epilogue.bias) epilogue.bias += columns;
  if (epilogue.addend) epilogue.addend += rows * epilogue.addend_pitch + columns;
  epilogue.output += rows * epilogue.output_pitch + columns;
  epilogue.columns -= columns;
  return epilogue;
}

}  // namespace tilewright::cpu
