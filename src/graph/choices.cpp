#include "graph/choices.h"

#include "core/text.h"
#include "primitive/problem.h"

namespace tilewright::graph {

namespace {

// A variant's name but for the numbers that follow from the exact sizes.
std::string kind_of_variant(const std::string& name) {
  if (name.starts_with("box")) return name.substr(name.rfind("threads") % name.size());
  return name.ends_with("splits=1") ? name : name.substr(0, name.find("splits="));
}

}  // namespace

std::string Choices::variant_for(const Step& step, const Backend& backend) const {
  if (seen) seen->push_back(step);
  if (!forced.empty()) {
    for (const std::string& variant : backend.variants(step)) {
      if ((variant + " ").find(forced + " ") != std::string::npos) return variant;
    }
  }
  if (tuned.empty()) return {};
  auto found = tuned.find(class_signature_of(step));
  if (found == tuned.end()) found = tuned.find(signature_of(step));
  if (found == tuned.end() || found->second.empty()) return {};
  const std::string& winner = found->second;
  if (winner.starts_with("like ") && !backend.is_host()) return winner;
  std::string nearest;
  for (const std::string& variant : backend.variants(step)) {
    if (variant == winner) return variant;
    if (nearest.empty() && kind_of_variant(variant) == kind_of_variant(winner)) nearest = variant;
  }
  return nearest;
}

std::string class_signature_of(const Step& step) {
  std::string signature =
      text("class {} {}+{}", step.name(), step.prologue.code.size(), step.epilogue.code.size());
  for (const Operand& operand : operands_of(step)) {
    Dims shape = operand.layout.shape;
    int contiguous = -1;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const bool is_open = (operand.open_axes >> axis & 1) != 0;
      int64_t end = is_open && shape[axis] > 1 ? 4 : 1;
      while (end < shape[axis]) end *= is_open ? 8 : 2;
      shape[axis] = end;
      if (end > 1 && operand.layout.strides[axis] == 1) contiguous = axis;
    }
    signature += text(" {}{}/{}", operand.dtype, shape, contiguous);
  }
  return signature;
}

std::string signature_of(const Step& step) {
  std::string signature =
      text("{} {}+{}", step.name(), step.prologue.code.size(), step.epilogue.code.size());
  for (const Operand& operand : operands_of(step)) {
    signature += text(" {}{}/{}", operand.dtype, operand.layout.shape, operand.layout.strides);
  }
  return signature;
}

}  // namespace tilewright::graph
