// A tensor between segments, and which of its sizes a segment must not take as fixed.
#pragma once

#include "core/size_table.h"
#include "graph/graph.h"
#include "graph/plan_cache.h"

namespace tilewright::onnx {

// The masks have a bit for each axis or element.
struct Openness {
  uint32_t shape = 0, strides = 0, elements = 0;
  bool offset = false;

  // A model's input, whose declaration leaves these axes open.
  static Openness of_input(const Layout& layout, uint32_t axes);
  static Openness of(const Layout& layout);
};

struct Held {
  graph::Array array;
  std::shared_ptr<graph::Constant> constant = {};  // In place of the array's buffer.
  // The same bytes, which can be read with no wait. The array then has no buffer until the device
  // needs one.
  std::shared_ptr<Buffer> on_host = {};
  Openness open = {};
  // Those of a constant that has open ones, as graph/size_lists.h has them.
  std::vector<int64_t> elements = {};
};

// What a register is for, where that changes how its sizes are opened.
enum class Role : uint8_t {
  plain,
  carried,  // A loop's state, which passes through every value.
  cache,    // It may grow in place, so its strides say nothing of its shape.
};

// Takes the tensors that a segment reads, in order, and parts them into the key that the segment is
// kept under and the symbols of its sizes. Open sizes that are equal are one symbol. Those of 0 and
// 1 are not open, since they change what broadcasts and which work there is.
class Opener {
 public:
  // With a writer, it also makes their values in `graph`.
  explicit Opener(const void* owner, SizeTable::Writer* writer = nullptr)
      : key(owner), writer_(writer) {}

  void note(const Held& held, Role role) { describe(held, role); }
  graph::Value value_for(const Held& held, Role role, graph::Graph& graph);

  graph::PlanKey key;
  std::vector<int64_t> symbols;

 private:
  // Symbols of different kinds are equal only by chance.
  enum class Kind : uint8_t { length, stride, alone };

  Size open(int64_t value, bool is_open, Kind kind);
  Size open_stride(int64_t value, bool is_open);
  Layout describe(const Held& held, Role role);

  SizeTable::Writer* writer_;
  std::vector<Kind> kinds_;  // By symbol.
  std::vector<Size> sizes_;
  std::vector<Size> elements_;  // Of the last tensor.
};

}  // namespace tilewright::onnx
