// Joins kernels, so that the values between them never reach memory.
#include <set>

#include "graph/passes.h"
#include "graph/rewriting.h"

namespace tilewright::graph {

namespace {

// Records that `fused` now does the work of both nodes, in the reader's place.
void merge(Graph& graph, Readers& readers, int producer, int reader, Step fused, size_t part = 0) {
  Node& from = graph.nodes[producer];
  Node& into = graph.nodes[reader];
  for_each_input(from.steps[0], [&](const Operand& input) {
    std::vector<int>& list = readers[input.slot];
    std::erase(list, producer);
    if (std::ranges::find(list, reader) == list.end()) list.push_back(reader);
  });
  readers[producer].clear();
  from.steps.clear();
  add_labels(into, from.labels);
  into.steps[part] = std::move(fused);
}

// `formula`, computing what it read from `map`'s output.
std::optional<Formula> inline_map(const Formula& formula, const Step& map,
                                  bool may_repeat = false) {
  Formula joined;
  bool possible = true;
  joined.append(formula, [&](const Instruction& leaf) {
    if (leaf.op != Op::input || formula.operands[leaf.index].slot != map.output.slot) return -1;
    // A broadcast would compute each element many times over.
    const Layout& view = formula.operands[leaf.index].layout;
    const auto inner = (view.is_broadcast() && !may_repeat) ||
                               formula.operands[leaf.index].dtype != map.output.dtype
                           ? std::nullopt
                           : reindex(map.epilogue, view, map.output.layout);
    possible &= inner.has_value();
    return inner ? joined.append(*inner, [](const Instruction&) { return -1; }) : -1;
  });
  return possible ? std::optional(joined) : std::nullopt;
}

bool has_few_rows(const Step& quantised) {
  return quantised.output.layout.shape[0] <= QuantisedMatmul::kFewRows;
}

// Whether the map joins two quantised matmuls of one value, as a gate does. Those had better become
// one matmul.
bool joins_siblings(const Graph& graph, const Step& map) {
  std::set<Formula> lefts;
  return std::ranges::any_of(map.epilogue.operands, [&](const Operand& operand) {
    const std::vector<Step>& steps = graph.nodes[operand.slot].steps;
    return steps.size() == 1 && steps[0].is<QuantisedMatmul>() &&
           !lefts.insert(steps[0].prologue).second;
  });
}

// Later nodes go first: once the branches of a diamond are joined, its top has one reader too.
void inline_maps(Graph& graph, Formula Step::* part) {
  Readers readers = find_readers(graph);
  for (int reader = static_cast<int>(graph.nodes.size()) - 1; reader >= 0; --reader) {
    Node& node = graph.nodes[reader];
    if (node.steps.size() != 1 || (readers[reader].empty() && !node.is_result)) continue;
    const Step& step = node.steps[0];
    if (part == &Step::epilogue && !step.is<Map>() && !step.is<Scatter>()) continue;
    if (step.is<QuantisedMatmul>() && !has_few_rows(step)) continue;
    for (size_t i = 0; i < (step.*part).operands.size();) {
      const int producer = (step.*part).operands[i++].slot;
      const Step* map = private_producer(graph, readers, producer);
      if (!map || !map->is<Map>()) continue;
      const auto formula = inline_map(step.*part, *map);
      if (!formula) continue;
      Step fused = step;
      fused.*part = *formula;
      bool still_read = false;
      for_each_input(fused, [&](const Operand& input) { still_read |= input.slot == producer; });
      if (still_read || !fits(fused)) continue;
      merge(graph, readers, producer, reader, std::move(fused));
      i = 0;
    }
  }
}

// Whether a kernel that writes `after` in place of `before` still writes neighbouring elements.
bool keeps_inner_axis(const Layout& before, const Layout& after) {
  for (int axis = 0; axis < before.rank(); ++axis) {
    if (before.shape[axis] > 1 && before.strides[axis] == 1) return after.strides[axis] == 1;
  }
  return true;
}

// `producer`, followed by `reader`, which sees its output as `seen`.
std::optional<Step> absorb(const Step& producer, const Step& reader, const Operand& seen) {
  const Layout& written = producer.output.layout;
  if (producer.epilogue.code.empty() || seen.dtype != producer.output.dtype ||
      seen.layout.count() != written.count() || !seen.layout.is_dense())
    return std::nullopt;
  const auto output = compose(written, seen.layout, reader.output.layout);
  if (!output || !keeps_inner_axis(written, *output)) return std::nullopt;

  Step fused = producer;
  fused.output = {reader.output.slot, reader.output.dtype, *output};
  if (reader.is<Copy>()) return fused;
  const auto after = reindex(reader.epilogue, written, seen.layout);
  if (!after) return std::nullopt;
  const int result = fused.epilogue.last();
  fused.epilogue.append(*after, [&](const Instruction& leaf) {
    return reader.epilogue.operands[leaf.index] == seen ? result : -1;
  });
  const bool still_read = std::ranges::any_of(
      fused.epilogue.operands, [&](const Operand& operand) { return operand.slot == seen.slot; });
  return still_read || !fits(fused) ? std::nullopt : std::optional(fused);
}

// Whether the operand is a constant, or one number for the whole step.
bool is_parameter(const Graph& graph, const Operand& operand) {
  return graph.nodes[operand.slot].constant || is_single(operand);
}

// The map, with any product of two parameters that it reads worked out in place.
Step with_scales_inlined(const Graph& graph, Step map) {
  for (const Operand& operand : std::vector(map.epilogue.operands)) {
    const std::vector<Step>& steps = graph.nodes[operand.slot].steps;
    if (steps.size() != 1 || !steps[0].is<Map>()) continue;
    const Formula& product = steps[0].epilogue;
    if (product.code.size() != 3 || product.code.back().op != Op::multiply ||
        !std::ranges::all_of(product.operands,
                             [&](const Operand& factor) { return is_parameter(graph, factor); }))
      continue;
    map.epilogue = inline_map(map.epilogue, steps[0], true).value_or(map.epilogue);
  }
  return map;
}

// The operand as a function of bytes alone, if a short chain of maps makes it so.
std::optional<Formula> from_bytes(const Graph& graph, const Operand& operand) {
  constexpr size_t kMostInstructions = 8;
  std::optional<Formula> formula = Formula::of_operand(operand);
  while (formula && formula->operands.size() == 1 && formula->code.size() <= kMostInstructions) {
    if (size_of(formula->operands[0].dtype) == 1) return formula;
    const std::vector<Step>& steps = graph.nodes[formula->operands[0].slot].steps;
    if (steps.size() != 1 || !steps[0].is<Map>()) break;
    formula = inline_map(*formula, steps[0]);
  }
  return std::nullopt;
}

}  // namespace

void fuse_scales(Graph& graph) {
  Readers readers = find_readers(graph);
  for (int number = 0; number < std::ssize(graph.nodes); ++number) {
    const Step* gemm = private_producer(graph, readers, number);
    if (!gemm || !gemm->is<IntegerMatmul>()) continue;
    const int reader = readers[number][0];
    const std::vector<Step>& steps = graph.nodes[reader].steps;
    if (steps.size() != 1 || !steps[0].is<Map>()) continue;
    const Step map = with_scales_inlined(graph, steps[0]);
    const std::vector<Operand>& operands = map.epilogue.operands;
    const auto seen = std::ranges::find(operands, number, &Operand::slot);
    if (!std::ranges::all_of(operands, [&](const Operand& operand) {
          return operand.slot == number || is_parameter(graph, operand);
        }))
      continue;
    auto fused = absorb(*gemm, map, *seen);
    if (!fused) continue;
    // Every reader of a scale must be listed, or its producer would seem to be another's own.
    for (const Operand& operand : operands) {
      std::vector<int>& list = readers[operand.slot];
      if (std::ranges::find(list, reader) == list.end()) list.push_back(reader);
    }
    merge(graph, readers, number, reader, std::move(*fused));
  }
}

void fuse_maps(Graph& graph) { inline_maps(graph, &Step::epilogue); }

void fuse_prologues(Graph& graph) { inline_maps(graph, &Step::prologue); }

void fuse_epilogues(Graph& graph) {
  Readers readers = find_readers(graph);
  for (int reader = 0; reader < std::ssize(graph.nodes); ++reader) {
    const Node& node = graph.nodes[reader];
    if ((readers[reader].empty() && !node.is_result) || node.steps.size() > kMaxParts) continue;
    std::map<int, int> parts_reading;
    for (size_t part = 0; node.steps.size() > 1 && part < node.steps.size(); ++part)
      for_each_input(node.steps[part], [&](const Operand& input) { ++parts_reading[input.slot]; });
    for (size_t part = 0; part < node.steps.size(); ++part) {
      const Step& step = node.steps[part];
      if (step.is<Map>() ? joins_siblings(graph, step) : step.primitive != Primitive(Copy{}))
        continue;
      for (const Operand& seen : step.is<Map>() ? step.epilogue.operands : step.inputs) {
        const Step* producer =
            parts_reading[seen.slot] > 1 ? nullptr : private_producer(graph, readers, seen.slot);
        auto fused = producer ? absorb(*producer, step, seen) : std::nullopt;
        if (!fused) continue;
        for_each_input(*producer, [&](const Operand& input) { ++parts_reading[input.slot]; });
        merge(graph, readers, seen.slot, reader, std::move(*fused), part);
        break;
      }
    }
  }
}

void fuse_byte_images(Graph& graph) {
  for (Node& node : graph.nodes) {
    for (Step& step : node.steps) {
      if (!step.is<Pool>() && !(step.is<Conv>() && is_depthwise(step))) continue;
      Operand& image = step.inputs[0];
      if (image.dtype != DType::f32 || image.layout.shape.back() != step.output.layout.shape.back())
        continue;
      const auto reading = from_bytes(graph, image);
      if (!reading || !reading->operands[0].layout.is_row_major()) continue;
      add_labels(node, graph.nodes[image.slot].labels);
      image = reading->operands[0];
      step.prologue = Formula::of_result(image.dtype);
      step.prologue.append(*reading, [](const Instruction&) { return 0; });
    }
  }
}

void fuse_norms(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.steps.size() != 1 || !node.steps[0].is<QuantisedMatmul>() ||
        node.steps[0].prologue.code.size() != 1 || !has_few_rows(node.steps[0]))
      continue;
    const Operand left = node.steps[0].prologue.operands[0];
    const Node& source = graph.nodes[left.slot];
    const auto* norm =
        source.steps.size() == 1 ? std::get_if<Normalise>(&source.steps[0].primitive) : nullptr;
    if (!norm || norm->kind != Normalise::Kind::rms) continue;
    const Step& step = source.steps[0];
    const Layout& written = step.output.layout;
    // The division can wait until after the matmul if all that follows it is a gain.
    const Code& code = step.epilogue.code;
    const bool is_gain = code.size() == 3 + size_t{code.back().op == Op::narrow} &&
                         code[1].op == Op::input && code[2].op == Op::multiply &&
                         code[2].arguments[0] != code[2].arguments[1];
    if (!is_gain || step.prologue.code.size() != 1 || step.uses(DType::f64) ||
        step.output.dtype != left.dtype || norm->axes != Dims{written.rank() - 1} ||
        !written.is_row_major() ||
        !same_places(left.layout, Layout::row_major({written.count() / written.shape.back(),
                                                     written.shape.back()})))
      continue;
    Formula scaled = step.prologue;
    scaled.apply(Op::multiply, 0, scaled.input(step.epilogue.operands[0]));
    const auto prologue = reindex(scaled, left.layout, written);
    if (!prologue) continue;
    Step fused = node.steps[0];
    fused.prologue = *prologue;
    std::get<QuantisedMatmul>(fused.primitive).epsilon = norm->epsilon;
    if (!fits(fused)) continue;
    node.steps[0] = std::move(fused);
    add_labels(node, source.labels);
  }
}

