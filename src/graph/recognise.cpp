#include "graph/recognise.h"

namespace tilewright::graph {

namespace {

// An argument of a map: an operand, or the bits of a constant.
struct Argument {
  const Operand* operand = nullptr;
  std::optional<uint64_t> constant = {};
};

bool same_elements(const Operand& a, const Operand& b) {
  if (a.slot != b.slot || a.dtype != b.dtype || a.layout.offset != b.layout.offset ||
      a.layout.shape != b.layout.shape)
    return false;
  for (int axis = 0; axis < a.layout.rank(); ++axis) {
    if (a.layout.shape[axis] > 1 && a.layout.strides[axis] != b.layout.strides[axis]) return false;
  }
  return true;
}

// Walks from a result towards its inputs. What does not match gives null, and null matches nothing.
class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph) {}

  // The step that `seen` reads, element for element but for broadcasting.
  const Step* source(const Operand* seen) {
    if (!seen || graph_.nodes[seen->slot].steps.size() != 1) return nullptr;
    const Node& node = graph_.nodes[seen->slot];
    Operand written = node.steps[0].output;
    if (written.layout.rank() != seen->layout.rank()) return nullptr;
    for (int axis = 0; axis < written.layout.rank(); ++axis) {
      if (written.layout.shape[axis] != 1 && written.layout.shape[axis] != seen->layout.shape[axis])
        return nullptr;
    }
    written.layout = written.layout.broadcast_to(seen->layout.shape);
    if (!same_elements(written, *seen)) return nullptr;
    labels.insert(labels.end(), node.labels.begin(), node.labels.end());
    return node.steps.data();
  }

  // The arguments of a map that is just `op`.
  static std::array<Argument, 2> arguments(const Step* step, Op op) {
    if (!step || !step->is<Map>() || step->epilogue.code.back().op != op) return {};
    const Formula& formula = step->epilogue;
    std::array<Argument, 2> found;
    for (int i = 0; i < arity(op); ++i) {
      const Instruction& leaf = formula.code[formula.code.back().arguments[i]];
      if (leaf.op == Op::input) found[i].operand = &formula.operands[leaf.index];
      if (leaf.op == Op::constant) found[i].constant = formula.constants[leaf.index];
    }
    return found;
  }

  // The sum of a plain operand that `mean` divides by its number of terms.
  const Step* sum_in(const Operand* mean) {
    const auto [total, count] = arguments(source(mean), Op::divide);
    const Step* sum = source(total.operand);
    const Reduce* reduce = sum ? std::get_if<Reduce>(&sum->primitive) : nullptr;
    if (!reduce || reduce->fold != Op::add || sum->prologue.code.size() != 1 ||
        sum->epilogue.code.size() != 1)
      return nullptr;
    return count.constant ==
                   number_bits(reduce->shape.select(reduce->axes).product(), sum->output.dtype)
               ? sum
               : nullptr;
  }

  std::vector<int> labels;  // Of the nodes passed.

 private:
  const Graph& graph_;
};

std::optional<Step> as_layer_norm(const Step& quotient, Matcher& match) {
  const DType dtype = quotient.output.dtype;
  if (dtype != DType::f32 && dtype != DType::f64) return std::nullopt;
  const auto [deviation, spread] = Matcher::arguments(&quotient, Op::divide);
  const auto [variance, epsilon] = Matcher::arguments(
      match.source(Matcher::arguments(match.source(spread.operand), Op::sqrt)[0].operand), Op::add);
  const Step* squares = match.sum_in(variance.operand);
  if (!squares || !epsilon.constant || !deviation.operand) return std::nullopt;
  for (const Argument& factor :
       Matcher::arguments(match.source(squares->prologue.operands.data()), Op::multiply)) {
    if (!factor.operand || !same_elements(*factor.operand, *deviation.operand)) return std::nullopt;
  }
  const auto [x, mean] = Matcher::arguments(match.source(deviation.operand), Op::subtract);
  const Step* sum = match.sum_in(mean.operand);
  if (!sum || !x.operand || !same_elements(*x.operand, sum->prologue.operands[0]) ||
      sum->primitive != squares->primitive)
    return std::nullopt;

  const auto& reduce = std::get<Reduce>(sum->primitive);
  if (reduce.shape != quotient.output.layout.shape ||
      reduce.shape.select(reduce.axes).product() > Normalise::kMaxLength)
    return std::nullopt;
  return Step{.primitive = Normalise{Normalise::Kind::layer, reduce.axes, *epsilon.constant},
              .prologue = Formula::of_operand(*x.operand),
              .epilogue = Formula::of_result(dtype),
              .output = quotient.output};
}

}  // namespace

void recognise_layer_norms(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.steps.size() != 1) continue;
    Matcher match(graph);
    if (auto step = as_layer_norm(node.steps[0], match)) {
      node.steps[0] = std::move(*step);
      node.labels.insert(node.labels.end(), match.labels.begin(), match.labels.end());
    }
  }
}

}  // namespace tilewright::graph
