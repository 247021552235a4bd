#include "gpu/kernels/common/operands.h"

#include <algorithm>

namespace tilewright::gpu {

Access access_for(const Operand& operand, int number, int lanes, const Space& along,
                  std::initializer_list<const Space*> others) {
  const Dims& strides = along.strides[number];
  if (lanes == 1) return Access::vector;
  if (strides.back() == 0) return Access::repeated;
  if (is_ragged(operand)) return Access::scattered;
  int64_t bits = operand.layout.offset;
  for (int axis = 0; axis < along.rank() - 1; ++axis) bits |= strides[axis];
  for (const Space* space : others) {
    for (const int64_t stride : space->strides[number]) bits |= stride;
  }
  const int alignment = std::min(lanes, kVectorBytes / size_of(operand.dtype));
  return strides.back() == 1 && bits % alignment == 0 ? Access::vector : Access::scattered;
}

Signature::Signature(const Step& step, const std::function<Access(int operand)>& access)
    : prologue(step.prologue.code),
      epilogue(step.epilogue.code),
      prologue_start(static_cast<int>(step.inputs.size())),
      epilogue_start(prologue_start + static_cast<int>(step.prologue.operands.size())) {
  const auto add = [&](const Operand& operand) {
    forms.push_back({operand.dtype, access(static_cast<int>(forms.size()))});
  };
  for_each_input(step, add);
  add(step.output);
}

OperandArguments::OperandArguments(const Step& step) {
  int count = 0;
  for_each_input(step, [&](const Operand& operand) { offsets[count++] = operand.layout.offset; });
  offsets[count] = step.output.layout.offset;
  std::ranges::copy(step.prologue.constants, prologue_constants.begin());
  std::ranges::copy(step.epilogue.constants, epilogue_constants.begin());
}

SpaceArguments::SpaceArguments(const Space& space) : count(space.count()) {
  std::ranges::copy(space.shape, shape.begin());
  for (int operand = 0; operand < space.operands(); ++operand)
    std::ranges::copy(space.strides[operand], strides[operand].begin());
}

Point::Point(Builder& kernel, const SpaceArguments& space, int rank, Val index)
    : kernel_(&kernel), space_(&space), coordinates_(rank) {
  for (int axis = rank - 1; axis > 0; --axis) {
    const Val size = kernel.argument(space.shape[axis]);
    const Val outer = index / size;
    coordinates_[axis] = index - outer * size;
    index = outer;
  }
  coordinates_[0] = index;
}

Val Point::offset(int operand, int lane) const {
  Val total = 0;
  for (size_t axis = 0; axis < coordinates_.size(); ++axis) {
    const Val stride = kernel_->argument(space_->strides[operand][axis]);
    total = total + coordinates_[axis] * stride;
    if (axis + 1 == coordinates_.size()) total = total + lane * stride;
  }
  return total;
}

Point Point::next() const {
  Point result = *this;
  Val carry = 1;
  for (size_t axis = coordinates_.size() - 1; axis > 0; --axis) {
    const Val moved = coordinates_[axis] + carry;
    const Val wraps = equal(moved, kernel_->argument(space_->shape[axis]));
    result.coordinates_[axis] = select(wraps, 0, moved);
    carry = select(wraps, 1, 0);
  }
  result.coordinates_[0] = coordinates_[0] + carry;
  return result;
}

std::vector<int> slots_of(const std::vector<Operand>& operands) {
  std::vector<int> slots(operands.size());
  std::ranges::transform(operands, slots.begin(), &Operand::slot);
  return slots;
}

Operands::Operands(Builder& kernel, const Signature& signature, const OperandArguments& args,
                   bool owns_output)
    : kernel_(kernel), signature_(signature), args_(args) {
  for (int operand = 0; operand < signature.output(); ++operand)
    memories_.push_back(kernel.input());
  memories_.push_back(kernel.output(owns_output));
}

Vals Operands::read(int operand, Val offset, int count) const {
  return read_elements(memories_[operand], signature_.forms[operand].dtype,
                       kernel_.argument(args_.offsets[operand]) + offset, count);
}

Vals Operands::read_words(int operand, Val offset, int count) const {
  return memories_[operand].load((kernel_.argument(args_.offsets[operand]) + offset) / count,
                                 count * size_of(signature_.forms[operand].dtype));
}

Vals Operands::read(int operand, const Offsets& offsets, int lanes) const {
  const Access access = signature_.forms[operand].access;
  if (access == Access::vector) return read(operand, offsets(operand, 0), lanes);
  Vals values;
  for (int lane = 0; lane < lanes; ++lane) {
    values.push_back(lane > 0 && access == Access::repeated
                         ? values[0]
                         : read(operand, offsets(operand, lane), 1)[0]);
  }
  return values;
}

Operands::Inputs Operands::inputs_of(const Code& code, int start, const Offsets& offsets,
                                     int lanes) const {
  Inputs inputs;
  for (const Instruction& instruction : code) {
    if (instruction.op == Op::input)
      inputs[instruction.index] = read(start + instruction.index, offsets, lanes);
  }
  return inputs;
}

Vals Operands::run(const Code& code, std::span<const int64_t> constants, const Inputs& inputs,
                   const Vals& results) const {
  const int lanes = static_cast<int>(results.size());
  Vals values(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    values[lane] = evaluate(code, [&](const Instruction& leaf) {
      if (leaf.op == Op::constant) return kernel_.argument(constants[leaf.index], leaf.type);
      return leaf.op == Op::input ? inputs[leaf.index][lane] : results[lane];
    });
  }
  return values;
}

Vals Operands::prologue(const Offsets& offsets, const Vals& results) const {
  const int lanes = static_cast<int>(results.size());
  return run(signature_.prologue, args_.prologue_constants,
             inputs_of(signature_.prologue, signature_.prologue_start, offsets, lanes), results);
}

Operands::Inputs Operands::epilogue_inputs(const Offsets& offsets, int lanes) const {
  return inputs_of(signature_.epilogue, signature_.epilogue_start, offsets, lanes);
}

void Operands::finish(const Offsets& offsets, const Vals& results) const {
  finish(offsets, results, epilogue_inputs(offsets, static_cast<int>(results.size())));
}

void Operands::finish(const Offsets& offsets, const Vals& results, const Inputs& inputs) const {
  const Vals values = run(signature_.epilogue, args_.epilogue_constants, inputs, results);
  const int output = signature_.output();
  const Signature::Form& form = signature_.forms[output];
  const auto write = [&](int lane, const Vals& part) {
    write_elements(memories_[output], form.dtype,
                   kernel_.argument(args_.offsets[output]) + offsets(output, lane), part);
  };
  if (form.access == Access::vector) {
    write(0, values);
  } else {
    for (int lane = 0; lane < std::ssize(values); ++lane) write(lane, {values[lane]});
  }
}

}  // namespace tilewright::gpu
