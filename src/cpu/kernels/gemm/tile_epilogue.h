// Recognises an epilogue that the GEMM microkernel can run by itself.
#pragma once

#include "cpu/kernels/common/idioms.h"
#include "cpu/kernels/gemm/loops.h"
#include "cpu/kernels/planner.h"

namespace tilewright::cpu {

class PlainEpilogue {
 public:
  static std::optional<PlainEpilogue> of(const Step& step, const GemmProblem& problem) {
    const Formula& formula = step.epilogue;
    const auto clamp = final_clamp(formula);
    const int output = step.input_count();
    if (!clamp || formula.code[0].type != DType::f32 || step.output.dtype != DType::f32 ||
        problem.m.rank() != 1 || problem.n.strides[output][0] != 1)
      return std::nullopt;
    PlainEpilogue plain;
    plain.output_ = output;
    plain.bounds_ = clamp->bounds;
    // From the last sum back, so the addend comes before the bias.
    int at = clamp->value;
    while (formula.code[at].op == Op::add) {
      const auto [first, second, _] = formula.code[at].arguments;
      const bool is_second = formula.code[second].op == Op::input;
      const Instruction& term = formula.code[is_second ? second : first];
      at = is_second ? first : second;
      const int operand = output - static_cast<int>(formula.operands.size()) + term.index;
      if (term.op != Op::input || plain.bias_ >= 0 || problem.n.strides[operand][0] != 1 ||
          problem.operands[operand].dtype != DType::f32)
        return std::nullopt;
      const bool is_bias = problem.m.strides[operand][0] == 0;
      if (!is_bias && plain.addend_ >= 0) return std::nullopt;
      (is_bias ? plain.bias_ : plain.addend_) = operand;
    }
    return formula.code[at].op == Op::result ? std::optional(plain) : std::nullopt;
  }

  // For the corner of one matrix of the batch.
  TileEpilogue at(const GemmProblem& problem, const Addresses& addresses, int64_t batch) const {
    const auto start = [&](int operand) {
      return operand < 0 ? nullptr
                         : reinterpret_cast<float*>(addresses[operand]) +
                               problem.batch.offset(operand, batch);
    };
    return {.bias = start(bias_),
            .addend = start(addend_),
            .output = start(output_),
            .addend_pitch = addend_ < 0 ? 0 : problem.m.strides[addend_][0],
            .output_pitch = problem.m.strides[output_][0],
            .columns = problem.n.count(),
            .least = bounds_[0],
            .most = bounds_[1]};
  }

 private:
  int bias_ = -1, addend_ = -1, output_ = 0;
  std::array<float, 2> bounds_{};
};

inline TileEpilogue moved(TileEpilogue epilogue, int64_t rows, int64_t columns) {
  if (epilogue.bias) epilogue.bias += columns;
  if (epilogue.addend) epilogue.addend += rows * epilogue.addend_pitch + columns;
  epilogue.output += rows * epilogue.output_pitch + columns;
  epilogue.columns -= columns;
  return epilogue;
}

}  // namespace tilewright::cpu
