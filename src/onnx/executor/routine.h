// A model as a flat list of lines over numbered registers. Functions are inlined, and If, Loop and
// Scan become jumps.
#pragma once

#include "onnx/executor/held.h"
#include "onnx/operators/registry.h"

namespace tilewright::onnx {

struct Line {
  enum class Kind : uint8_t {
    apply,
    move,         // Each output takes its input, all at once.
    append,       // Its second input joins the list in its first, which is its output too.
    jump,         // One that ends a loop has the number of rounds as its input, if there is one.
    jump_unless,  // Its input is true.
  };
  Kind kind;
  std::string name;  // Of the node that it comes from, such as `Conv "stem/conv"`.
  std::vector<int> inputs = {}, outputs = {};  // -1 leaves one out.
  size_t target = 0;
  const Operator* row = nullptr;
  FileNode node = {};
  int64_t opset = 0;
  bool may_grow = false;  // What it appends to a cache is returned.
};

struct Register {
  std::optional<StoredTensor> constant = {};
  bool is_default = false;  // The constant stands unless a run is given another value.
  Role role = Role::plain;
  bool is_stack = false;  // A loop appends to it along its first axis, and it then is one tensor.
  bool is_cache_slack = false;  // See cache_slack_operator.
  // Its value matters on reaching a line from `first` to `last`.
  size_t first = SIZE_MAX, last = 0;
};

struct Routine {
  std::vector<ValueInfo> inputs, outputs;
  std::vector<ValueInfo> optional_inputs;
  std::vector<int> optional_registers;
  std::vector<Line> lines;
  std::vector<Register> registers;    // The inputs come first.
  std::vector<int> output_registers;  // -1 for an output that is not wanted.
  int entropy = -1;  // The register that random operators draw from, if there are any.
  bool has_caches = false;

  bool is_live(int number, size_t line) const {
    return registers[number].first <= line && line <= registers[number].last;
  }
};

// A bit for each axis whose size the declaration leaves to each run.
uint32_t open_axes(const ValueInfo& declared);

// Throws if the model is malformed, or lists everything in it that `device` cannot run. Random
// operators with no seed of their own take theirs from `seed`.
Routine flatten(const File& file, const Backend& device, uint32_t seed);

// The same, without the work that the wanted outputs do not need.
Routine pruned(Routine routine, const std::vector<bool>& is_wanted);

}  // namespace tilewright::onnx
