// The case labels are the field numbers of onnx.proto.
#include "onnx/file.h"

#include <charconv>
#include <cstring>

#include "core/platform.h"
#include "core/text.h"

namespace tilewright::onnx {

namespace {

namespace fs = std::filesystem;
using Folder = std::optional<fs::path>;
using Entries = std::map<std::string, std::string>;

void read_entry(Bytes message, Entries& entries) {
  std::string key;
  std::string value;
  for (Fields field(message); field.next();) {
    if (field.number() <= 2) (field.number() == 1 ? key : value) = field.string();
  }
  entries[key] = value;
}

SharedBytes read_external(Entries& entries, int64_t bytes, const Folder& folder) {
  const fs::path location = fs::path(entries["location"]).lexically_normal();
  if (!folder)
    fail("its data is in the file \"{}\", so the model must be loaded by its path",
         location.string());
  // Links are followed, since model hubs keep their caches as links to blobs.
  if (location.empty() || location.has_root_path() || *location.begin() == "..") {
    fail("its data location \"{}\" must be a file inside the model's folder", location.string());
  }
  const auto number = [&](const char* key, uint64_t otherwise) {
    const std::string& digits = entries[key];
    const char* end = digits.data() + digits.size();
    const auto parsed = std::from_chars(digits.data(), end, otherwise);
    if (!digits.empty() && (parsed.ec != std::errc() || parsed.ptr != end))
      fail("its {} \"{}\" is not a size", key, digits);
    return otherwise;
  };
  const uint64_t offset = number("offset", 0);
  const uint64_t length = number("length", bytes);
  SharedBytes file = map_file(*folder / location);
  if (offset > file.bytes.size() || length > file.bytes.size() - offset) {
    fail("it needs {} bytes at offset {} of \"{}\", which has only {}", length, offset,
         location.string(), file.bytes.size());
  }
  file.bytes = file.bytes.subspan(offset, length);
  return file;
}

// Gives a StoredTensor, or says why not.
Attribute read_tensor(Bytes message, const Folder& folder, std::string& name) {
  std::vector<int64_t> shape;
  int64_t code = 0;
  SharedBytes raw;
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
      case 9: raw.bytes = field.bytes(); break;
      case 13: read_entry(field.bytes(), external); break;
      case 14: is_external = field.integer() == 1; break;
      default: break;
    }
  }
  const auto dtype = dtype_for(code);
  if (!dtype) return Unsupported{"the element type " + type_name(code)};
  try {
    const int64_t bytes = checked_bytes(shape, size_of(*dtype));
    for (const int64_t& integer : integers) {
      std::ranges::copy(std::as_bytes(std::span(&integer, 1)).first(size_of(*dtype)),
                        std::back_inserter(listed));
    }
    if (is_external) raw = read_external(external, bytes, folder);
    const Bytes contents = raw.bytes.empty() ? Bytes(listed) : raw.bytes;
    if (std::ssize(contents) != bytes)
      fail("it holds {} bytes, where {} of shape {} needs {}", contents.size(), *dtype, Dims(shape),
           bytes);
    return StoredTensor{*dtype, shape, std::make_shared<graph::Constant>(contents)};
  } catch (const Error& error) {
    fail("tensor \"{}\": {}", name, error.what());
  }
}

void read_attribute(Bytes message, const Folder& folder, FileNode& node) {
  std::string name;
  std::string tensor_name;
  int64_t type = 0;
  int64_t integer = 0;
  std::string string;
  std::vector<int64_t> integers;
  std::vector<float> floats;
  Bytes tensor;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: name = field.string(); break;
      case 2:
      case 7:
        for (Bytes rest = field.fixed(4); !rest.empty(); rest = rest.subspan(4))
          std::memcpy(&floats.emplace_back(), rest.data(), 4);
        break;
      case 3: integer = field.integer(); break;
      case 4: string = field.string(); break;
      case 5: tensor = field.bytes(); break;
      case 8: field.append_integers(integers); break;
      case 20: type = field.integer(); break;
      default: break;
    }
  }
  Attribute& attribute = node.attributes[name];
  switch (type) {
    case 1: attribute = floats.empty() ? 0.0F : floats.back(); break;
    case 2: attribute = integer; break;
    case 3: attribute = string; break;
    case 4: attribute = read_tensor(tensor, folder, tensor_name); break;
    case 6: attribute = floats; break;
    case 7: attribute = integers; break;
    default: attribute = Unsupported{text("attribute type {}", type)};
  }
}

