// Short tensors whose elements are sizes, some of them open: a shape, and whatever a model works
// out from one. Their steps are interpreted over Size, so that a Reshape or a Slice gets open sizes
// back.
//
// An element of a float type is the bits of a double. A comparison gives a plain answer, and a
// guard.
#pragma once

#include "graph/graph.h"

namespace tilewright::graph {

constexpr int64_t kMaxListed = 2 * kMaxRank;

// The elements of the buffer that `steps` fill, if each of their inputs has known ones and each of
// their operations can be followed.
std::optional<std::vector<Size>> interpret(const Graph& graph, std::span<const Step> steps,
                                           int64_t count);

// The place in its buffer of each element, in row-major order.
std::vector<int64_t> places_of(const Layout& layout);

Size real_bits(Size whole);
Number number_in(int64_t element, DType dtype);
int64_t element_for(const Number& number);
std::vector<std::byte> bytes_of(std::span<const int64_t> elements, DType dtype);

}  // namespace tilewright::graph
