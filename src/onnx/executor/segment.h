// A part of a routine, lowered for every shape that passes its guards. It ends with the routine, or
// where the host must see a value before it can go on: a size that depends on data, or a condition.
#pragma once

#include "graph/plan.h"
#include "onnx/executor/routine.h"

namespace tilewright::onnx {

using RegisterFile = std::map<int, std::vector<Held>>;

// Where a run has got to.
struct Progress {
  size_t line = 0;
  RegisterFile registers = {};
  std::vector<Held> answers = {};  // To the questions of that line so far.
};

struct Segment {
  // A view of a constant, of one of the plan's inputs, of one that has grown, or of an output; or a
  // list of sizes. The view's layout may be open.
  struct Source {
    Held view;
    int input = -1, growth = -1, output = -1;
    std::vector<Size> elements = {};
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
  bool is_final = false;
  std::vector<Source> outputs;  // Of the model, if it is final, and if they are wanted.
  std::vector<graph::Growth> growths;
  size_t results = 0;  // The outputs of its plans.
  SizeTable sizes;
  std::optional<Source> question;
  int questioned_register = -1;  // The one that holds just that value, and can become a constant.
  std::unique_ptr<graph::Plan> plan;
  std::unique_ptr<graph::Plan> host_plan;  // See graph/host_part.h.
  std::vector<bool> host_outputs;          // With that, which outputs are its own.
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

// Lowers at most `limit` lines into the empty `graph` and `segment`. `opener` writes to the sizes
// of the latter.
void lower_segment(const Routine& routine, const Progress& progress, graph::Graph& graph,
                   Segment& segment, Opener& opener, Target target, int64_t limit);

}  // namespace tilewright::onnx
