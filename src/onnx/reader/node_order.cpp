// ONNX wants each node listed after those that it reads. ONNX Runtime sorts them itself, and so its
// own float16 converter, among other tools, writes them in any order.
#include <set>
#include <unordered_map>

#include "onnx/reader/file.h"

namespace tilewright::onnx {

namespace {

using Names = std::vector<std::string_view>;

// Its inputs, and what its subgraphs take from around them.
Names names_read_by(const FileNode& node) {
  Names names(node.inputs.begin(), node.inputs.end());
  for (const auto& [name, attribute] : node.attributes) {
    const auto* held = std::get_if<Subgraph>(&attribute);
    if (!held) continue;
    const FileGraph& graph = **held;
    std::set<std::string_view> own;
    for (const ValueInfo& input : graph.inputs) own.insert(input.name);
    for (const auto& entry : graph.initializers) own.insert(entry.first);
    for (const FileNode& inner : graph.nodes) {
      for (const std::string_view wanted : names_read_by(inner)) {
        if (!own.contains(wanted)) names.push_back(wanted);
      }
      own.insert(inner.outputs.begin(), inner.outputs.end());
    }
    for (const ValueInfo& output : graph.outputs) {
      if (!own.contains(output.name)) names.emplace_back(output.name);
    }
  }
  return names;
}

// Of several constants with one name, ONNX Runtime takes the last, and a node before an
// initializer.
void drop_shadowed_constants(FileGraph& graph) {
  std::set<std::string> later;
  std::vector<FileNode> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->op_type == "Constant" && node->domain.empty() && node->outputs.size() == 1) {
      if (!later.insert(node->outputs[0]).second) continue;
      graph.initializers.erase(node->outputs[0]);
    }
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

}  // namespace

// Depth first, so that a list that is in order stays as it is.
void put_in_order(FileGraph& graph) {
  drop_shadowed_constants(graph);
  std::unordered_map<std::string_view, size_t> writers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) {
      if (!name.empty()) writers.emplace(name, i);
    }
  }
  std::vector<size_t> order;
  std::vector<bool> is_met(graph.nodes.size());
  std::vector<std::pair<size_t, Names>> path;  // Each with the names that it has yet to follow.
  const auto meet = [&](size_t node) {
    if (!is_met[node]) path.emplace_back(node, names_read_by(graph.nodes[node]));
    is_met[node] = true;
  };
  for (size_t root = 0; root < graph.nodes.size(); ++root) {
    for (meet(root); !path.empty();) {
      auto& [node, names] = path.back();
      if (names.empty()) {
        order.push_back(node);
        path.pop_back();
        continue;
      }
      const auto writer = writers.find(names.back());
      names.pop_back();
      if (writer != writers.end()) meet(writer->second);
    }
  }
  std::vector<FileNode> sorted;
  sorted.reserve(order.size());
  for (const size_t node : order) sorted.push_back(std::move(graph.nodes[node]));
  graph.nodes = std::move(sorted);
}

}  // namespace tilewright::onnx
