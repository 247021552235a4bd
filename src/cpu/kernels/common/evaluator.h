// Runs a formula over a patch of elements, one instruction at a time. A patch is small enough that
// its values stay in L1, and large enough that interpreting costs nothing.
#pragma once

#include <array>
#include <vector>

#include "cpu/kernels/copy/loops.h"
#include "cpu/kernels/elementwise/loops.h"

namespace tilewright::cpu {

// A formula's operands in order, and then its result, if it has one.
using Patches = std::array<Patch, kMaxInputs + 1>;

class Evaluator {
 public:
  // The elements that a value may take in the evaluator's own memory.
  static constexpr int64_t kCapacity = 1024;

  Evaluator(const Formula& formula, DType output);

  // Whether the formula only reads an operand of a compute type.
  bool is_plain() const {
    return nodes_.size() == 1 && nodes_[0].dtype == type_ && nodes_[0].op != Op::constant;
  }

  // The values, until this thread next evaluates anything. The extent must fit the capacity.
  View read(const Patches& inputs, Extent extent) const;
  // Of any extent.
  void write(const Patches& inputs, const Patch& output, Extent extent, bool streams = false) const;

 private:
  struct Node {
    Op op;
    DType dtype;  // For an input, as it is stored.
    std::array<int, 3> arguments;
    int patch = 0;
    int place = 0;  // In the evaluator's memory.
    ArithmeticLoop loop = nullptr;
    ConvertLoop load = nullptr;
    alignas(kLineBytes) std::array<std::byte, kLineBytes> constant{};  // Or a loop's parameters.
  };
  struct State;

  View input(int number, State& state, const Patch& patch, Extent extent, bool is_flat) const;
  // The last instruction writes to `target` if that has data.
  View evaluate(State& state, const Patches& inputs, Extent extent, Patch target) const;
  Prefetcher prepare_to_stream(const Patches& inputs, const Patch& output, Extent extent) const;
  // Streams if there is an `ahead`.
  void store(const View& values, const Patch& output, Extent extent, const Prefetcher* ahead) const;

  std::vector<Node> nodes_;
  std::vector<int> needed_, loaded_;  // Numbers of nodes.
  int places_ = 0;
  bool has_one_loop_ = false;
  DType type_, output_;
  ArithmeticLoop to_bytes_ = nullptr;  // The last instruction and the store in one, if it can be.
  ConvertLoop store_;
  StreamLoop stream_;
};

}  // namespace tilewright::cpu
