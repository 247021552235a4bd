// A part of a routine, lowered for the shapes at hand. It ends with the routine, or where the
// host must see a value before it can go on: a size that depends on data, or a condition.
#pragma once

#include "graph/plan.h"
#include "onnx/executor/routine.h"

namespace tilewright::onnx {

// A tensor between segments.
struct Held {
  graph::Array array;
  std::shared_ptr<graph::Constant> constant = {};  // In place of the array's buffer.
  // The same bytes, which can be read with no wait. The array then has no buffer until the device
  // needs one.
  std::shared_ptr<Buffer> on_host = {};
};

using RegisterFile = std::map<int, std::vector<Held>>;

// Where a run has got to.
struct Progress {
  size_t line = 0;
  RegisterFile registers = {};
  std::vector<Held> answers = {};  // To the questions of that line so far.
};

struct Segment {
  // A view of a constant, of one of the plan's inputs, or of one of its outputs.
  struct Source {
    Held view;
    int input = -1, output = -1;
  };

  struct Write {
    int number;
    bool appends;  // To what the register holds, on which the segment need not then depend.
    std::vector<Source> sources = {};
  };

  // The segment depends on nothing but these registers and the answers. Their arrays are the plan's
  // inputs.
  std::vector<int> reads;
  std::vector<Write> writes;
  // Keeps the constants that it read, whose addresses identify it.
  std::vector<std::shared_ptr<graph::Constant>> known;
  size_t last = 0, next = 0;  // The last line that it finished, and the one to go on from.
  int64_t length = 0;         // In lines.
  bool is_final = false;      // The plan's outputs are the model's, but for its caches.
  std::optional<Source> question;
  int questioned_register = -1;  // The one that holds just that value, and can become a constant.
  std::optional<graph::Plan> plan;
  std::optional<graph::Plan> host_plan;  // See graph/host_part.h.
  std::vector<bool> host_outputs;        // With that, which outputs are its own.
};

// The inputs of a segment's plans.
template <class AnyProgress>
auto inputs_of(const Segment& segment, AnyProgress& progress) {
  std::vector<decltype(progress.answers.data())> inputs;
  for (const int number : segment.reads) {
    const auto found = progress.registers.find(number);
    if (found == progress.registers.end()) continue;
    for (auto& held : found->second) {
      if (!held.constant) inputs.push_back(&held);
    }
  }
  return inputs;
}

// Lowers at most `limit` lines into the empty `graph`.
Segment lower_segment(const Routine& routine, const Progress& progress, graph::Graph& graph,
                      Target target, int64_t limit);

}  // namespace tilewright::onnx
