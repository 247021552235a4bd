// A graph as a list of steps over few buffers, which values share when their lives do not overlap.
// It is the same for every device.
#pragma once

#include "core/size_table.h"
#include "graph/graph.h"

namespace tilewright::graph {

// WebGPU forbids reading and writing one buffer in a dispatch even at different offsets, so values
// share whole buffers and never an arena.
struct Slot {
  enum class Kind : uint8_t { input, constant, table, working, result };
  Kind kind;
  Size bytes;
  std::shared_ptr<Constant> constant = {};
  std::shared_ptr<const Table> table = {};
};

struct Schedule {
  struct ScheduledCheck {
    int slot;
    std::string before, after;
    std::optional<Size> size;
  };

  std::vector<Slot> slots;  // The inputs come first.
  std::vector<Step> steps;
  std::vector<std::vector<int>> labels;  // Of each step, in order.
  std::vector<Operand> outputs;
  std::vector<ScheduledCheck> checks;
  // The bytes of working values at one time, which the working slots cannot go below.
  int64_t most_alive = 0;

  explicit Schedule(Graph&& graph);
  // Leaves it with these sizes alone.
  void close(const SizeValues& sizes);
};

}  // namespace tilewright::graph
