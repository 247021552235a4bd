#include "onnx/executor/segment.h"

#include <unordered_map>
#include <utility>

#include "graph/size_lists.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

// A loop is unrolled until its segment has about this many lines or nodes. One that reads a long
// sequence goes further, since every segment takes in the whole of that.
constexpr int64_t kMaxUnrolled = 4096;

class Lowerer {
 public:
  Lowerer(const Routine& routine, const Progress& progress, graph::Graph& graph, Segment& segment,
          Opener& opener, Target target)
      : routine_(routine),
        progress_(progress),
        graph_(graph),
        segment_(segment),
        opener_(opener),
        target_(target) {}

  void lower(int64_t limit) && {
    for (const Held& answer : progress_.answers)
      graph_.answers.push_back(value_for(answer, Role::plain));
    size_t& next = segment_.next = progress_.line;
    while (next < routine_.lines.size() && segment_.length < limit) {
      const Line& line = routine_.lines[next];
      graph_.set_label(static_cast<int>(next), line.name);
      graph_.may_grow = line.may_grow;
      try {
        segment_.last = std::exchange(next, follow(line, next));
      } catch (const Error& error) {
        fail(error.code(), "{}: {}", line.name, error.what());
      } catch (const graph::ContentsNeeded& needed) {
        ask(line, needed.value);
        break;
      }
      graph_.answers.clear();
      ++segment_.length;
      if (next <= segment_.last && ends_round(line)) break;
    }
    graph_.set_label(-1, {});
    segment_.is_final = next == routine_.lines.size() && segment_.length < limit;
    segment_.is_final ? add_outputs() : add_writes();
    segment_.growths = graph_.growths;
    segment_.results = graph_.outputs.size();
  }

 private:
  struct Entry {
    Values values = {};
    bool is_written = false;
    bool is_tail = false;  // These follow what the register held before the segment.
  };

  // A loop whose number of rounds is open has a segment for one round, which serves them all.
  bool ends_round(const Line& jump) {
    if (std::max(segment_.length, int64_t{std::ssize(graph_.nodes)}) > kMaxUnrolled + 4 * taken_)
      return true;
    const auto limit =
        jump.inputs.empty() ? std::nullopt : graph_.sizes_in(read(jump.inputs[0])[0]);
    return limit && std::ranges::any_of(*limit, &Size::is_open);
  }

  Value value_for(const Held& held, Role role) {
    ++taken_;
    const Value value = opener_.value_for(held, role, graph_);
    if (!held.constant) input_numbers_.emplace(value.node, input_numbers_.size());
    if (held.constant && held.open.elements == 0) segment_.known.push_back(held.constant);
    return value;
  }

