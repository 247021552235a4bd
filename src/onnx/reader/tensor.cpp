// The case labels are the field numbers of onnx.proto.
#include "onnx/reader/tensor.h"

#include <charconv>
#include <cstring>

#include "core/arithmetic.h"
#include "core/file_kind.h"
#include "core/limits.h"
#include "core/platform.h"
#include "core/text.h"

namespace tilewright::onnx {

namespace {

std::shared_ptr<graph::Constant> read_external(Entries& entries, int64_t bytes,
                                               const Origin& origin) {
  if (!origin.external)
    fail("its data is in the file \"{}\", so the model must be loaded by its path",
         entries["location"]);
  const auto number = [&](const char* key, int64_t otherwise) {
    const std::string& digits = entries[key];
    const char* end = digits.data() + digits.size();
    const auto parsed = std::from_chars(digits.data(), end, otherwise);
    if (!digits.empty() && (parsed.ec != std::errc() || parsed.ptr != end || otherwise < 0))
      fail("its {} \"{}\" is not a size", key, digits);
    return otherwise;
  };
  // A length of 0 is one that is not stated.
  const int64_t length = number("length", 0);
  return origin.external(entries["location"], number("offset", 0), length > 0 ? length : bytes);
}

}  // namespace

void read_entry(Bytes message, Entries& entries) {
  std::string key;
  std::string value;
  for (Fields field(message); field.next();) {
    if (field.number() <= 2) (field.number() == 1 ? key : value) = field.string();
  }
  entries[key] = value;
}

Origin Origin::in_folder(const std::filesystem::path& folder) {
  const auto external = [folder](const std::string& name, int64_t offset, int64_t bytes) {
    const auto location = path_of(name).lexically_normal();
    // Links are followed, since model hubs keep their caches as links to blobs.
    if (location.empty() || location.has_root_path() || *location.begin() == "..")
      fail("its data location \"{}\" must be a file inside the model's folder", utf8_of(location));
    const SharedBytes file =
        failing_as(ErrorCode::file, [&] { return map_file(folder / location); });
    if (guess_file_kind(file.bytes) == kLfsPointer)
      fail("its data file \"{}\" is {}", utf8_of(location), kLfsPointer);
    if (bytes > std::ssize(file.bytes) - offset)
      fail("it needs {} bytes at offset {} of \"{}\", which has only {}", bytes, offset,
           utf8_of(location), file.bytes.size());
    return std::make_shared<graph::Constant>(file.bytes.subspan(offset, bytes), release_mapped);
  };
  return {external, release_mapped};
}

NamedTensor read_tensor(Bytes message, const Origin& origin) {
  std::string name;
  std::vector<int64_t> shape;
  int64_t code = 0;
  Bytes raw;
  std::vector<std::byte> listed;
  std::vector<int64_t> integers;
  Entries external;
  bool is_external = false;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: field.append_integers(shape); break;
      case 2: code = field.integer(); break;
      case 4:
      case 10:
        std::ranges::copy(field.fixed(field.number() == 4 ? 4 : 8), std::back_inserter(listed));
        break;
      case 5:
      case 7:
      case 11: field.append_integers(integers); break;
      case 8: name = field.string(); break;
      case 9: raw = field.bytes(); break;
      case 13: read_entry(field.bytes(), external); break;
      case 14: is_external = field.integer() == 1; break;
      default: break;
    }
  }
  const auto packed = packed_type_for(code);
  const auto dtype = packed ? packed->first : dtype_for(code);
  const int bits = packed ? packed->second : 0;
  if (!dtype) return {name, Unsupported{"the element type " + type_name(code)}};
  try {
    if (const auto given = origin.replacements.find(name); given != origin.replacements.end()) {
      const StoredTensor& other = given->second;
      if (packed || other.dtype != *dtype || other.shape != Dims(shape))
        fail("it is given as {} of shape {}, which must match the model's, {} of shape {}",
             other.dtype, other.shape, *dtype, Dims(shape));
      return {name, other};
    }
    const int64_t bytes = ceil_div(checked_bytes(shape, size_of(*dtype)), packed ? 8 / bits : 1);
    for (const int64_t& integer : integers) {
      std::ranges::copy(std::as_bytes(std::span(&integer, 1)).first(size_of(*dtype)),
                        std::back_inserter(listed));
    }
    const auto contents = is_external   ? read_external(external, bytes, origin)
                          : raw.empty() ? std::make_shared<graph::Constant>(listed)
                                        : std::make_shared<graph::Constant>(raw, origin.copied);
    if (contents->bytes() != bytes)
      fail("it holds {} bytes, where {} of shape {} needs {}", contents->bytes(), *dtype,
           Dims(shape), bytes);
    return {name, StoredTensor{*dtype, shape, contents, bits}};
  } catch (const Error& error) {
    fail(error.code(), "tensor \"{}\": {}", name, error.what());
  }
}

