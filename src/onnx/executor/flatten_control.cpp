#include "onnx/executor/flattener.h"

namespace tilewright::onnx {

namespace {

Registers part(const Registers& all, size_t first, size_t last) {
  return {all.begin() + static_cast<int64_t>(first), all.begin() + static_cast<int64_t>(last)};
}

Registers joined(Registers first, const Registers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Registers Flattener::add_if(int condition, size_t outputs, const Body& then,
                            const Body& otherwise) {
  Registers results = fresh(outputs);
  const auto add_branch = [&](const Body& branch) {
    const Registers values = branch({});
    if (values.size() < outputs)
      fail("the model is malformed: {} has {} outputs, but a branch gives {}", name_, outputs,
           values.size());
    add(Line::Kind::move, part(values, 0, outputs), results);
  };
  const size_t test = add(Line::Kind::jump_unless, {condition});
  add_branch(then);
  const size_t skip = add(Line::Kind::jump);
  routine_.lines[test].target = routine_.lines.size();
  add_branch(otherwise);
  routine_.lines[skip].target = routine_.lines.size();
  return results;
}

Registers Flattener::add_loop(int limit, int condition, const Registers& state, size_t lists,
                              const Body& body, bool stacks) {
  const Registers start =
      joined({constant(0), condition < 0 ? constant(1, DType::boolean) : condition}, state);
  const size_t carried = start.size();
  Registers listed;
  while (listed.size() < lists) {
    Register& list = routine_.registers[listed.emplace_back(apply("SequenceEmpty", {}))];
    list.role = (list.is_stack = stacks) ? Role::cache : Role::plain;
  }
  const Registers current = fresh(start.size());
  for (const int number : current) routine_.registers[number].role = Role::carried;
  add(Line::Kind::move, start, current);

  const size_t head = routine_.lines.size();
  std::vector<size_t> exits;
  if (limit >= 0)
    exits.push_back(add(Line::Kind::jump_unless, {apply("Less", {current[0], limit})}));
  exits.push_back(add(Line::Kind::jump_unless, {current[1]}));
  const Registers next = joined({apply("Add", {current[0], constant(1)})}, body(current));
  for (size_t i = carried; i < next.size(); ++i)
    add(Line::Kind::append, {listed[i - carried], next[i]}, {listed[i - carried]});
  Registers sources;
  Registers targets;
  for (size_t i = 0; i < carried; ++i) {
    if (append_in_place(head, current[i], next, i)) continue;
    sources.push_back(next[i]);
    targets.push_back(current[i]);
  }
  add(Line::Kind::move, sources, targets);
  routine_.lines[add(Line::Kind::jump, limit < 0 ? Registers() : Registers{limit})].target = head;
  for (const size_t exit : exits) routine_.lines[exit].target = routine_.lines.size();
  return joined(part(current, 2, carried), listed);
}

// A sequence that the body only adds to need not be copied, or even known, in each round.
bool Flattener::append_in_place(size_t head, int list, const Registers& next, size_t place) {
  const auto body = std::span(routine_.lines).subspan(head);
  const auto writer = std::ranges::find(body, Registers{next[place]}, &Line::outputs);
  if (writer == body.end() || writer->node.op_type != "SequenceInsert" ||
      writer->inputs.size() != 2 || writer->inputs[0] != list)
    return false;
  const auto is_either = [&](int number) { return number == list || number == next[place]; };
  int64_t reads = std::ranges::count_if(next, is_either);
  for (const Line& line : body) reads += std::ranges::count_if(line.inputs, is_either);
  if (reads > 2) return false;
  *writer = {Line::Kind::append, writer->name, writer->inputs, {list}};
  routine_.registers[list].role = Role::plain;
  return true;
}

int Flattener::with_declared_rank(int single, const ValueInfo& declared) {
  const std::vector<int64_t> ones(declared.shape ? declared.shape->size() : 0, 1);
  const auto shape = std::make_shared<graph::Constant>(std::as_bytes(std::span(ones)));
  return apply("Reshape", {single, constant({DType::i64, {std::ssize(ones)}, shape})});
}

// A loop that never ran takes the type and the shape of its lists from their declarations.
int Flattener::add_stack(int list, const ValueInfo& element, int64_t axis) {
  Dims shape;
  for (const Dimension& size : element.shape.value_or(std::vector<Dimension>()))
    shape.push_back(size.index() == 0 ? std::get<int64_t>(size) : 0);
  shape.insert(element.shape ? checked_axis(axis, shape.size() + 1) : 0, 0);
  const int empty = constant({element.dtype, shape, std::make_shared<graph::Constant>(Bytes())});
  return add_if(
      apply("OptionalHasElement", {list}), 1,
      [&](const Registers&) {
        const int stacked = apply("", {list}, {{"axis", axis}});
        routine_.lines.back().row = &stack_operator();
        return Registers{stacked};
      },
      [&](const Registers&) { return Registers{empty}; })[0];
}

Registers Flattener::add_scan(const Settings& node, const Registers& inputs, const FileGraph& graph,
                              const Body& body) {
  const auto scanned = static_cast<size_t>(node.attribute<int64_t>("num_scan_inputs"));
  if (scanned < 1 || scanned > inputs.size() || inputs.size() - scanned > graph.outputs.size())
    fail(
        "num_scan_inputs is {}; it must be between 1 and the {} inputs, and the body must give the "
        "rest back",
        scanned, inputs.size());
  const size_t states = inputs.size() - scanned;
  const size_t lists = graph.outputs.size() - states;
  const auto setting = [&](std::string_view name, size_t index, size_t count) {
    const auto values = node.attribute(name, std::vector<int64_t>(count));
    if (values.size() != count)
      fail("{} has {} entries; it must have {}", name, values.size(), count);
    return values[index];
  };
  const int length = apply("Gather", {apply("Shape", {inputs[states]}),
                                      constant(setting("scan_input_axes", 0, scanned))});
  Registers results =
      add_loop(length, -1, part(inputs, 0, states), lists, [&](const Registers& current) {
        Registers arguments = part(current, 2, current.size());
        for (size_t i = 0; i < scanned; ++i) {
          const bool is_reversed =
              setting(node.has("directions") ? "directions" : "scan_input_directions", i,
                      scanned) != 0;
          const int index = is_reversed ? apply("Sub", {constant(-1), current[0]}) : current[0];
          arguments.push_back(apply("Gather", {inputs[states + i], index},
                                    {{"axis", setting("scan_input_axes", i, scanned)}}));
        }
        return joined({current[1]}, body(arguments));
      });
  for (size_t i = 0; i < lists; ++i) {
    const int64_t axis = setting("scan_output_axes", i, lists);
    int& result = results[states + i] =
        add_stack(results[states + i], graph.outputs[states + i], axis);
    if (setting("scan_output_directions", i, lists) != 0)
      result =
          apply("Slice", {result, constant(-1), constant(INT64_MIN), constant(axis), constant(-1)});
  }
  return results;
}

Registers Flattener::add_control(const FileNode& file, const Scope& scope,
                                 const Registers& inputs) {
  const Settings node{file};
  const auto graph_of = [&](std::string_view name) -> const FileGraph& {
    if (!node.has(name) || !std::holds_alternative<Subgraph>(file.attributes.find(name)->second))
      fail("the model is malformed: {} needs the graph {}", name_, name);
    return *node.attribute<Subgraph>(name);
  };
  const auto body_of = [&](std::string_view name) -> Body {
    return [&, name](const Registers& arguments) {
      return add_graph(graph_of(name), {&scope, scope.opsets, scope.arguments}, arguments);
    };
  };
  const auto input = [&](size_t index) { return index < inputs.size() ? inputs[index] : -1; };

  if (file.op_type == "If")
    return add_if(input(0), file.outputs.size(), body_of("then_branch"), body_of("else_branch"));

  if (file.op_type == "FlexAttention") {
    const auto modified = [&](std::string_view name, int value) {
      const Registers results = node.has(name) ? body_of(name)({value}) : Registers{value};
      return results.empty() ? -1 : results[0];
    };
    const auto step = [&](int64_t number, Registers arguments) {
      Attributes attributes = file.attributes;
      attributes["step"] = number;
      const int result = apply("", std::move(arguments), attributes);
      routine_.lines.back().row = find_operator(file);
      return result;
    };
    const int weights = modified(
        "prob_mod", apply("Softmax", {modified("score_mod", step(0, {input(0), input(1)}))}));
    return {step(1, {weights, input(2)})};
  }

  const FileGraph& graph = graph_of("body");
  if (file.op_type == "Loop") {
    const Registers state = part(inputs, std::min<size_t>(inputs.size(), 2), inputs.size());
    if (graph.outputs.size() <= state.size())
      fail("the model is malformed: the body of {} must give a condition and each of its {} states",
           name_, state.size());
    Registers results = add_loop(
        input(0), input(1), state, graph.outputs.size() - state.size() - 1, [&](Registers current) {
          for (size_t i = 0; i < std::min<size_t>(graph.inputs.size(), 2); ++i)
            current[i] = with_declared_rank(current[i], graph.inputs[i]);
          return body_of("body")(current);
        });
    for (size_t i = state.size(); i < results.size(); ++i)
      results[i] = add_stack(results[i], graph.outputs[i + 1], 0);
    return results;
  }

  if (file.op_type == "SequenceMap") {
    return add_loop(
        apply("SequenceLength", {input(0)}), -1, {}, graph.outputs.size(),
        [&](const Registers& current) {
          // A tensor, which is a list of one, goes to every round.
          Registers elements;
          for (const int list : inputs)
            elements.push_back(apply(
                "SequenceAt", {list, apply("Mod", {current[0], apply("SequenceLength", {list})})}));
          return joined({current[1]}, body_of("body")(elements));
        },
        false);
  }

  if (scope.opsets.at("") > 8) return add_scan(node, inputs, graph, body_of("body"));
  // The first Scan had a batch axis on everything.
  if (input(0) >= 0 || inputs.size() < 2) refuse("sequence_lens is not supported");
  Registers results =
      add_loop(apply("Gather", {apply("Shape", {input(1)}), constant(0)}), -1, {},
               graph.outputs.size(), [&](const Registers& current) {
                 Registers sample;
                 for (size_t i = 1; i < inputs.size(); ++i)
                   sample.push_back(apply("Gather", {inputs[i], current[0]}));
                 return joined({current[1]}, add_scan(node, sample, graph, body_of("body")));
               });
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = add_stack(results[i], graph.outputs[i], 0);
  return results;
}

}  // namespace tilewright::onnx