void share_repeats(Graph& graph) {
  const Readers readers = find_readers(graph);
  std::vector<int> first(graph.nodes.size());
  std::map<const Constant*, int> constants;
  for (int number = 0; const Node& node : graph.nodes) {
    first[number] =
        node.constant ? constants.try_emplace(node.constant.get(), number).first->second : number;
    ++number;
  }
  std::set<int> checks;
  for (const Check& check : graph.checks) checks.insert(check.offender.node);

  const auto precedes = [&](int a, int b) { return graph.nodes[a].steps < graph.nodes[b].steps; };
  std::array<std::set<int, decltype(precedes)>, 2> seen = {
      std::set<int, decltype(precedes)>(precedes), std::set<int, decltype(precedes)>(precedes)};
  for (int number = 0; number < std::ssize(graph.nodes); ++number) {
    Node& node = graph.nodes[number];
    if (node.steps.empty() || (readers[number].empty() && !node.is_result)) continue;
    for (Step& step : node.steps) {
      for_each_input(step, [&](Operand& input) { input.slot = first[input.slot]; });
      step.output.slot = 0;
    }
    if (node.is_result && !checks.contains(number)) continue;
    first[number] = *seen[node.is_result].insert(number).first;
    if (first[number] != number) node.is_result = false;
  }
  for (int number = 0; Node& node : graph.nodes) {
    for (Step& step : node.steps) step.output.slot = number;
    ++number;
  }
  std::erase_if(graph.checks, [&](const Check& check) {
    return first[check.offender.node] != check.offender.node;
  });
}

}  // namespace tilewright::graph
