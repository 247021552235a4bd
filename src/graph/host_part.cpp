#include "graph/host_part.h"

#include "core/arithmetic.h"

namespace tilewright::graph {

namespace {

// One pass over this much costs the host less than a wait does.
constexpr int64_t kMaxHostValueBytes = kMiB;
// A larger constant is a weight, which may have left the host.
constexpr int64_t kMaxHostConstantBytes = 64 * kKiB;

// By node. Floats stay on the device, which may round them otherwise than the host.
std::vector<bool> find_host_work(const Graph& graph, const std::vector<bool>& on_host) {
  std::vector<bool> is_host_work;
  for (size_t input = 0; const Node& node : graph.nodes) {
    bool suits = node.kind == Node::Kind::input
                     ? on_host[input++]
                     : node.kind != Node::Kind::grown && !node.table && node.updates < 0;
    for (const Step& step : node.steps) {
      suits &= !is_float(step.output.dtype) && !std::holds_alternative<Matmul>(step.primitive) &&
               !std::holds_alternative<Conv>(step.primitive);
      for_each_input(step, [&](const Operand& operand) {
        suits &= is_host_work[operand.slot] && !is_float(operand.dtype);
      });
    }
    is_host_work.push_back(
        suits && node.bytes <= (node.constant ? kMaxHostConstantBytes : kMaxHostValueBytes));
  }
  return is_host_work;
}

void keep_results(Graph& graph, const std::vector<bool>& is_host_work, bool wanted) {
  for (size_t i = 0; i < graph.nodes.size(); ++i)
    graph.nodes[i].is_result &= is_host_work[i] == wanted;
  const auto is_other = [&](const Value& value) { return is_host_work[value.node] != wanted; };
  std::erase_if(graph.outputs, is_other);
  std::erase_if(graph.checks, [&](const Check& check) { return is_other(check.offender); });
}

}  // namespace

std::optional<HostPart> split_off_host_part(Graph& graph, const std::vector<bool>& on_host) {
  const std::vector<bool> is_host_work = find_host_work(graph, on_host);
  std::vector<bool> outputs;
  for (const Value& output : graph.outputs) outputs.push_back(is_host_work[output.node]);
  if (std::ranges::count(outputs, true) == 0) return std::nullopt;
  HostPart part{graph, std::move(outputs)};
  keep_results(part.graph, is_host_work, true);
  keep_results(graph, is_host_work, false);
  return part;
}

}  // namespace tilewright::graph
