// Reads the Protocol Buffers wire format in place. No read leaves the bytes that it was given.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tilewright::onnx {

using Bytes = std::span<const std::byte>;

// Steps through the fields of one message. Each accessor throws if the field has another encoding.
class Fields {
 public:
  explicit Fields(Bytes message) : rest_(message) {}

  bool next();
  uint64_t number() const { return number_; }

  size_t bytes_left() const { return rest_.size(); }
  int64_t integer() const;
  Bytes bytes() const;
  std::string string() const;

  // Repeated fields, which may be packed or not.
  void append_integers(std::vector<int64_t>& values) const;
  Bytes fixed(size_t width) const;

 private:
  enum class Encoding : uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

  uint64_t take_varint();
  Bytes take(uint64_t count);
  void require(bool condition) const;

  Bytes rest_, payload_;
  uint64_t number_ = 0;
  uint64_t varint_ = 0;
  Encoding encoding_ = Encoding::varint;
};

}  // namespace tilewright::onnx
