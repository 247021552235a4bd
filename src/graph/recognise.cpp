// Finds operations that an exporter has spelled out, and puts their primitives in their place.
#include <utility>

#include "graph/passes.h"
#include "graph/rewriting.h"

namespace tilewright::graph {

namespace {

// An argument of a map: an operand, or the bits of a constant.
struct Argument {
  const Operand* operand = nullptr;
  std::optional<uint64_t> constant = {};
};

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

  // The same, past any maps that only change a float's width, as 16-bit operators have inside.
  const Step* wide_source(const Operand* seen) { return source(before_casts(seen)); }
  const Operand* before_casts(const Operand* seen) {
    Matcher attempt = *this;
    const Step* step = attempt.source(seen);
    if (!step || !step->is<Map>() || step->epilogue.code.size() != 1 ||
        step->epilogue.operands.size() != 1 || step->epilogue.type() != DType::f32 ||
        step->epilogue.operands[0].dtype == step->output.dtype)
      return seen;
    labels = attempt.labels;
    return before_casts(step->epilogue.operands.data());
  }
  bool are_same(const Operand* a, const Operand* b) const {
    return a && b &&
           same_elements(*Matcher(graph_).before_casts(a), *Matcher(graph_).before_casts(b));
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
    const auto [total, count] = arguments(wide_source(mean), Op::divide);
    const Step* sum = source(total.operand);
    const Reduce* reduce = sum ? std::get_if<Reduce>(&sum->primitive) : nullptr;
    if (!reduce || reduce->combine != Op::add || sum->prologue.code.size() != 1 ||
        sum->epilogue.code.size() != 1)
      return nullptr;
    const Size terms = reduce->shape.select(reduce->axes).product();
    return count.constant && count.constant == number_bits(int64_t{terms}, sum->output.dtype)
               ? sum
               : nullptr;
  }

  std::vector<int> labels;  // Of the nodes passed.

 private:
  const Graph& graph_;
};

std::optional<Step> as_norm(const Step& last, Matcher& match) {
  if (!is_float(last.output.dtype)) return std::nullopt;
  const DType dtype = compute_type(last.output.dtype);
  auto [x, spread] = Matcher::arguments(&last, Op::divide);
  const auto factors = Matcher::arguments(&last, Op::multiply);
  for (int side = 0; side < 2 && !spread.operand; ++side) {
    Matcher attempt = match;
    const auto [one, divisor] =
        Matcher::arguments(attempt.wide_source(factors[side].operand), Op::divide);
    if (one.constant == number_bits(1.0, dtype))
      std::tie(x, spread, match.labels) = std::tuple(factors[1 - side], divisor, attempt.labels);
  }
  const auto [variance, epsilon] = Matcher::arguments(
      match.wide_source(Matcher::arguments(match.wide_source(spread.operand), Op::sqrt)[0].operand),
      Op::add);
  const Step* squares = match.sum_in(variance.operand);
  if (!squares || !epsilon.constant || !x.operand) return std::nullopt;
  for (const Argument& factor :
       Matcher::arguments(match.wide_source(squares->prologue.operands.data()), Op::multiply)) {
    if (!match.are_same(factor.operand, x.operand)) return std::nullopt;
  }
  const auto& reduce = std::get<Reduce>(squares->primitive);
  if (reduce.shape != last.output.layout.shape ||
      reduce.shape.select(reduce.axes).product() > Normalise::kMaxLength)
    return std::nullopt;

  Matcher centring = match;
  const auto [whole, mean] = Matcher::arguments(centring.source(x.operand), Op::subtract);
  const Step* sum = centring.sum_in(mean.operand);
  const bool is_centred = sum && match.are_same(whole.operand, sum->prologue.operands.data()) &&
                          sum->primitive == squares->primitive;
  if (is_centred) match.labels = centring.labels;
  return Step{.primitive = Normalise{is_centred ? Normalise::Kind::layer : Normalise::Kind::rms,
                                     reduce.axes, *epsilon.constant},
              .prologue = Formula::of_operand(*(is_centred ? whole : x).operand),
              .epilogue = Formula::of_result(last.output.dtype),
              .output = last.output};
}

// A layout with one more axis, before the last, that leads from `first` to `second`.
std::optional<Layout> paired(const Layout& first, Layout second) {
  const Size distance = std::exchange(second.offset, first.offset) - first.offset;
  if (!same_places(first, second) || first.rank() == 0 || first.rank() == kMaxRank)
    return std::nullopt;
  second.shape.insert(first.rank() - 1, 2);
  second.strides.insert(first.rank() - 1, distance);
  return second;
}

// What a softmax's epilogue makes of a row with no score, if it does nothing else but round.
std::optional<Attention::Masked> masking_of(const Formula& epilogue) {
  Code code = epilogue.code;
  while (code.back().op == Op::narrow && code.back().arguments[0] + 2 == std::ssize(code))
    code.pop_back();
  if (code.size() == 1) return Attention::Masked::nan;
  // where(x is NaN, 0, x).
  const auto argument = [&](const Instruction& of, int i) -> const Instruction& {
    return code[of.arguments[i]];
  };
  const auto is_zero = [&](const Instruction& leaf) {
    return leaf.op == Op::constant && epilogue.constants[leaf.index] == 0;
  };
  const Instruction& last = code.back();
  if (last.op != Op::select || !is_zero(argument(last, 1))) return std::nullopt;
  const Instruction& negation = argument(last, 0);
  const Instruction& test = argument(negation, 0);
  const int x = last.arguments[2];
  const bool is_result = x == 0 || (code[x].op == Op::narrow && code[x].arguments[0] == 0);
  if (!is_result || negation.op != Op::equal || !is_zero(argument(negation, 1)) ||
      test.op != Op::equal || test.arguments[0] != x || test.arguments[1] != x)
    return std::nullopt;
  return Attention::Masked::zeros_for_any_nan;
}

std::optional<Step> as_attention(const Step& first, const Step& softmax, const Step& second) {
  const Operand& weights = second.inputs[0];
  const Layout& view = weights.layout;
  const Layout& scores = first.output.layout;
  const Operand& read = softmax.prologue.operands[0];
  const Dims& axes = std::get<Normalise>(softmax.primitive).axes;
  const auto masked = masking_of(softmax.epilogue);
  const Size head = first.inputs[0].layout.shape.back();
  const Size keys = scores.shape.back();
  // All three see the scores in one row-major order, and differ at most in their leading axes.
  const auto is_plain = [&](const Layout& layout) {
    return layout.is_row_major() && layout.offset == 0 && layout.count() == scores.count() &&
           layout.shape.back() == keys;
  };
  if (!masked || softmax.prologue.code.size() != 1 || axes != Dims{read.layout.rank() - 1} ||
      !is_plain(scores) || !is_plain(read.layout) || !is_plain(softmax.output.layout) ||
      !is_plain(view) || view.shape[view.rank() - 2] != scores.shape[scores.rank() - 2] ||
      read.dtype != first.output.dtype || weights.dtype != softmax.output.dtype ||
      first.epilogue.type() != DType::f32 || first.uses(DType::f64) || second.uses(DType::f64) ||
      head > Attention::kMaxHead || second.output.layout.shape.back() > Attention::kMaxHead)
    return std::nullopt;

  Step step{.primitive = Attention{*masked}, .epilogue = second.epilogue, .output = second.output};
  for (const int factor : {0, 1}) {
    Operand operand = first.inputs[factor];
    const int rank = scores.rank();
    Sizes own = operand.layout.strides.slice(rank - 2, rank);
    if (factor == 1) std::swap(own[0], own[1]);
    const auto batch =
        compose(view, scores,
                {scores.shape, operand.layout.strides.slice(0, rank - 2) + Dims{0, 0},
                 operand.layout.offset});
    if (!batch) return std::nullopt;
    const int leading = view.rank() - 2;
    operand.layout = {view.shape.slice(0, leading) + Sizes{view.shape[leading + factor], head},
                      batch->strides.slice(0, leading) + own, batch->offset};
    step.inputs.push_back(operand);
  }
  step.inputs.push_back(second.inputs[1]);
  const auto prologue = reindex(first.epilogue, view, scores);
  if (prologue) step.prologue = *prologue;
  return prologue && fits(step) ? std::optional(step) : std::nullopt;
}

}  // namespace

