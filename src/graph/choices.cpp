#include "graph/choices.h"

#include "core/text.h"
#include "primitive/problem.h"

namespace tilewright::graph {

std::string Choices::variant_for(const Step& step, const Backend& backend) const {
  if (seen) seen->push_back(step);
  if (forced.empty() && tuned.empty()) return {};
  const auto winner = tuned.find(signature_of(step));
  if (forced.empty() && winner == tuned.end()) return {};
  for (const std::string& variant : backend.variants(step)) {
    if (forced.empty() ? variant == winner->second
                       : (variant + " ").find(forced + " ") != std::string::npos)
      return variant;
  }
  return {};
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
