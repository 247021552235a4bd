#include "primitive/step.h"

#include <utility>

#include "core/arithmetic.h"

namespace tilewright {

Size Window::positions(int axis, Size input_size, bool ceil_mode) const {
  const int64_t reach = (size[axis] - 1) * dilation[axis] + 1;
  const Size room = input_size + pad_before[axis] + pad_after[axis] - reach;
  if (room < 0) return ceil_mode && room > -stride[axis] && input_size > 0 ? 1 : 0;
  if (!ceil_mode) return room / stride[axis] + 1;
  // The extra window of ceil mode must start before the trailing padding.
  const Size last = ceil_div(room, stride[axis]);
  return last * stride[axis] >= input_size + pad_before[axis] ? last : last + 1;
}

std::string_view Step::name() const {
  static constexpr std::array<std::string_view, std::variant_size_v<Primitive>> kNames = {
      "copy",      "map",       "reduce",  "normalise",
      "matmul",    "conv",      "pool",    "gather",
      "scatter",   "scan",      "sort",    "suppress",
      "attention", "quantised", "integer", "linear_attention",
      "recurrent", "quantise",  "winograd"};
  return kNames.at(primitive.index());
}

bool Step::uses(DType type) const {
  bool found = output.dtype == type;
  for_each_input(*this, [&](const Operand& input) { found |= input.dtype == type; });
  for (const Formula* formula : {&prologue, &epilogue})
    found |= std::ranges::count(formula->code, type, &Instruction::type) > 0;
  return found;
}

void close_sizes(Step& step, const std::function<int64_t(Size)>& value_of) {
  for (Formula* formula : {&step.prologue, &step.epilogue}) {
    for (Instruction& leaf : formula->code) {
      if (leaf.op != Op::size) continue;
      const int64_t value = value_of(formula->sizes[leaf.index]);
      const Number number = is_float(leaf.type) ? Number(std::bit_cast<double>(value)) : value;
      leaf = {Op::constant, leaf.type, {}, static_cast<int>(formula->constants.size())};
      formula->constants.push_back(number_bits(number, leaf.type));
    }
    formula->sizes.clear();
  }
  for_each_size(step, [&](Size& size) {
    if (size.is_open()) size = value_of(size);
  });
}

Number identity_of(Op combine, DType type) {
  if (combine == Op::add || combine == Op::multiply) return int64_t{combine == Op::multiply};
  return combine == Op::maximum ? lowest_value(type) : highest_value(type);
}

bool is_depthwise(const Step& conv) {
  const int64_t groups = std::get<Conv>(conv.primitive).groups;
  return groups > 1 && groups == conv.inputs[0].layout.shape.back();
}

Step copy_as_map(const Step& copy) {
  Step map{.primitive = Map{}, .output = copy.output};
  Operand source = copy.inputs[0];
  source.dtype = map.output.dtype = unsigned_type(size_of(source.dtype));
  map.epilogue = Formula::of_operand(source);
  return map;
}

Step packed_as_matmul(const Step& quantised) {
  Step product{.primitive = Matmul{},
               .inputs = quantised.prologue.operands,
               .epilogue = quantised.epilogue,
               .output = quantised.output};
  const Sizes shape = {product.inputs[0].layout.shape[1], quantised.output.layout.shape[1]};
  for (Operand input : quantised.inputs) {
    input.layout = {shape, {0, 0}, input.layout.offset};
    product.inputs.push_back(input);
  }
  return product;
}

Step matmul_as_reduce(const Step& matmul) {
  // The sum runs over [..., m, n, k].
  Operand a = matmul.inputs[0];
  Operand b = matmul.inputs[1];
  const int rank = a.layout.rank();
  const Sizes shape = matmul.output.layout.shape + Sizes{a.layout.shape.back()};
  a.layout.strides.insert(rank - 1, 0);
  b.layout.strides.push_back(std::exchange(b.layout.strides[rank - 2], 0));
  a.layout.shape = b.layout.shape = shape;
  a.open_axes = b.open_axes = matmul.output.open_axes | (a.open_axes >> (rank - 1) & 1) << rank;

  Step step{.primitive = Reduce{Op::add, shape, {rank}},
            .epilogue = matmul.epilogue,
            .output = matmul.output};
  const int left = step.prologue.input(a);
  step.prologue.apply(Op::multiply, left, step.prologue.input(b));
  const auto add_unit_axis = [](Operand& operand) {
    operand.layout.shape.push_back(1);
    operand.layout.strides.push_back(0);
  };
  add_unit_axis(step.output);
  for (Operand& operand : step.epilogue.operands) add_unit_axis(operand);
  return step;
}

}  // namespace tilewright
