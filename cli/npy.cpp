#include "npy.h"

#include <charconv>
#include <cstring>

#include "core/arithmetic.h"
#include "core/dims.h"
#include "core/dtype.h"
#include "core/file_kind.h"
#include "core/platform.h"
#include "core/text.h"
#include "tilewright/operations.h"

namespace tilewright::cli {

namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// Such as "f4".
std::string type_code(DType dtype) {
  if (dtype == DType::boolean) return "b1";
  if (is_float(dtype)) return text("f{}", size_of(dtype));
  return text("{}{}", is_signed_integer(dtype) ? 'i' : 'u', size_of(dtype));
}

// What follows `key` in the header's dictionary.
std::string_view after_key(std::string_view header, std::string_view key) {
  const size_t place = header.find(text("'{}':", key));
  const size_t value = place == std::string_view::npos
                           ? place
                           : header.find_first_not_of(' ', place + key.size() + 3);
  if (value == std::string_view::npos) fail("its header has no {}", key);
  return header.substr(value);
}

DType parse_type(std::string_view value) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (value.size() > 2 && value.substr(2).starts_with(type_code(static_cast<DType>(i)) + "'"))
      return static_cast<DType>(i);
  }
  fail("its element type {} is not supported; it must be bool, an integer or a float",
       value.substr(0, value.find(',')));
}

Dims parse_shape(std::string_view value) {
  Dims shape;
  for (size_t place = 0;;) {
    place = value.find_first_not_of("(, L", place);
    if (place != std::string_view::npos && value[place] == ')') return shape;
    int64_t size = 0;
    const auto parsed = std::from_chars(value.data() + std::min(place, value.size()),
                                        value.data() + value.size(), size);
    if (parsed.ec != std::errc()) fail("its shape is not a tuple of sizes");
    shape.push_back(size);
    place = parsed.ptr - value.data();
  }
}

}  // namespace

Tensor parse_npy(std::string_view file) {
  if (file.size() < 12 || !file.starts_with(kMagic)) {
    const auto kind = guess_file_kind(std::as_bytes(std::span(file)));
    fail("it does not start as a .npy file does{}{}", kind ? ", and is " : "", kind.value_or(""));
  }
  const int version = static_cast<uint8_t>(file[6]);
  if (version < 1 || version > 3) fail("its format version is {}; it must be 1, 2 or 3", version);
  const size_t start = version == 1 ? 10 : 12;
  size_t length = 0;
  std::memcpy(&length, &file[8], start - 8);
  if (length > file.size() - start) fail("it ends inside its header");
  const std::string_view header = file.substr(start, length);
  const std::string_view data = file.substr(start + length);

  const std::string_view type = after_key(header, "descr");
  const DType dtype = parse_type(type);
  Dims shape = parse_shape(after_key(header, "shape"));
  const int64_t bytes = checked_bytes(shape, size_of(dtype));
  if (std::ssize(data) < bytes)
    fail("it holds {} bytes of data, where {} of shape {} needs {}", data.size(), dtype, shape,
         bytes);
  const bool is_fortran = after_key(header, "fortran_order").starts_with("True");
  if (is_fortran) std::ranges::reverse(shape);

  const Tensor tensor = Tensor::from_bytes(std::as_bytes(std::span(data)).first(bytes), dtype,
                                           shape.to_vector(), "cpu");
  auto* elements = static_cast<std::byte*>(tensor.data());
  for (int64_t i = 0; type[1] == '>' && i < bytes; i += size_of(dtype))
    std::reverse(elements + i, elements + i + size_of(dtype));
  return is_fortran ? transpose(tensor) : tensor;
}

Tensor read_npy(const std::filesystem::path& path) {
  const SharedBytes file = map_file(path);
  try {
    return parse_npy({reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size()});
  } catch (const Error& error) {
    fail("cannot read \"{}\" as an array: {}", utf8_of(path), error.what());
  }
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const Tensor stored = tensor.dtype() == DType::bf16 ? astype(tensor, DType::f32) : tensor;
  const Shape shape = stored.shape();
  std::string header = text("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                            type_code(stored.dtype()), join(shape), shape.size() == 1 ? "," : "");
  // The data starts at a multiple of 64 bytes, after 10 bytes of prefix.
  header.resize(round_up(std::ssize(header) + 11, 64) - 11, ' ');
  header += '\n';
  std::string file = std::string(kMagic) + '\x01' + '\x00' +
                     static_cast<char>(header.size() % 256) +
                     static_cast<char>(header.size() / 256) + header;
  const size_t start = file.size();
  file.resize(start + stored.size() * size_of(stored.dtype()));
  stored.read(std::as_writable_bytes(std::span(file)).subspan(start));
  write_file_atomically(path, file);
}

}  // namespace tilewright::cli
