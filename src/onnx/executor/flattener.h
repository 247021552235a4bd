// Writes the lines of a routine. `flatten.cpp` walks graphs and functions, and
// `flatten_control.cpp` spells out control flow.
#pragma once

#include <unordered_map>

#include "onnx/executor/routine.h"

namespace tilewright::onnx {

using Registers = std::vector<int>;

// The names that a graph can see.
struct Scope {
  const Scope* outer;
  const Opsets& opsets;
  const Attributes& arguments;  // Of the function that it is in.
  std::unordered_map<std::string_view, int> names = {};
};

class Flattener {
 public:
  Flattener(const File& file, const Backend& device, uint32_t seed)
      : file_(file), device_(device), seed_(seed), refusals_(file.refusals) {}
  Routine finish() &&;

 private:
  using Body = std::function<Registers(const Registers&)>;

  Registers add_graph(const FileGraph& graph, Scope scope, const Registers& inputs);
  Registers add_node(FileNode node, const Scope& scope, Registers inputs);
  void check(const FileNode& node, int64_t opset);
  void check_type(const std::string& holder, DType dtype);
  void refuse(std::string reason) { refusals_.push_back({name_, std::move(reason)}); }
  void spend(int64_t nodes, int64_t bytes);
  void add_cache_slack(Registers& inputs);
  void find_kv_caches();
  void find_lifetimes();

  Registers fresh(size_t count);
  int constant(const StoredTensor& tensor);
  int constant(int64_t value, DType dtype = DType::i64);
  size_t add(Line::Kind kind, Registers inputs = {}, Registers outputs = {});
  // A standard operator of the current opset.
  int apply(std::string op_type, Registers inputs, Attributes attributes = {});

  Registers add_control(const FileNode& node, const Scope& scope, const Registers& inputs);
  Registers add_if(int condition, size_t outputs, const Body& then, const Body& otherwise);
  // `body` takes the count, the condition and the state. It gives the condition, the state, and
  // values to list. Those are stacked, unless they are for sequences.
  Registers add_loop(int limit, int condition, const Registers& state, size_t lists,
                     const Body& body, bool stacks = true);
  Registers add_scan(const Settings& node, const Registers& inputs, const FileGraph& graph,
                     const Body& body);
  bool append_in_place(size_t head, int list, const Registers& next, size_t place);
  int with_declared_rank(int single, const ValueInfo& declared);
  int add_stack(int list, const ValueInfo& element, int64_t axis);

  const File& file_;
  const Backend& device_;
  uint32_t seed_;
  std::vector<Refusal> refusals_;
  Routine routine_;
  std::string name_;  // Of the node in hand.
  int nesting_ = 0;
  int64_t nodes_ = 0, bytes_ = 0;
  std::map<Registers, int> slacks_;  // By the lengths, for the graph in hand.
};

}  // namespace tilewright::onnx
