#include "graph/schedule.h"

#include <map>

#include "graph/rewriting.h"

namespace tilewright::graph {

namespace {

// A working value, and the nodes that write it and last read it.
struct Life {
  Size bytes;
  int first, last;
};

int64_t larger(int64_t a, int64_t b, int /*parameter*/) { return std::max(a, b); }

void mark_open(Operand& operand) {
  constexpr int kVectorElements = 4;
  const auto is_ragged = [](Size size) {
    return size.is_open() && size.known_factor() % kVectorElements != 0;
  };
  const Layout& layout = operand.layout;
  operand.is_ragged = is_ragged(layout.offset);
  for (int axis = 0; axis < layout.rank(); ++axis) {
    const Size size = layout.shape[axis];
    const Size stride = layout.strides[axis];
    operand.open_axes |= int{size.is_open()} << axis;
    if (size.identity() != 1)
      operand.is_ragged |= is_ragged(stride.identity() == 1 ? size : stride);
  }
}

// The largest values choose first, and each takes the smallest slot that is free for all its life.
// With other sizes another may be the largest in its slot.
void share_slots(std::vector<Life> lives, std::vector<Slot>& slots, std::vector<int>& slot_of) {
  constexpr ptrdiff_t kMaxTried = 512;  // Keeps the time in proportion to the graph.
  std::ranges::stable_sort(lives, std::greater<>(),
                           [](const Life& life) { return life.bytes.hint(); });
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
    Size& bytes = slots[slot_of[life.first]].bytes;
    if (bytes.identity() != life.bytes.identity()) bytes = Size::call(larger, bytes, life.bytes);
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
  for (const Node::Kind kind : {Node::Kind::input, Node::Kind::grown}) {
    for (int number = 0; number < count; ++number) {
      if (graph.nodes[number].kind == kind)
        slot_of[number] = new_slot({Slot::Kind::input, graph.nodes[number].bytes});
    }
  }
  std::map<const Constant*, int> constant_slots;
  std::vector<Life> lives;
  std::vector<int64_t> change(count + 1);
  for (int number = 0; number < count; ++number) {
    const Node& node = graph.nodes[number];
    if (slot_of[number] >= 0 || (!node.is_result && readers[number].empty())) continue;
    if (node.constant) {
      const auto [entry, is_new] = constant_slots.try_emplace(node.constant.get());
      slot_of[number] = is_new ? entry->second =
                                     new_slot({Slot::Kind::constant, node.bytes, node.constant})
                               : entry->second;
    } else if (node.table) {
      slot_of[number] = new_slot({Slot::Kind::table, node.bytes, {}, node.table});
    } else if (node.is_result) {
      slot_of[number] =
          node.updates >= 0 ? slot_of[node.updates] : new_slot({Slot::Kind::result, node.bytes});
    } else {
      change[number] += node.bytes.hint();
      change[lives.emplace_back(node.bytes, number, readers[number].back()).last + 1] -=
          node.bytes.hint();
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
      for_each_size(step, [](Size& size) { size = size.settled(); });
      for_each_input(step, mark_open);
      mark_open(step.output);
      steps.push_back(std::move(step));
      labels.push_back(node.labels);
    }
  }

  for (const Value& output : graph.outputs)
    outputs.push_back({slot_of[output.node], output.dtype, output.layout});
  for (Check& check : graph.checks)
    checks.push_back({slot_of[check.offender.node], std::move(check.before), std::move(check.after),
                      check.size});
}

void Schedule::close(const SizeValues& sizes) {
  for (Slot& slot : slots) {
    slot.bytes = sizes(slot.bytes);
    if (!slot.table) continue;
    Table table = *slot.table;
    for (Size& size : table.sizes) size = sizes(size);
    slot.table = std::make_shared<Table>(std::move(table));
  }
  for (Step& step : steps) close_sizes(step, std::cref(sizes));
  for (Operand& output : outputs) output.layout = sizes(output.layout);
  for (ScheduledCheck& check : checks) {
    if (check.size) check.size = sizes(*check.size);
  }
}

}  // namespace tilewright::graph
