#include "api/signature.h"

#include "core/text.h"

namespace tilewright::detail {

std::string describe(const ValueInfo& info) {
  if (!info.shape) return text("{} of any shape", info.dtype);
  std::vector<std::string> sizes;
  for (const Dimension& dimension : *info.shape) {
    sizes.push_back(std::visit([](const auto& size) { return text("{}", size); }, dimension));
    if (sizes.back().empty()) sizes.back() = "?";
  }
  return text("{} [{}]", info.dtype, join(sizes));
}

size_t place_of(const std::vector<ValueInfo>& values, const std::string& name,
                std::string_view role) {
  const auto found = std::ranges::find(values, name, &ValueInfo::name);
  if (found != values.end()) return found - values.begin();
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const ValueInfo& value : values) names.push_back(text("\"{}\"", value.name));
  fail("the model has no {} \"{}\"; it has {}", role, name, names.empty() ? "none" : join(names));
}

void require_match(const ValueInfo& input, DType dtype, const Dims& shape) {
  // Programs written for ONNX Runtime often give a scalar as a list of one.
  if (dtype == input.dtype && input.shape && input.shape->empty() && shape.product() == 1) return;
  bool matches = dtype == input.dtype && (!input.shape || std::ssize(*input.shape) == shape.size());
  for (int axis = 0; matches && input.shape && axis < shape.size(); ++axis) {
    const auto* fixed = std::get_if<int64_t>(&(*input.shape)[axis]);
    matches = !fixed || *fixed == shape[axis];
  }
  if (!matches)
    fail("input \"{}\" is {} {}; the model wants {}", input.name, dtype, shape, describe(input));
}

std::vector<Dims> complete_shapes(const std::vector<ValueInfo>& inputs,
                                  const Model::Shapes& given) {
  std::map<std::string, int64_t> named;
  for (const auto& [name, shape] : given) {
    const ValueInfo& input = inputs[place_of(inputs, name, "input")];
    require_match(input, input.dtype, shape);
    for (size_t axis = 0; input.shape && axis < shape.size(); ++axis) {
      const auto* label = std::get_if<std::string>(&(*input.shape)[axis]);
      if (label && !label->empty()) named[*label] = shape[axis];
    }
  }
  std::vector<Dims> shapes;
  for (const ValueInfo& input : inputs) {
    Dims& shape = shapes.emplace_back();
    if (given.contains(input.name)) {
      shape = given.at(input.name);
    } else if (input.shape) {
      for (const Dimension& dimension : *input.shape) {
        const auto* label = std::get_if<std::string>(&dimension);
        shape.push_back(label ? named.try_emplace(*label, 1).first->second
                              : std::get<int64_t>(dimension));
      }
    } else {
      fail("input \"{}\" declares no shape, so one must be given", input.name);
    }
    checked_bytes(shape, size_of(input.dtype));
  }
  return shapes;
}

}  // namespace tilewright::detail
