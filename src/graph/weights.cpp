// The passes that rearrange the constant weights of GEMMs. What they compute from constants is
// done once, and shared by every plan.
#include <cmath>

#include "core/arithmetic.h"
#include "graph/passes.h"
#include "graph/rewriting.h"

namespace tilewright::graph {

namespace {

// A constant that varies along its last `axes` alone, as just those.
std::optional<Operand> trailing(const Graph& graph, Operand operand, int axes) {
  const int leading = operand.layout.rank() - axes;
  for (int axis = 0; axis < leading; ++axis) {
    if (operand.layout.shape[axis] > 1 && operand.layout.strides[axis] != 0) return std::nullopt;
  }
  if (!graph.nodes[operand.slot].constant) return std::nullopt;
  operand.layout =
      operand.layout.permuted(Dims::iota(leading + axes).slice(leading, leading + axes));
  return operand.layout.is_open() ? std::nullopt : std::optional(operand);
}

// The [K, N] weights of a matmul or a convolution.
std::optional<Operand> weights_of(const Graph& graph, const Step& step) {
  return step.is<Matmul>() || step.is<Conv>() ? trailing(graph, step.inputs[1], 2) : std::nullopt;
}

Value emit_map(Graph& graph, const Formula& formula, const Dims& shape) {
  return graph.emit(formula.type(), Layout::row_major(shape),
                    Step{.primitive = Map{}, .epilogue = formula});
}

bool is_power_of_two(const Formula& formula, const Instruction& constant) {
  const auto* bits = reinterpret_cast<const std::byte*>(&formula.constants[constant.index]);
  int exponent = 0;
  return std::frexp(std::abs(real_of(read_number(bits, constant.type))), &exponent) == 0.5;
}

// The start of an epilogue that only multiplies each column by a constant, and adds another.
struct Affine {
  Formula gain, shift;  // Over the columns.
  int last = 0;         // The instruction that has its value.
  bool has_gain = false, has_shift = false, has_column_gain = false;
  // After an integer GEMM, the gain may have one more factor: the scale that a run finds for A.
  std::optional<Operand> scale;

  Affine(const Graph& graph, const Formula& epilogue) {
    const Code& code = epilogue.code;
    const bool is_integer = code.size() > 1 && code[0].type == DType::i32 &&
                            code[1].op == Op::cast && code[1].type == DType::f32;
    last = is_integer;
    gain.constant(1.0, code[last].type);
    shift.constant(0.0, code[last].type);
    if (!is_float(gain.type())) return;
    for (;;) {
      const auto reads_last = [&](const Instruction& next) {
        return std::count(next.arguments.begin(), next.arguments.begin() + arity(next.op), last) >
               0;
      };
      const auto next = std::ranges::find_if(code, reads_last);
      if (std::ranges::count_if(code, reads_last) != 1 || next->op < Op::add ||
          next->op > Op::divide)
        return;
      const bool is_first = next->arguments[0] == last;
      Instruction other = code[next->arguments[is_first]];
      std::optional<Operand> factor;
      if (is_integer && last == 1 && next->op == Op::multiply && other.op == Op::multiply) {
        for (const int side : {0, 1}) {
          const Instruction& leaf = code[other.arguments[side]];
          if (factor || leaf.op != Op::input) continue;
          const Operand& operand = epilogue.operands[leaf.index];
          if (graph.nodes[operand.slot].constant || !is_single(operand)) continue;
          factor = {operand.slot, operand.dtype, {{}, {}, operand.layout.offset}};
          other = code[other.arguments[1 - side]];
        }
      }
      const auto column =
          other.op == Op::input ? trailing(graph, epilogue.operands[other.index], 1) : std::nullopt;
      if ((!column && other.op != Op::constant) ||
          (!is_first && (next->op == Op::subtract || next->op == Op::divide)))
        return;
      // Only a power of two has an exact reciprocal.
      if (next->op == Op::divide && (column || !is_power_of_two(epilogue, other))) return;
      const bool scales = next->op >= Op::multiply;
      for (Formula* formula : {&gain, &shift}) {
        if (formula == &gain ? !scales : scales && !has_shift) continue;
        const int before = formula->last();
        formula->apply(next->op, before,
                       column
                           ? formula->input(*column)
                           : formula->constant_bits(epilogue.constants[other.index], other.type));
      }
      if (factor) scale = factor;
      (scales ? has_gain : has_shift) = true;
      has_column_gain |= scales && column;
      last = static_cast<int>(next - code.begin());
    }
  }