void recognise_norms(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.steps.size() != 1) continue;
    Matcher match(graph);
    if (auto step = as_norm(node.steps[0], match)) {
      node.steps[0] = std::move(*step);
      add_labels(node, match.labels);
    }
  }
}

void recognise_rotations(Graph& graph) {
  for (size_t number = 0; number < graph.nodes.size(); ++number) {
    const std::vector<Step>& parts = graph.nodes[number].steps;
    if (parts.size() != 2 || parts[0].primitive != Primitive(Copy{}) ||
        parts[1].primitive != Primitive(Copy{}))
      continue;
    Matcher match(graph);
    const Operand* negated =
        Matcher::arguments(match.source(parts[0].inputs.data()), Op::negate)[0].operand;
    const Operand other = parts[1].inputs[0];
    if (!negated || negated->slot != other.slot || negated->dtype != other.dtype ||
        !is_float(other.dtype))
      continue;
    const auto source = paired(negated->layout, other.layout);
    const auto target = paired(parts[0].output.layout, parts[1].output.layout);
    if (!source || !target) continue;

    Step rotation{.primitive = Map{}, .output = {parts[0].output.slot, other.dtype, *target}};
    const Value signs = other.dtype == DType::f64 ? graph.literal(std::vector{-1.0, 1.0})
                                                  : graph.literal(std::vector{-1.0F, 1.0F});
    const int value = rotation.epilogue.input({other.slot, other.dtype, *source});
    rotation.epilogue.apply(
        Op::multiply, value,
        rotation.epilogue.input(
            signs.viewed(Layout::row_major({2, 1}).broadcast_to(source->shape)).operand()));
    graph.nodes[number].steps = {rotation};
    add_labels(graph.nodes[number], match.labels);
  }
}

void recognise_attention(Graph& graph) {
  const Readers readers = find_readers(graph);
  for (Node& node : graph.nodes) {
    for (Step& second : node.steps) {
      if (!second.is<Matmul>()) continue;
      const int weights = second.inputs[0].slot;
      const Step* softmax = private_producer(graph, readers, weights);
      int reads = 0;
      for (const Step& part : softmax ? std::span(node.steps) : std::span<Step>())
        for_each_input(part, [&](const Operand& input) { reads += input.slot == weights; });
      if (reads != 1 || !softmax->is<Normalise>() ||
          std::get<Normalise>(softmax->primitive).kind != Normalise::Kind::softmax ||
          softmax->prologue.operands.size() != 1)
        continue;
      const int scores = softmax->prologue.operands[0].slot;
      const Step* first = private_producer(graph, readers, scores);
      auto step =
          first && first->is<Matmul>() ? as_attention(*first, *softmax, second) : std::nullopt;
      if (!step) continue;
      second = std::move(*step);
      for (const int merged : {scores, weights}) add_labels(node, graph.nodes[merged].labels);
    }
  }
}

}  // namespace tilewright::graph
