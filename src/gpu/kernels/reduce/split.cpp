#include "gpu/kernels/reduce/split.h"

#include "gpu/kernels/reduce/reduce.h"

namespace tilewright::gpu {

Split::Split(const Step& step, Op combine, int64_t splits, std::initializer_list<Space*> spaces,
             std::initializer_list<Space*> others)
    : partial_(step),
      merge_{.primitive = Reduce{}, .epilogue = step.epilogue, .output = step.output} {
  const DType type = step.is<Reduce>() ? step.prologue.type() : step.epilogue.code[0].type;
  const size_t kept_operands = step.inputs.size() + step.prologue.operands.size();
  Space all{{1}, std::vector<Dims>(step.input_count() + 1, {0})};
  for (const Space* space : spaces) {
    all.shape = all.shape + space->shape;
    for (int i = 0; i < all.operands(); ++i) all.strides[i] = all.strides[i] + space->strides[i];
  }
  stride_ = all.count();
  for (size_t i = kept_operands; Operand& operand : merge_.epilogue.operands)
    operand.layout = {all.shape, all.strides[i++], operand.layout.offset};
  merge_.output.layout = {all.shape, all.strides.back(), step.output.layout.offset};
  all.shape[0] = splits;
  const Operand scratch{kScratchSlot, type, Layout::row_major(all.shape), 0, step.output.is_ragged};
  merge_.primitive = Reduce{combine, all.shape, {0}};
  merge_.prologue = Formula::of_operand(scratch);

  partial_.epilogue = Formula::of_result(type);
  partial_.output = scratch;
  for (int axis = 1; Space* space : spaces) {
    space->strides.resize(kept_operands);
    Dims& strides = space->strides.emplace_back();
    for (const int64_t size : space->shape)
      strides.push_back(scratch.layout.strides[axis++] * (size > 1));
  }
  for (Space* space : others) {
    space->strides.resize(kept_operands);
    space->strides.push_back(Dims::filled(space->rank(), 0));
  }
}

void Split::launch_merge(Planner& planner, int64_t typical_outputs) const {
  const Operand& scratch = partial_.output;
  planner.reserve_scratch(scratch.layout.count() * size_of(scratch.dtype));
  launch_merging_reduction(planner, merge_, typical_outputs);
}

}  // namespace tilewright::gpu