  // The largest gain, unless the constants are so extreme that a new order might overflow or
  // vanish.
  std::optional<double> moderate_gain(Graph& graph, int64_t columns) const {
    constexpr double kLimit = 0x1p24;
    double largest = 0;
    for (const Formula* formula : {&gain, &shift}) {
      for (const Number& number : graph.read(emit_map(graph, *formula, {columns}))) {
        const double size = std::abs(real_of(number));
        if (!(size <= kLimit) || (formula == &gain && size > 0 && size < 1 / kLimit))
          return std::nullopt;
        if (formula == &gain) largest = std::max(largest, size);
      }
    }
    return largest;
  }
};

// `formula`, then `op` with a constant for each column.
void apply_by_column(Formula& formula, Op op, const Value& vector, const Sizes& shape) {
  const int before = formula.last();
  formula.apply(op, before,
                formula.input(vector.viewed(vector.layout.broadcast_to(shape)).operand()));
}

void apply_constant(Formula& formula, Op op, double number) {
  const int before = formula.last();
  formula.apply(op, before, formula.constant(number, formula.type()));
}

Value joined(Graph& graph, const std::vector<Operand>& parts, int axis) {
  Dims shape = parts[0].layout.shape;
  shape[axis] = 0;
  for (const Operand& part : parts) shape[axis] += part.layout.shape[axis];
  const Layout layout = Layout::row_major(shape);
  std::vector<Step> steps;
  for (int64_t start = 0; const Operand& part : parts) {
    steps.push_back({.primitive = Copy{},
                     .inputs = {part},
                     .output = {.layout = layout.sliced(axis, start, part.layout.shape[axis])}});
    start += part.layout.shape[axis];
  }
  return graph.emit(parts[0].dtype, layout, std::move(steps));
}

// The first of a GEMM's inputs that belongs to its weights.
size_t first_weights(const Step& step) {
  if (step.is<QuantisedMatmul>()) return 0;
  return step.inputs.size() - 1;
}

// Whether the GEMM's weights are constant, its epilogue affine, and its readers able to take its
// columns from wider rows.
bool can_merge(Graph& graph, const Readers& readers, int number) {
  const Node& node = graph.nodes[number];
  if (node.steps.size() != 1 || node.is_result || readers[number].empty()) return false;
  const Step step = node.steps[0];  // Reading its gains adds nodes.
  const Layout& output = step.output.layout;
  const auto is_constant = [&](const Operand& input) {
    return graph.nodes[input.slot].constant && !input.layout.is_open();
  };
  const auto* packed = std::get_if<QuantisedMatmul>(&step.primitive);
  const bool has_weights =
      packed ? packed->tile_rows == 0 && std::ranges::all_of(step.inputs, is_constant)
             : (step.is<Matmul>() && weights_of(graph, step)) ||
                   (step.is<IntegerMatmul>() && is_constant(step.inputs.back()));
  // The columns of each stay aligned to vectors and to panels.
  if (!has_weights || output.shape.back() % QuantisedMatmul::kPanel != 0 || !output.is_row_major())
    return false;
  const Affine affine(graph, step.epilogue);
  if (affine.last != step.epilogue.last() || !is_float(step.epilogue.type()) ||
      (affine.has_gain && !affine.moderate_gain(graph, output.shape.back())))
    return false;

  Layout wide =
      Layout::row_major(output.shape.slice(0, output.rank() - 1) + Sizes{2 * output.shape.back()});
  wide.shape = output.shape;
  bool can = true;
  for (const int reader : readers[number]) {
    if (graph.nodes[reader].steps.size() > kMaxParts) return false;
    for (const Step& next : graph.nodes[reader].steps) {
      const bool takes_strides =
          next.primitive == Primitive(Copy{}) || next.is<Matmul>() || next.is<Attention>();
      can &= takes_strides || std::ranges::count(next.inputs, number, &Operand::slot) == 0;
      for_each_input(next, [&](const Operand& input) {
        can &= input.slot != number ||
               (input.dtype == step.output.dtype && compose(input.layout, output, wide));
      });
    }
  }
  return can;
}

void merge(Graph& graph, const Readers& readers, const std::vector<int>& siblings) {
  std::vector<Step> steps;
  for (const int number : siblings) steps.push_back(graph.nodes[number].steps[0]);
  Step wide = steps[0];
  Sizes shape = wide.output.layout.shape;
  shape.back() = 0;
  for (const Step& step : steps) shape.back() += step.output.layout.shape.back();
  wide.output.layout = Layout::row_major(shape);

  for (size_t i = first_weights(wide); i < wide.inputs.size(); ++i) {
    std::vector<Operand> parts;
    for (const Step& step : steps)
      parts.push_back(wide.is<Matmul>() ? *weights_of(graph, step) : step.inputs[i]);
    Value all = joined(graph, parts, wide.is<Matmul>() ? 1 : 0);
    if (wide.is<Matmul>())
      all.layout = all.layout.broadcast_to(shape.slice(0, shape.size() - 2) + all.shape());
    wide.inputs[i] = all.operand();
  }
  wide.epilogue = Formula::of_result(wide.epilogue.code[0].type);
  if (wide.is<IntegerMatmul>()) wide.epilogue.convert(0, DType::f32);
  for (const Op op : {Op::multiply, Op::add}) {
    std::vector<Operand> parts;
    bool is_needed = false;
    for (const Step& step : steps) {
      const Affine affine(graph, step.epilogue);
      is_needed |= op == Op::add ? affine.has_shift : affine.has_gain;
      parts.push_back(emit_map(graph, op == Op::add ? affine.shift : affine.gain,
                               {step.output.layout.shape.back()})
                          .operand());
    }
    std::optional<Operand> scale = Affine(graph, steps[0].epilogue).scale;
    if (op == Op::multiply && scale) {
      const int sums = wide.epilogue.last();
      scale->layout = scale->layout.broadcast_to(shape);
      wide.epilogue.input(*scale);
      apply_by_column(wide.epilogue, op, joined(graph, parts, 0), shape);
      wide.epilogue.apply(op, sums, wide.epilogue.last());
    } else if (is_needed) {
      apply_by_column(wide.epilogue, op, joined(graph, parts, 0), shape);
    }
  }

  for (int64_t i = 0, start = 0; const int number : siblings) {
    const Layout& own = steps[i++].output.layout;
    const Layout part = wide.output.layout.sliced(shape.size() - 1, start, own.shape.back());
    start += own.shape.back();
    for (const int reader : readers[number]) {
      for (Step& step : graph.nodes[reader].steps) {
        for_each_input(step, [&](Operand& input) {
          if (input.slot == number)
            input = {siblings[0], input.dtype, *compose(input.layout, own, part)};
        });
      }
    }
    if (number != siblings[0]) add_labels(graph.nodes[siblings[0]], graph.nodes[number].labels);
  }
  graph.nodes[siblings[0]].bytes = shape.product() * size_of(wide.output.dtype);
  graph.nodes[siblings[0]].steps = {wide};
}

// Gives `rewrite` a copy of each GEMM with constant weights, since it may add nodes, and stores
// the copy back.
template <class Rewrite>
void rewrite_gemms(Graph& graph, const Rewrite& rewrite) {
  const Readers readers = find_readers(graph);
  for (size_t number = 0; number < readers.size(); ++number) {
    for (size_t part = 0; part < graph.nodes[number].steps.size() &&
                          (graph.nodes[number].is_result || !readers[number].empty());
         ++part) {
      const auto weights = weights_of(graph, graph.nodes[number].steps[part]);
      if (!weights) continue;
      Step step = graph.nodes[number].steps[part];
      rewrite(step, *weights);
      graph.nodes[number].steps[part] = std::move(step);
    }
  }
}

}  // namespace

void fold_gains(Graph& graph) {
  rewrite_gemms(graph, [&](Step& step, const Operand& weights) {
    // A narrow weight would be rounded again. A single gain costs the epilogue nothing, and may
    // change with the shapes.
    const Affine affine(graph, step.epilogue);
    if (!affine.has_column_gain || weights.dtype != compute_type(weights.dtype)) return;
    const Dims columns = {weights.layout.shape[1]};
    const auto largest = affine.moderate_gain(graph, columns[0]);
    if (!largest) return;
    // No weight grows, so none overflows. A power of two, in the epilogue, makes up the rest.
    const double rest = std::exp2(std::ceil(std::log2(std::max(*largest, 1.0))));
    Formula gain = affine.gain;
    apply_constant(gain, Op::divide, rest);
    Formula scaled = Formula::of_operand(weights);
    apply_by_column(scaled, Op::multiply, emit_map(graph, gain, columns), weights.layout.shape);
    const Value folded = emit_map(graph, scaled, weights.layout.shape);
    step.inputs[1] =
        folded.viewed(folded.layout.broadcast_to(step.inputs[1].layout.shape)).operand();

    Formula epilogue = Formula::of_result(weights.dtype);
    if (rest > 1) apply_constant(epilogue, Op::multiply, rest);
    if (affine.has_shift)
      apply_by_column(epilogue, Op::add, emit_map(graph, affine.shift, columns),
                      step.output.layout.shape);
    const int shifted = epilogue.last();
    epilogue.append(step.epilogue.cut_at(affine.last),
                    [&](const Instruction& leaf) { return leaf.op == Op::result ? shifted : -1; });
    step.epilogue = epilogue;
  });
}

void merge_siblings(Graph& graph) {
  const Readers readers = find_readers(graph);
  for (const std::vector<int>& users : readers) {
    // By all that is not their weights.
    std::map<std::pair<Step, size_t>, std::vector<int>> families;
    for (const int number : users.size() > 1 ? users : std::vector<int>()) {
      if (!can_merge(graph, readers, number)) continue;
      Step rest = graph.nodes[number].steps[0];
      const size_t inputs = rest.inputs.size();
      rest.inputs.resize(first_weights(rest));
      if (const auto scale = Affine(graph, rest.epilogue).scale) rest.inputs.push_back(*scale);
      rest.epilogue = {};
      rest.output = {0, rest.output.dtype, {}};
      const Operand& left = rest.inputs.empty() ? rest.prologue.operands[0] : rest.inputs[0];
      if (&readers[left.slot] == &users) families[{rest, inputs}].push_back(number);
    }
    for (const auto& family : families) {
      if (family.second.size() > 1) merge(graph, readers, family.second);
    }
  }
}

void pack_weights(Graph& graph, int64_t panel) {
  rewrite_gemms(graph, [&](Step& step, const Operand& weights) {
    auto* conv = std::get_if<Conv>(&step.primitive);
    const int64_t k = weights.layout.shape[0];
    const int64_t columns = weights.layout.shape[1];
    if ((weights.dtype != DType::f32 && weights.dtype != DType::f16) ||
        (conv && conv->groups > 1) || columns < panel)
      return;
    const int64_t whole = columns / panel;
    const Layout layout = Layout::row_major({ceil_div(columns, panel), k, panel});
    const Value zero = graph.scalar(0.0, weights.dtype);
    std::vector<Step> steps;
    const auto copy = [&](const Operand& source, const Layout& target) {
      steps.push_back({.primitive = Copy{},
                       .inputs = {{source.slot,
                                   source.dtype,
                                   {target.shape, source.layout.strides, source.layout.offset}}},
                       .output = {.layout = target}});
    };
    const Dims& strides = weights.layout.strides;
    const Operand source{
        weights.slot,
        weights.dtype,
        {layout.shape, {panel * strides[1], strides[0], strides[1]}, weights.layout.offset}};
    copy(source, layout.sliced(0, 0, whole));
    const Layout last = layout.sliced(0, whole, layout.shape[0] - whole);
    copy({source.slot, source.dtype, source.layout.sliced(0, whole, 1)},
         last.sliced(2, 0, columns % panel));
    copy(zero.viewed(zero.layout.broadcast_to(layout.shape)).operand(),
         last.sliced(2, columns % panel, panel - columns % panel));

    const Sizes& shape = step.inputs[1].layout.shape;
    const Dims padded = {k, layout.shape[0] * panel};
    step.inputs[1] = graph.emit(weights.dtype, layout, std::move(steps))
                         .viewed(Layout::row_major(padded).broadcast_to(
                             shape.slice(0, shape.size() - 2) + padded))
                         .operand();
    (conv ? conv->panel : std::get<Matmul>(step.primitive).panel) = panel;
  });
}

}  // namespace tilewright::graph
