#include "onnx/executor/segment.h"

#include <unordered_map>
#include <utility>

namespace tilewright::onnx {

namespace {

// A loop is unrolled until its segment has about this many lines or nodes. One that reads a long
// sequence goes further, since every segment takes in the whole of that.
constexpr int64_t kMaxUnrolled = 4096;

class Lowerer {
 public:
  Lowerer(const Routine& routine, const Progress& progress, graph::Graph& graph, Target target)
      : routine_(routine), progress_(progress), graph_(graph), target_(target) {}

  Segment lower(int64_t limit) && {
    for (const Held& answer : progress_.answers) graph_.answers.push_back(value_for(answer));
    size_t& next = segment_.next = progress_.line;
    while (next < routine_.lines.size() && segment_.length < limit) {
      const Line& line = routine_.lines[next];
      if (line.kind == Line::Kind::grow_kv_caches) break;
      graph_.set_label(static_cast<int>(next), line.name);
      try {
        segment_.last = std::exchange(next, follow(line, next));
      } catch (const Error& error) {
        fail(error.code(), "{}: {}", line.name, error.what());
      } catch (const graph::ContentsNeeded& needed) {
        ask(line, needed.value);
        break;
      }
      graph_.answers.clear();
      if (std::max<int64_t>(++segment_.length, std::ssize(graph_.nodes)) >
              kMaxUnrolled + 4 * taken_ &&
          next <= segment_.last)
        break;
      if (line.ends_segment) break;
    }
    graph_.set_label(-1, {});
    segment_.is_final = next == routine_.lines.size() && segment_.length < limit;
    segment_.is_final ? add_outputs() : add_writes();
    return std::move(segment_);
  }

 private:
  struct Entry {
    Values values = {};
    bool is_written = false;
    bool is_tail = false;  // These follow what the register held before the segment.
  };

  Value value_for(const Held& held) {
    const graph::Array& array = held.array;
    ++taken_;
    if (held.constant)
      return graph_.constant(segment_.known.emplace_back(held.constant), array.dtype, {})
          .viewed(array.layout);
    const Value value = graph_.input(array.dtype, array.layout);
    input_numbers_.emplace(value.node, input_numbers_.size());
    return value;
  }

  const Values& read(int number) {
    if (number < 0) fail("an input that it needs is left out");
    const auto [entry, is_new] = entries_.try_emplace(number);
    Values& values = entry->second.values;
    if (!is_new && !std::exchange(entry->second.is_tail, false)) return values;
    const Register& source = routine_.registers[number];
    if (!source.constant || source.is_default) segment_.reads.push_back(number);
    if (source.constant && !progress_.registers.contains(number))
      return values = {value_of(*source.constant, graph_)};
    const Values tail = std::exchange(values, {});
    for (const Held& held : progress_.registers.at(number)) values.push_back(value_for(held));
    values.insert(values.end(), tail.begin(), tail.end());
    return values;
  }

  // Gives the line to go on from.
  size_t follow(const Line& line, size_t number) {
    if (line.kind == Line::Kind::jump) return line.target;
    if (line.kind == Line::Kind::append) {
      const Values& added = read(line.inputs[1]);
      if (added.size() != 1)
        fail("its body gives {} tensors to list; it must be one", added.size());
      Entry& list = entries_.try_emplace(line.inputs[0], Entry{.is_tail = true}).first->second;
      list.values.push_back(added[0]);
      list.is_written = true;
      return number + 1;
    }
    if (line.kind == Line::Kind::move) {
      std::vector<Values> moved;
      for (const int input : line.inputs) moved.push_back(read(input));
      for (size_t i = 0; i < moved.size(); ++i)
        entries_[line.outputs[i]] = {std::move(moved[i]), true};
      return number + 1;
    }
    Node node{{line.node}, line.opset, graph_, target_};
    for (const int input : line.inputs) {
      node.inputs.push_back(input < 0 ? nullptr : &read(input));
      node.packed_bits.push_back(input >= 0 && routine_.registers[input].constant
                                     ? routine_.registers[input].constant->bits
                                     : 0);
    }
    if (line.kind == Line::Kind::jump_unless)
      return node.single_integer(0) != 0 ? number + 1 : line.target;
    Values results = line.row->lower(node).values;
    if (line.row->kind == Operator::Kind::list) {
      entries_[line.outputs[0]] = {std::move(results), true};
      return number + 1;
    }
    for (size_t i = 0; i < line.outputs.size(); ++i) {
      if (line.outputs[i] < 0) continue;
      if (i >= results.size()) fail("it has no output {} with these inputs", i);
      entries_[line.outputs[i]] = {{results[i]}, true};
    }
    return number + 1;
  }

  Segment::Source source_of(const Value& value) {
    Segment::Source source{
        {{nullptr, value.dtype, value.layout}, graph_.nodes[value.node].constant}};
    if (const auto input = input_numbers_.find(value.node); input != input_numbers_.end()) {
      source.input = input->second;
    } else if (!source.view.constant) {
      source.output = graph_.keep(value);
    }
    return source;
  }

  void ask(const Line& line, const Value& value) {
    segment_.question = source_of(value);
    for (const int input : line.inputs) {
      if (input >= 0 && read(input).size() == 1 && read(input)[0].operand() == value.operand())
        segment_.questioned_register = input;
    }
  }

  void add_writes() {
    for (const auto& [number, entry] : entries_) {
      if (!entry.is_written || !routine_.is_live(number, segment_.next)) continue;
      std::vector<Segment::Source>& sources =
          segment_.writes.emplace_back(Segment::Write{number, entry.is_tail}).sources;
      for (const Value& value : entry.values) sources.push_back(source_of(value));
    }
  }

  void add_outputs() {
    for (size_t i = 0; i < routine_.outputs.size(); ++i) {
      if (routine_.output_registers[i] < 0) continue;
      const Values& values = read(routine_.output_registers[i]);
      if (values.size() != 1)
        fail("output \"{}\" holds {} tensors; it must be a single one", routine_.outputs[i].name,
             values.size());
      graph_.output(values[0], Layout::row_major(values[0].shape()));
    }
  }

  const Routine& routine_;
  const Progress& progress_;
  graph::Graph& graph_;
  Target target_;
  Segment segment_;
  int64_t taken_ = 0;  // Values from earlier segments.
  std::unordered_map<int, Entry> entries_;
  std::unordered_map<int, int> input_numbers_;  // By node.
};

}  // namespace

Segment lower_segment(const Routine& routine, const Progress& progress, graph::Graph& graph,
                      Target target, int64_t limit) {
  return Lowerer(routine, progress, graph, target).lower(limit);
}

}  // namespace tilewright::onnx
