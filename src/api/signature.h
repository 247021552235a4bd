// Holds a run's inputs to what the model declares.
#pragma once

#include "core/dims.h"
#include "tilewright/model.h"

namespace tilewright::detail {

// Such as "int64 [batch, 128]".
std::string describe(const ValueInfo& info);

// Throws for a name that is not among them. `role` is "input" or "output".
size_t place_of(const std::vector<ValueInfo>& values, const std::string& name,
                std::string_view role);

// Throws, saying what the model wants, unless the type, the rank and the fixed sizes match. Named
// sizes are left to the operators, since exporters often reuse a name for sizes that differ.
void require_match(const ValueInfo& input, DType dtype, const Dims& shape);

// A shape for every input, by the rule of Model::explain.
std::vector<Dims> complete_shapes(const std::vector<ValueInfo>& inputs, const Model::Shapes& given);

}  // namespace tilewright::detail
