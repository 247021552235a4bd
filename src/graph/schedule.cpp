#include "graph/schedule.h"

#include <map>

#include "graph/rewriting.h"

namespace tilewright::graph {

namespace {

// A working value, and the nodes that write it and last read it.
struct Life {
  int64_t bytes;
  int first, last;
};

// The largest values choose first, so no slot ever grows, and each takes the smallest slot that is
// free for all its life.
void share_slots(std::vector<Life> lives, std::vector<Slot>& slots, std::vector<int>& slot_of) {
  constexpr ptrdiff_t kMaxTried = 512;  // Keeps the time in proportion to the graph.
  std::ranges::stable_sort(lives, std::greater<>(), &Life::bytes);
  std::vector<std::map<int, int>> tenants;  // From last to first.
  for (const Life& life : lives) {
    const auto is_free = [&](const std::map<int, int>& taken) {
      const auto next = taken.lower_bound(life.first);
      return next == taken.end() || next->second > life.last;
    };
    const auto last = tenants.rbegin() + std::min(std::ssize(tenants), kMaxTried);
    auto found = std::find_if(tenants.rbegin(), last, is_free);
    if (found == last) {
      tenants.emplace_back();
      slots.push_back({Slot::Kind::working, life.bytes});
      found = tenants.rbegin();
    }
    found->emplace(life.last, life.first);
    slot_of[life.first] = static_cast<int>(std::ssize(slots) - 1 - (found - tenants.rbegin()));
  }
}

}  // namespace

Schedule::Schedule(Graph&& graph) {
  const Readers readers = find_readers(graph);
  const int count = static_cast<int>(graph.nodes.size());
  std::vector<int> slot_of(count, -1);
  const auto new_slot = [&](Slot slot) {
    slots.push_back(std::move(slot));
    return static_cast<int>(slots.size()) - 1;
  };
  for (int number = 0; number < count; ++number) {
    if (graph.nodes[number].kind == Node::Kind::input)
      slot_of[number] = new_slot({Slot::Kind::input, graph.nodes[number].bytes});
  }
  std::map<const Constant*, int> constant_slots;
  std::vector<Life> lives;
  std::vector<int64_t> change(count + 1);
  for (int number = 0; number < count; ++number) {
    const Node& node = graph.nodes[number];
    if (node.kind == Node::Kind::input || (!node.is_result && readers[number].empty())) continue;
    if (node.constant) {
      const auto [entry, is_new] = constant_slots.try_emplace(node.constant.get());
      slot_of[number] = is_new ? entry->second =
                                     new_slot({Slot::Kind::constant, node.bytes, node.constant})
                               : entry->second;
    } else if (node.is_result) {
      slot_of[number] =
          node.updates >= 0 ? slot_of[node.updates] : new_slot({Slot::Kind::result, node.bytes});
    } else {
      change[number] += node.bytes;
      change[lives.emplace_back(node.bytes, number, readers[number].back()).last + 1] -= node.bytes;
    }
  }
  share_slots(std::move(lives), slots, slot_of);

  int64_t alive = 0;
  for (int number = 0; number < count; ++number) {
    most_alive = std::max(most_alive, alive += change[number]);
    if (slot_of[number] < 0) continue;
    Node& node = graph.nodes[number];
    std::ranges::sort(node.labels);
    node.labels.erase(std::ranges::unique(node.labels).begin(), node.labels.end());
    for (Step& step : node.steps) {
      for_each_input(step, [&](Operand& input) { input.slot = slot_of[input.slot]; });
      step.output.slot = slot_of[number];
      steps.push_back(std::move(step));
      labels.push_back(node.labels);
    }
  }

  for (const Value& output : graph.outputs)
    outputs.push_back({slot_of[output.node], output.dtype, output.layout});
  for (Check& check : graph.checks)
    checks.push_back(
        {slot_of[check.offender.node], std::move(check.before), std::move(check.after)});
}

}  // namespace tilewright::graph
