// Writes the Protocol Buffers wire format, and small ONNX models in it.
#pragma once

#include <string>

#include "tilewright/model.h"

namespace tilewright::testing {

inline std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline std::string field(uint64_t number, uint64_t value) {
  return varint(number << 3) + varint(value);
}

inline std::string field(uint64_t number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

template <class Call>
std::optional<ErrorCode> code_of(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.code();
  }
  return std::nullopt;
}

// y = x times w, where x is f32 [rows, 64], and w is [64, 64] and all ones.
inline Model summing_model(const Device& device) {
  const std::vector<float> ones(size_t{64} * 64, 1);
  const std::string weights =
      field(1, 64) + field(1, 64) + field(2, 1) + field(8, "w") +
      field(9, {reinterpret_cast<const char*>(ones.data()), ones.size() * 4});
  const std::string floats = field(2, field(1, field(1, 1)));
  const std::string graph =
      field(1, field(1, "x") + field(1, "w") + field(2, "y") + field(4, "MatMul")) +
      field(5, weights) + field(11, field(1, "x") + floats) + field(12, field(1, "y") + floats);
  const std::string file = field(7, graph) + field(8, field(2, 18));
  return Model(std::as_bytes(std::span(file)), device);
}

// Whether that model, given rows of this value, sums them.
inline bool sums(const Model& model, int64_t rows, float value) {
  const Tensor x = Tensor::from(std::vector<float>(rows * 64, value), {rows, 64}, "cpu");
  return model.run({{"x", x}}).at("y").to_vector<float>() ==
         std::vector<float>(rows * 64, 64 * value);
}

}  // namespace tilewright::testing