NamedTensor read_sparse_tensor(Bytes message, const Origin& origin) {
  std::array<NamedTensor, 2> parts = {{{"", Unsupported{}}, {"", Unsupported{}}}};
  std::vector<int64_t> shape;
  for (Fields field(message); field.next();) {
    if (field.number() <= 2) parts[field.number() - 1] = read_tensor(field.bytes(), origin);
    if (field.number() == 3) field.append_integers(shape);
  }
  const auto* values = std::get_if<StoredTensor>(&parts[0].tensor);
  const auto* indices = std::get_if<StoredTensor>(&parts[1].tensor);
  if (!values || !indices || values->bits > 0 || indices->dtype != DType::i64)
    return {parts[0].name, Unsupported{"a sparse tensor of this type"}};
  const int width = size_of(values->dtype);
  const int64_t count = values->shape.product();
  const int64_t bytes = checked_bytes(shape, width);
  const Dims sizes = indices->shape.size() == 1 ? Dims{bytes / width} : Dims(shape);
  origin.sparse_bytes += bytes;
  if (origin.sparse_bytes > kMaxSparseBytes)
    fail("with \"{}\", its sparse tensors fill out to {} bytes; at most {} are allowed",
         parts[0].name, origin.sparse_bytes, kMaxSparseBytes);
  if (indices->shape.product() != count * sizes.size())
    fail("the sparse tensor \"{}\" must have one index for each value", parts[0].name);
  std::vector<std::byte> dense(bytes);
  const auto* index = static_cast<const int64_t*>(indices->contents->on_host()->handle);
  for (int64_t i = 0; i < count; ++i) {
    int64_t place = 0;
    for (const int64_t size : sizes) {
      if (*index < 0 || *index >= size)
        fail("the sparse tensor \"{}\" has the index {}, outside its shape {}", parts[0].name,
             *index, Dims(shape));
      place = place * size + *index++;
    }
    std::memcpy(&dense[place * width],
                static_cast<const std::byte*>(values->contents->on_host()->handle) + i * width,
                width);
  }
  return {parts[0].name,
          StoredTensor{values->dtype, shape, std::make_shared<graph::Constant>(dense)}};
}

std::optional<std::pair<DType, int>> packed_type_for(int64_t code) {
  if (code != 21 && code != 22 && code != 25 && code != 26) return std::nullopt;
  return std::pair(code % 2 == 1 ? DType::u8 : DType::i8, code < 25 ? 4 : 2);
}

std::optional<DType> dtype_for(int64_t code) {
  static const std::map<int64_t, DType> types = {
      {1, DType::f32},  {2, DType::u8},   {3, DType::i8},      {4, DType::u16},  {5, DType::i16},
      {6, DType::i32},  {7, DType::i64},  {9, DType::boolean}, {10, DType::f16}, {11, DType::f64},
      {12, DType::u32}, {13, DType::u64}, {16, DType::bf16}};
  const auto found = types.find(code);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

std::string type_name(int64_t code) {
  if (code == 8) return "string";
  if (code == 14 || code == 15) return "complex";
  if (code >= 17 && code <= 20) return "float8";
  if (code == 23 || code == 24) return code == 23 ? "float4" : "float8";
  if (const auto packed = packed_type_for(code))
    return text("{}int{}", packed->first == DType::u8 ? "u" : "", packed->second);
  return text("number {}", code);
}

}  // namespace tilewright::onnx