FileNode read_node(Bytes message, const Folder& folder) {
  FileNode node;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: node.inputs.push_back(field.string()); break;
      case 2: node.outputs.push_back(field.string()); break;
      case 3: node.name = field.string(); break;
      case 4: node.op_type = field.string(); break;
      case 5: read_attribute(field.bytes(), folder, node); break;
      case 7: node.domain = field.string(); break;
      default: break;
    }
  }
  if (node.domain == "ai.onnx") node.domain.clear();
  for (auto* names : {&node.inputs, &node.outputs}) {
    while (!names->empty() && names->back().empty()) names->pop_back();
  }
  return node;
}

std::vector<Dimension> read_shape(Bytes message) {
  std::vector<Dimension> shape;
  for (Fields axis(message); axis.next();) {
    if (axis.number() != 1) continue;
    Dimension& dimension = shape.emplace_back(std::string());
    for (Fields field(axis.bytes()); field.next();) {
      if (field.number() == 1 && field.integer() >= 0) dimension = field.integer();
      if (field.number() == 2) dimension = field.string();
    }
  }
  return shape;
}

ValueInfo read_value_info(Bytes message, std::string_view role, File& file) {
  ValueInfo info;
  std::optional<int64_t> code;
  for (Fields field(message); field.next();) {
    if (field.number() == 1) info.name = field.string();
    if (field.number() != 2) continue;
    for (Fields type(field.bytes()); type.next();) {
      if (type.number() != 1) continue;
      for (Fields tensor(type.bytes()); tensor.next();) {
        if (tensor.number() == 1) code = tensor.integer();
        if (tensor.number() == 2) info.shape = read_shape(tensor.bytes());
      }
    }
  }
  if (const auto dtype = dtype_for(code.value_or(0))) {
    info.dtype = *dtype;
  } else {
    file.refusals.push_back(
        text("{} \"{}\": {} is not supported", role, info.name,
             code ? "the element type " + type_name(*code) : "a value that is not a tensor"));
  }
  return info;
}

void read_graph(Bytes message, const Folder& folder, File& file) {
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: file.nodes.push_back(read_node(field.bytes(), folder)); break;
      case 5: {
        std::string name;
        const Attribute tensor = read_tensor(field.bytes(), folder, name);
        if (const auto* refused = std::get_if<Unsupported>(&tensor)) {
          file.refusals.push_back(
              text("initializer \"{}\": {} is not supported", name, refused->what));
        } else {
          file.initializers.insert_or_assign(name, std::get<StoredTensor>(tensor));
        }
        break;
      }
      case 11: file.inputs.push_back(read_value_info(field.bytes(), "input", file)); break;
      case 12: file.outputs.push_back(read_value_info(field.bytes(), "output", file)); break;
      case 15: file.refusals.emplace_back("sparse initializers are not supported"); break;
      default: break;
    }
  }
  // Old exporters list every weight as an input too.
  std::erase_if(file.inputs,
                [&](const ValueInfo& input) { return file.initializers.contains(input.name); });
}

void read_opset(Bytes message, File& file) {
  std::string domain;
  int64_t version = 0;
  for (Fields field(message); field.next();) {
    if (field.number() == 1) domain = field.string();
    if (field.number() == 2) version = field.integer();
  }
  if (domain.empty() || domain == "ai.onnx") file.opset = version;
}

// Downloads often go wrong in these ways, and the wire format's complaint would not say so.
void refuse_lookalikes(Bytes bytes) {
  std::string_view start(reinterpret_cast<const char*>(bytes.data()),
                         std::min<size_t>(bytes.size(), 64));
  if (start.empty()) fail("it is empty");
  if (start.starts_with("version https://git-lfs"))
    fail("it is a Git LFS pointer; run `git lfs pull` to fetch the model");
  start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
  for (const std::string_view tag : {"<!DOCTYPE", "<!doctype", "<html"}) {
    if (start.starts_with(tag)) fail("it is an HTML page; download the raw file instead");
  }
}

}  // namespace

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
  if (code == 21 || code == 22) return code == 21 ? "uint4" : "int4";
  return text("number {}", code);
}

File read_file(Bytes bytes, const Folder& folder) {
  refuse_lookalikes(bytes);
  File file;
  std::optional<Bytes> graph;
  bool has_opsets = false;
  for (Fields field(bytes); field.next();) {
    if (field.number() == 7) graph = field.bytes();
    if (field.number() == 8) read_opset(field.bytes(), file);
    has_opsets |= field.number() == 8;
  }
  if (!graph) fail("it has no graph");
  if (!has_opsets) fail("it names no operator set");
  read_graph(*graph, folder, file);
  if (file.outputs.empty()) fail("its graph has no outputs");
  return file;
}

}  // namespace tilewright::onnx
