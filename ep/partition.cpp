#include "partition.h"

#include <unordered_map>

#include "api/model_state.h"
#include "translation.h"

namespace tilewright::ep {

namespace {

// Only these can pass between ONNX Runtime and us. Sequences, optional values and 4-bit integers
// must stay inside a part.
bool is_plain_tensor(Ort::ConstValueInfo value) {
  return onnx::dtype_for(element_code(value).value_or(0)).has_value();
}

bool is_fixed(Ort::ConstValueInfo value) {
  if (value.IsConstantInitializer()) return true;
  const auto shape = declared(value).shape;
  return is_plain_tensor(value) && shape &&
         std::ranges::all_of(*shape, [](const Dimension& size) { return size.index() == 0; });
}

void require_types(const std::vector<Ort::ConstValueInfo>& values, const Device& device) {
  for (const Ort::ConstValueInfo& value : values) {
    const auto code = element_code(value);
    if (!code || onnx::packed_type_for(*code)) continue;
    const auto dtype = onnx::dtype_for(*code);
    if (!dtype) fail("the element type {} is not supported", onnx::type_name(*code));
    if (!detail::Access::state(device).backend->supports(*dtype))
      fail("{} has no {}", device.info().id, *dtype);
  }
}

// Loads the node as a model of its own. Where its shapes are fixed it is planned too, which finds
// what only a first run would.
std::optional<std::string> refusal_of(Ort::ConstNode node, const onnx::Opsets& opsets,
                                      const Device& device) try {
  const auto reads = reads_of(node);
  const auto writes = writes_of(node);
  require_types(reads, device);
  require_types(writes, device);
  const bool can_plan = node.GetSubgraphs().empty() && std::ranges::all_of(reads, is_fixed) &&
                        std::ranges::all_of(writes, is_plain_tensor);
  detail::ModelState model(
      model_of({&node, 1}, writes, opsets, can_plan ? Constants::copied : Constants::fed),
      detail::Access::state(device));
  if (can_plan) model.plan({});
  return std::nullopt;
} catch (const Error& error) {
  return error.what();
} catch (const Ort::Exception& error) {
  return error.what();
}

// The nodes of a graph, which ONNX Runtime lists in order, and the values that join them.
class Claims {
 public:
  explicit Claims(Ort::ConstGraph graph) {
    std::unordered_map<std::string, size_t> producers;
    const auto producer_of = [&](Ort::ConstValueInfo value) {
      const auto found = producers.find(value.GetName());
      return found == producers.end() ? kOutside : found->second;
    };
    for (const Ort::ConstNode& node : graph.GetNodes()) {
      for (const Ort::ConstValueInfo& value : reads_of(node)) {
        if (!value.IsConstantInitializer())
          edges_.push_back({producer_of(value), nodes.size(), value});
      }
      for (const Ort::ConstValueInfo& value : writes_of(node))
        producers[value.GetName()] = nodes.size();
      nodes.push_back({node});
    }
    for (const Ort::ConstValueInfo& value : graph.GetOutputs())
      edges_.push_back({producer_of(value), kOutside, value});
  }

  // A path that leaves our nodes and comes back reaches a later part. So no part waits on itself.
  void number_parts() {
    for (Claim& claim : nodes) claim.part = 0;
    for (const auto& [from, to, value] : edges_) {
      if (from == kOutside || to == kOutside) continue;
      nodes[to].part = std::max(nodes[to].part, nodes[from].part + (is_ours(from) && !is_ours(to)));
    }
  }

  // Gives up the nodes at both ends of each value that would cross a border and cannot. Returns
  // whether there were any.
  bool mend_borders() {
    bool has_changed = false;
    for (const auto& [from, to, value] : edges_) {
      const bool is_inside = is_ours(from) && is_ours(to) && nodes[from].part == nodes[to].part;
      if (is_inside || is_plain_tensor(value)) continue;
      for (const size_t end : {from, to}) {
        if (!is_ours(end)) continue;
        nodes[end].refusal = text(
            "\"{}\" would pass to or from ONNX Runtime, and so must be a tensor of 8 bits or more",
            value.GetName());
        has_changed = true;
      }
    }
    return has_changed;
  }

  struct Claim {
    Ort::ConstNode node;
    std::optional<std::string> refusal = {};
    int part = 0;
  };
  std::vector<Claim> nodes;

 private:
  static constexpr size_t kOutside = SIZE_MAX;
  struct Edge {
    size_t from, to;
    Ort::ConstValueInfo value;
  };

  bool is_ours(size_t node) const { return node != kOutside && !nodes[node].refusal; }

  std::vector<Edge> edges_;  // In the order of their readers.
};

}  // namespace

Partition partition(Ort::ConstGraph graph, const Device& device) {
  const onnx::Opsets opsets = opsets_of(graph);
  // The bodies of an If or a Loop are offered before it is. It is better to take the whole.
  if (const Ort::ConstNode parent = graph.GetParentNode();
      parent && !refusal_of(parent, opsets, device))
    return {};

  Claims claims(graph);
  for (Claims::Claim& claim : claims.nodes) {
    const std::string owner = claim.node.GetEpName();
    claim.refusal =
        owner.empty() ? refusal_of(claim.node, opsets, device) : text("{} has taken it", owner);
  }
  do {
    claims.number_parts();
  } while (claims.mend_borders());

  Partition result;
  std::map<int, std::vector<Ort::ConstNode>> parts;
  for (const auto& [node, refusal, part] : claims.nodes) {
    if (refusal) {
      result.refusals.push_back(
          text("{} \"{}\": {}", node.GetOperatorType(), node.GetName(), *refusal));
    } else {
      parts[part].push_back(node);
    }
  }
  for (auto& part : parts) result.parts.push_back(std::move(part.second));
  return result;
}

}  // namespace tilewright::ep
