// Host arrays for the plain loops that kernels are checked against.
#pragma once

#include <functional>
#include <vector>

#include "tilewright/tensor.h"

namespace tilewright::reference {

// Wide enough for every value of every element type.
using Real = long double;

// Row-major elements, as they are stored.
struct Array {
  DType dtype = DType::f32;
  Shape shape;
  std::vector<std::byte> bytes;

  static Array of(DType dtype, const Shape& shape, const std::vector<Real>& values);
  static Array random_bits(DType dtype, const Shape& shape);
  // Floats between -1 and 1, and integers of either sign that are small but for the 64-bit ones.
  static Array random(DType dtype, const Shape& shape);

  int64_t size() const { return std::ssize(bytes) / size_of(dtype); }
  Real operator[](int64_t index) const;
  std::vector<Real> values() const;
};

// A result. Each value may be off by its tolerance, and by the rounding to the element type.
struct Expected {
  DType dtype = DType::f32;
  Shape shape;
  std::vector<Real> values = {}, tolerances = {};
  std::vector<std::byte> bits = {};  // In place of the values, for a copy.
  std::vector<Real> in_pairs = {};   // The further tolerances of a device that multiplies in f16.
};

int64_t count_of(const Shape& shape);

// The distance from 1 to the next value, or 0 for an integer.
Real epsilon_of(DType dtype);

// Visits every index in row-major order.
void for_each_index(const Shape& shape, const std::function<void(const Shape& index)>& visit);

// The row-major position of `index`, broadcast to `shape`.
int64_t position_of(const Shape& index, const Shape& shape);

}  // namespace tilewright::reference