  // The fixed part of a shape is a constant like any other.
  Value simplified(const Value& value) {
    const auto elements =
        graph_.nodes[value.node].listed.empty() ? std::nullopt : graph_.sizes_in(value);
    return elements && std::ranges::none_of(*elements, &Size::is_open)
               ? graph_.list(*elements, value.dtype, value.shape())
               : value;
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
    for (const Held& held : progress_.registers.at(number))
      values.push_back(value_for(held, source.role));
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
      const bool is_stack = routine_.registers[line.inputs[0]].is_stack;
      if (is_stack) read(line.inputs[0]);
      Entry& list = entries_.try_emplace(line.inputs[0], Entry{.is_tail = true}).first->second;
      list.values.push_back(is_stack ? ops::unsqueeze(added[0], {0}) : added[0]);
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
    Node node{{line.node}, line.opset, graph_, target_, origins_};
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
      entries_[line.outputs[i]] = {{simplified(results[i])}, true};
    }
    return number + 1;
  }

  Segment::Source source_of(const Value& value, Role role = Role::plain) {
    const graph::Node& node = graph_.nodes[value.node];
    Segment::Source source{
        {.array = {nullptr, value.dtype, value.layout}, .open = Openness::of(value.layout)}};
    // A loop's state is another at each round, even where it is a constant.
    const bool is_carried = role == Role::carried && value.dtype != DType::boolean;
    if (auto elements = node.constant && !is_carried ? std::nullopt : graph_.sizes_in(value);
        elements && !elements->empty() && size_of(value.dtype) >= 4) {
      source.view = {{nullptr, value.dtype, Layout::row_major(Dims(value.shape()))}};
      for (size_t i = 0; i < elements->size(); ++i)
        source.view.open.elements |= uint32_t{is_carried || (*elements)[i].is_open()} << i;
      source.elements = std::move(*elements);
    } else if (node.constant && (!is_carried || node.constant->is_small())) {
      source.view.constant = node.constant;
    } else if (node.constant) {
      source.view.array.layout = Layout::row_major(value.shape());
      graph_.output(value, source.view.array.layout);
      source.output = static_cast<int>(graph_.outputs.size()) - 1;
    } else if (const auto input = input_numbers_.find(value.node); input != input_numbers_.end()) {
      source.input = input->second;
    } else if (source.growth = growth_behind(value); source.growth < 0) {
      source.output = graph_.keep(value);
    }
    return source;
  }

  int growth_behind(const Value& value) const {
    const int updated = graph_.nodes[value.node].updates;
    const auto found =
        std::ranges::find(graph_.growths, updated < 0 ? value.node : updated, &graph::Growth::node);
    return found == graph_.growths.end() ? -1 : static_cast<int>(found - graph_.growths.begin());
  }

  void ask(const Line& line, const Value& value) {
    segment_.question = source_of(value);
    for (const int input : line.inputs) {
      if (input >= 0 && read(input).size() == 1 && read(input)[0].operand() == value.operand())
        segment_.questioned_register = input;
    }
  }

  void add_writes() {
    for (auto& [number, entry] : entries_) {
      if (!entry.is_written || !routine_.is_live(number, segment_.next)) continue;
      const Register& target = routine_.registers[number];
      if (target.is_stack && !entry.values.empty()) {
        graph_.may_grow = true;
        entry.values = {ops::append(entry.values, 0)};
      }
      std::vector<Segment::Source>& sources =
          segment_.writes.emplace_back(Segment::Write{number, entry.is_tail}).sources;
      for (const Value& value : entry.values) sources.push_back(source_of(value, target.role));
      if (target.is_stack && !sources.empty()) sources[0].view.open.shape |= 1;
    }
  }

  // A cache is given as it is, where it has grown or only passes through.
  bool is_cache(const Value& value) const {
    constexpr int kLeastRank = 3;
    if (!routine_.has_caches || value.rank() < kLeastRank || value.count() == 0) return false;
    if (const int number = growth_behind(value); number >= 0) {
      const graph::Growth& growth = graph_.growths[number];
      return value.layout == growth.whole.sliced(growth.axis, 0, growth.length);
    }
    return input_numbers_.contains(value.node);
  }

  void add_outputs() {
    for (size_t i = 0; i < routine_.outputs.size(); ++i) {
      if (routine_.output_registers[i] < 0) continue;
      const Values& values = read(routine_.output_registers[i]);
      if (values.size() != 1)
        fail("output \"{}\" holds {} tensors; it must be a single one", routine_.outputs[i].name,
             values.size());
      if (is_cache(values[0])) {
        segment_.outputs.push_back(source_of(values[0]));
        continue;
      }
      const Layout layout = Layout::row_major(values[0].shape());
      segment_.outputs.push_back({.view = {{nullptr, values[0].dtype, layout}},
                                  .output = static_cast<int>(graph_.outputs.size())});
      graph_.output(values[0], layout);
    }
  }

  const Routine& routine_;
  const Progress& progress_;
  graph::Graph& graph_;
  Segment& segment_;
  Opener& opener_;
  Target target_;
  Origins origins_;
  int64_t taken_ = 0;  // Values from earlier segments.
  std::unordered_map<int, Entry> entries_;
  std::unordered_map<int, int> input_numbers_;  // By node.
};

}  // namespace

void lower_segment(const Routine& routine, const Progress& progress, graph::Graph& graph,
                   Segment& segment, Opener& opener, Target target, int64_t limit) {
  Lowerer(routine, progress, graph, segment, opener, target).lower(limit);
}

}  // namespace tilewright::onnx
