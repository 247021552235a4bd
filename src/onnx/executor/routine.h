// A model as a flat list of lines over numbered registers. Functions are inlined, and If, Loop and
// Scan become jumps.
#pragma once

#include "onnx/operators/registry.h"

namespace tilewright::onnx {

struct Line {
  enum class Kind : uint8_t {
    apply,
    move,    // Each output takes its input, all at once.
    append,  // Its second input joins the list in its first, which is its output too.
    jump,
    jump_unless,     // Its input is true.
    grow_kv_caches,  // See Routine::kv_caches.
  };
  Kind kind;
  std::string name;  // Of the node that it comes from, such as `Conv "stem/conv"`.
  std::vector<int> inputs = {}, outputs = {};  // -1 leaves one out.
  size_t target = 0;
  const Operator* row = nullptr;
  FileNode node = {};
  int64_t opset = 0;
  bool ends_segment = false;  // It works out a length that changes at every run, which the lines
                              // after it need not know.
};

struct Register {
  std::optional<StoredTensor> constant = {};
  bool is_default = false;  // The constant stands unless a run is given another value.
  // Its value matters on reaching a line from `first` to `last`.
  size_t first = SIZE_MAX, last = 0;
};

// A KV cache that comes in as an input and leaves, longer, as an output.
struct KvCache {
  static constexpr int kPositions = 2;  // The axis, of [batch, heads, positions, features].

  int past;  // The register, which is also the input's number.
  size_t output;
};

struct Routine {
  std::vector<ValueInfo> inputs, outputs;
  std::vector<ValueInfo> optional_inputs;
  std::vector<int> optional_registers;
  std::vector<Line> lines;
  std::vector<Register> registers;    // The inputs come first.
  std::vector<int> output_registers;  // -1 for a cache, or an output that is not wanted.
  int entropy = -1;  // The register that random operators draw from, if there are any.
  // A `grow_kv_caches` line takes the queries, the last positions and the total length. It replaces
  // each cache with one that has room, whose shape seldom changes and which attention updates in
  // place, and gives the number of new positions.
  std::vector<KvCache> kv_caches;

  bool is_live(int number, size_t line) const {
    return registers[number].first <= line && line <= registers[number].last;
  }
};

// Throws if the model is malformed, or lists everything in it that `device` cannot run. Random
// operators with no seed of their own take theirs from `seed`.
Routine flatten(const File& file, const Backend& device, uint32_t seed);

// The same, without the work that the wanted outputs do not need.
Routine pruned(Routine routine, const std::vector<bool>& is_wanted);

}  // namespace tilewright::onnx
