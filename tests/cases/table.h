// The table of kernel cases. Every case runs on every device.
#pragma once

#include <limits>
#include <span>

#include "core/dims.h"
#include "core/dtype.h"
#include "core/text.h"
#include "reference/loops.h"

namespace tilewright::testing {

using reference::Array;
using reference::Expected;
using reference::Real;
using Inputs = std::span<const Tensor>;

struct Case {
  std::string name;
  std::vector<Array> inputs;
  std::function<Tensor(Inputs, const Out&)> run;
  std::function<Expected(const std::vector<Array>&)> expect;
  // Otherwise only the default runs, since a software GPU takes long to compile each.
  bool every_variant = true;
  // How many elements past an aligned address each tensor starts.
  int skew = 0;
};

using Visit = std::function<void(const Case&)>;

void permutations(const Visit& visit);
void transposes(const Visit& visit);
void broadcasts(const Visit& visit);
void functions(const Visit& visit);
void casts(const Visit& visit);
void reductions(const Visit& visit);
void normalisations(const Visit& visit);
void matmuls(const Visit& visit);
void convolutions(const Visit& visit);

}  // namespace tilewright::testing
