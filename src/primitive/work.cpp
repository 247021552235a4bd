#include "primitive/work.h"

#include <utility>

#include "primitive/problem.h"

namespace tilewright {

double bytes_of(const Step& step) {
  double bytes = 0;
  for (size_t i = 0; const Operand& operand : operands_of(step)) {
    double elements = 1;
    for (int axis = 0; axis < operand.layout.rank(); ++axis)
      elements *=
          operand.layout.strides[axis] == 0 ? 1 : static_cast<double>(operand.layout.shape[axis]);
    if (step.is<Gather>() && i == 0) elements = static_cast<double>(step.output.layout.count());
    if (step.is<Scatter>() && std::cmp_equal(i, step.input_count()))
      elements = static_cast<double>(step.inputs[0].layout.count());
    bytes += elements * size_of(operand.dtype);
    ++i;
  }
  return bytes;
}

double flops_of(const Step& step) {
  const auto outputs = static_cast<double>(step.output.layout.count());
  if (step.is<QuantisedMatmul>())
    return 2 * outputs * static_cast<double>(QuantisedProblem(step).k);
  if (step.is<IntegerMatmul>()) return 2 * outputs * static_cast<double>(IntegerProblem(step).k);
  if (step.is<Matmul>())
    return 2 * outputs * static_cast<double>(step.inputs[0].layout.shape.back());
  if (step.is<Conv>()) return 2 * outputs * static_cast<double>(step.inputs[1].layout.shape[0]);
  if (step.is<LinearAttention>()) {
    const LinearAttentionProblem linear(step);
    return (linear.has_rates ? 7 : 5) * static_cast<double>(linear.batch.count() * linear.steps *
                                                            linear.head * linear.columns.count());
  }
  if (!step.is<Attention>()) return 0;
  return 2 * (outputs + static_cast<double>(step.inputs[0].layout.count())) *
         static_cast<double>(step.inputs[1].layout.shape[step.inputs[1].layout.rank() - 2]);
}

double operations_of(const Step& step) {
  // An instruction of a formula, with its share of the loads and of the indices.
  constexpr double kInstruction = 8;
  const auto outputs = static_cast<double>(step.output.layout.count());
  double items = 0;  // That are combined.
  if (const auto* reduce = std::get_if<Reduce>(&step.primitive))
    items = static_cast<double>(reduce->shape.product());
  if (const auto* pool = std::get_if<Pool>(&step.primitive))
    items = outputs * static_cast<double>(pool->window.size.product());
  if (const auto* layer = std::get_if<Recurrent>(&step.primitive))
    items = outputs * layer->gates * static_cast<double>(step.output.layout.shape.back());
  return flops_of(step) +
         kInstruction * (items * static_cast<double>(step.prologue.code.size() + 1) +
                         outputs * static_cast<double>(step.epilogue.code.size()));
}

}  // namespace tilewright
