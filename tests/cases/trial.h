// Runs a case of the table. Every tensor lies between guard bytes, and the output is poisoned
// first. Starting and judging are apart, since a browser must wait between them.
#pragma once

#include "cases/table.h"

namespace tilewright::testing {

class Fenced {
 public:
  Fenced(DType dtype, const Shape& shape, std::span<const std::byte> contents, int skew,
         const Device& device);

  const Tensor& tensor() const { return tensor_; }
  // Throws if a guard has been written.
  std::vector<std::byte> read_inside() const;

 private:
  Tensor fill(std::span<const std::byte> contents, const Device& device) const;

  int64_t start_, size_;
  Tensor whole_;
  Tensor tensor_ = whole_;
};

struct Trial {
  std::string title;
  std::shared_ptr<const Expected> expected;
  Fenced output;
  Out allocated;

  // Empty if the result is right.
  std::string fault() const;
};

// One for the default variant, and with `has_variants` one for each other that the case asks for.
// There are none if the device lacks a type.
std::vector<Trial> start_trials(const Case& test, const Device& device, bool has_variants);

}  // namespace tilewright::testing
