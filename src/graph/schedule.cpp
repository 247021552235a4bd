#include "graph/schedule.h"

#include <map>

#include "graph/fuse.h"

namespace tilewright::graph {

Schedule::Schedule(Graph&& graph) {
  const auto readers = find_readers(graph);
  std::vector<int> slot_of(graph.nodes.size(), -1);
  std::map<const Constant*, int> constant_slots;
  std::multimap<int64_t, int> idle;  // Working slots by size.

  const auto new_slot = [&](Slot slot) {
    slots.push_back(std::move(slot));
    return static_cast<int>(slots.size()) - 1;
  };
  const auto slot_for = [&](const Node& node) {
    if (node.kind == Node::Kind::input) return new_slot({Slot::Kind::input, node.bytes});
    if (node.updates >= 0) return slot_of[node.updates];
    if (node.kind == Node::Kind::constant) {
      const auto [entry, is_new] = constant_slots.try_emplace(node.constant.get());
      if (is_new) entry->second = new_slot({Slot::Kind::constant, node.bytes, node.constant});
      return entry->second;
    }
    if (node.is_result) return new_slot({Slot::Kind::result, node.bytes});
    // The smallest that is large enough, else the largest, grown. A small value does not tie up a
    // large slot.
    auto best = idle.lower_bound(node.bytes);
    if (best == idle.end() || best->first > 16 * node.bytes) {
      if (best == idle.begin()) return new_slot({Slot::Kind::working, node.bytes});
      --best;
    }
    const int slot = best->second;
    idle.erase(best);
    slots[slot].bytes = std::max(slots[slot].bytes, node.bytes);
    return slot;
  };

  for (const Node::Kind kind : {Node::Kind::input, Node::Kind::constant}) {
    for (size_t number = 0; number < graph.nodes.size(); ++number) {
      if (graph.nodes[number].kind == kind && (kind == Node::Kind::input || !readers[number].empty())) slot_of[number] = slot_for(graph.nodes[number]);
    }
  }

  std::vector<std::vector<int>> last_read_by(graph.nodes.size());
  for (int number = 0; number < std::ssize(graph.nodes); ++number) {
    Node& node = graph.nodes[number];
    if (node.kind != Node::Kind::computed || (!node.is_result && readers[number].empty())) continue;
    const int slot = slot_of[number] = slot_for(node);
    if (slots[slot].kind == Slot::Kind::working)
      last_read_by[readers[number].back()].push_back(slot);
    std::ranges::sort(node.labels);
    node.labels.erase(std::ranges::unique(node.labels).begin(), node.labels.end());
    for (Step& step : node.steps) {
      for_each_input(step, [&](Operand& input) { input.slot = slot_of[input.slot]; });
      step.output.slot = slot;
      steps.push_back(std::move(step));
      labels.push_back(node.labels);
    }
    for (const int done : last_read_by[number]) idle.emplace(slots[done].bytes, done);
  }

  for (const Value& output : graph.outputs)
    outputs.push_back({slot_of[output.node], output.dtype, output.layout});
  for (Check& check : graph.checks)
    checks.push_back(
        {slot_of[check.offender.node], std::move(check.before), std::move(check.after)});
}

}  // namespace tilewright::graph
