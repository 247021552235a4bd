#include "onnx/reader/wire.h"

#include "core/text.h"

namespace tilewright::onnx {

Bytes Fields::take(uint64_t count) {
  if (count > rest_.size())
    fail("a field needs {} bytes where {} remain, so the data is cut short or damaged", count,
         rest_.size());
  const Bytes taken = rest_.first(count);
  rest_ = rest_.subspan(count);
  return taken;
}

uint64_t Fields::take_varint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint64_t>(take(1)[0]);
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  fail("an integer is longer than 64 bits");
}

void Fields::require(bool condition) const {
  if (!condition)
    fail("field {} has an encoding, {}, that it cannot have", number_, static_cast<int>(encoding_));
}

bool Fields::next() {
  if (rest_.empty()) return false;
  const uint64_t tag = take_varint();
  number_ = tag >> 3;
  encoding_ = static_cast<Encoding>(tag & 7);
  require(number_ != 0);
  switch (encoding_) {
    case Encoding::varint: varint_ = take_varint(); break;
    case Encoding::fixed64: payload_ = take(8); break;
    case Encoding::delimited: payload_ = take(take_varint()); break;
    case Encoding::fixed32: payload_ = take(4); break;
    default: require(false);
  }
  return true;
}

int64_t Fields::integer() const {
  require(encoding_ == Encoding::varint);
  return static_cast<int64_t>(varint_);
}

Bytes Fields::bytes() const {
  require(encoding_ == Encoding::delimited);
  return payload_;
}

std::string Fields::string() const {
  return {reinterpret_cast<const char*>(bytes().data()), payload_.size()};
}

void Fields::append_integers(std::vector<int64_t>& values) const {
  if (encoding_ == Encoding::varint) {
    values.push_back(integer());
    return;
  }
  for (Fields packed(bytes()); !packed.rest_.empty();)
    values.push_back(static_cast<int64_t>(packed.take_varint()));
}

Bytes Fields::fixed(size_t width) const {
  require(encoding_ != Encoding::varint && payload_.size() % width == 0);
  return payload_;
}

}  // namespace tilewright::onnx
