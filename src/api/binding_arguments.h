// The plain arguments with which other languages call the operations. tools/bindings has the table
// from which the build writes `bindings.h`, and their own functions.
#pragma once

#include <tuple>

#include "tilewright/tilewright.h"

namespace tilewright::bindings {

using Argument = std::variant<Tensor, int64_t, double>;

inline TensorOrNumber weak(const Argument& argument) {
  return std::visit([](const auto& value) { return TensorOrNumber(value); }, argument);
}

using Ranges = std::vector<std::tuple<Axis, Axis, int64_t>>;

inline std::vector<Slice> slices_of(const Ranges& ranges) {
  std::vector<Slice> slices;
  for (const auto& [start, stop, step] : ranges) slices.push_back({start, stop, step});
  return slices;
}

}  // namespace tilewright::bindings
