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

// Fills guards and outputs beforehand. As floats of any width it is NaN, which spreads from any
// stray read.
constexpr std::byte kPoison{0xFF};

struct Case {
  std::string name;
  std::vector<Array> inputs;
  std::function<Tensor(Inputs, const Out&)> run;
  std::function<Expected(const std::vector<Array>&)> expect;
  // Otherwise only the default and those for matrix units run, since a software GPU takes long to
  // compile each.
  bool every_variant = true;
  // How many elements past an aligned address each tensor starts.
  int skew = 0;
  // Whether it is run with no `out`, and so with no guards around its result.
  bool allocates = false;
  std::string_view forces = {};  // The variants that start with this run too.
};

inline Case forcing(std::string_view variants, Case test) {
  test.forces = variants;
  return test;
}

// Multiplies each element of an input.
inline Case scaling(size_t input, Real factor, Case test) {
  Array& array = test.inputs[input];
  std::vector<Real> values = array.values();
  for (Real& value : values) value *= factor;
  array = Array::of(array.dtype, array.shape, values);
  return test;
}

using Visit = std::function<void(const Case&)>;

void permutations(const Visit& visit);
void transposes(const Visit& visit);
void regions(const Visit& visit);
void broadcasts(const Visit& visit);
void functions(const Visit& visit);
void casts(const Visit& visit);
void reductions(const Visit& visit);
void normalisations(const Visit& visit);
void matmuls(const Visit& visit);
void convolutions(const Visit& visit);
void pools(const Visit& visit);
void attentions(const Visit& visit);
void quantised_products(const Visit& visit);
void gathers(const Visit& visit);
void scatters(const Visit& visit);
void scans(const Visit& visit);
void sorts(const Visit& visit);

struct Family {
  const char* name;
  void (*cases)(const Visit&);
};

constexpr auto kFamilies = std::to_array<Family>({
    {"permutations", permutations},
    {"transposes", transposes},
    {"regions", regions},
    {"broadcasts", broadcasts},
    {"functions", functions},
    {"casts", casts},
    {"reductions", reductions},
    {"normalisations", normalisations},
    {"matmuls", matmuls},
    {"convolutions", convolutions},
    {"pools", pools},
    {"attentions", attentions},
    {"quantised_products", quantised_products},
    {"gathers", gathers},
    {"scatters", scatters},
    {"scans", scans},
    {"sorts", sorts},
});

}  // namespace tilewright::testing
