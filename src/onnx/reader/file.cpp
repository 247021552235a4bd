// The case labels are the field numbers of onnx.proto.
#include "onnx/reader/file.h"

#include <cstring>

#include "core/file_kind.h"
#include "core/limits.h"
#include "core/text.h"

namespace tilewright::onnx {

namespace {

struct Context {
  const Origin& origin;
  File& file;
  int64_t& nodes;
  int nesting = 0;

  Context inner() const { return {origin, file, nodes, nesting + 1}; }
};

FileGraph read_graph(Bytes message, Context context);

std::string domain_of(const std::string& name) { return name == "ai.onnx" ? "" : name; }

void read_attribute(Bytes message, const Context& context, Attributes& attributes) {
  std::string name;
  std::string reference;
  std::vector<std::string> strings;
  int64_t type = 0;
  int64_t integer = 0;
  std::string string;
  std::vector<int64_t> integers;
  std::vector<float> floats;
  Bytes nested;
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
      case 5:
      case 6:
      case 22: nested = field.bytes(); break;
      case 8: field.append_integers(integers); break;
      case 9: strings.push_back(field.string()); break;
      case 20: type = field.integer(); break;
      case 21: reference = field.string(); break;
      default: break;
    }
  }
  Attribute& attribute = attributes[name];
  if (!reference.empty()) {
    attribute = Reference{reference};
    return;
  }
  switch (type) {
    case 1: attribute = floats.empty() ? 0.0F : floats.back(); break;
    case 2: attribute = integer; break;
    case 3: attribute = string; break;
    case 4:
    case 11:
      std::visit([&](const auto& tensor) { attribute = tensor; },
                 (type == 4 ? read_tensor : read_sparse_tensor)(nested, context.origin).tensor);
      break;
    case 5: attribute = std::make_shared<FileGraph>(read_graph(nested, context.inner())); break;
    case 6: attribute = floats; break;
    case 7: attribute = integers; break;
    case 8: attribute = strings; break;
    case 13: attribute = std::string(); break;  // A type, which a value carries by itself here.
    default: attribute = Unsupported{text("attribute type {}", type)};
  }
}

FileNode read_node(Bytes message, const Context& context) {
  if (++context.nodes > kMaxNodes) fail("it has more than {} nodes", kMaxNodes);
  FileNode node;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: node.inputs.push_back(field.string()); break;
      case 2: node.outputs.push_back(field.string()); break;
      case 3: node.name = field.string(); break;
      case 4: node.op_type = field.string(); break;
      case 5: read_attribute(field.bytes(), context, node.attributes); break;
      case 7: node.domain = domain_of(field.string()); break;
      case 8: node.overload = field.string(); break;
      default: break;
    }
  }
  for (auto* names : {&node.inputs, &node.outputs}) {
    while (!names->empty() && names->back().empty()) names->pop_back();
  }
  return node;
}

std::vector<Dimension> read_shape(Bytes message, std::map<size_t, std::string>& denotations) {
  std::vector<Dimension> shape;
  for (Fields axis(message); axis.next();) {
    if (axis.number() != 1) continue;
    Dimension& dimension = shape.emplace_back(std::string());
    for (Fields field(axis.bytes()); field.next();) {
      if (field.number() == 1 && field.integer() >= 0) dimension = field.integer();
      if (field.number() == 2) dimension = field.string();
      if (field.number() == 3) denotations[shape.size() - 1] = field.string();
    }
  }
  return shape;
}

ValueInfo read_value_info(Bytes message, std::string_view role, const Context& context) {
  ValueInfo info;
  std::optional<int64_t> code;
  std::map<size_t, std::string> denotations;
  bool is_tensor = true;
  for (Fields field(message); field.next();) {
    if (field.number() == 1) info.name = field.string();
    if (field.number() != 2) continue;
    for (Fields type(field.bytes()); type.next();) {
      if (type.number() != 1) {
        is_tensor &= type.number() == 6;
        continue;
      }
      for (Fields tensor(type.bytes()); tensor.next();) {
        if (tensor.number() == 1) code = tensor.integer();
        if (tensor.number() == 2) info.shape = read_shape(tensor.bytes(), denotations);
      }
    }
  }
  if (context.nesting == 0 && !denotations.empty())
    context.file.denotations[info.name] = denotations;
  if (const auto dtype = dtype_for(code.value_or(0))) {
    info.dtype = *dtype;
  } else if (context.nesting == 0 && role == "output" && is_tensor && code.value_or(0) == 0) {
    context.file.untyped_outputs.insert(info.name);
  } else if (context.nesting == 0) {
    context.file.refusals.push_back(
        {text("{} \"{}\"", role, info.name),
         code ? text("the element type {} is not supported", type_name(*code))
              : "it is not declared as a tensor; it must be, with an element type"});
  }
  return info;
}

FileGraph read_graph(Bytes message, Context context) {
  if (context.nesting > kMaxNesting) fail("its graphs nest more than {} deep", kMaxNesting);
  FileGraph graph;
  std::vector<Bytes> inputs;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: graph.nodes.push_back(read_node(field.bytes(), context)); break;
      case 5:
      case 15: {
        const auto [name, tensor] =
            (field.number() == 5 ? read_tensor : read_sparse_tensor)(field.bytes(), context.origin);
        const auto* refused = std::get_if<Unsupported>(&tensor);
        if (refused)
          context.file.refusals.push_back(
              {text("initializer \"{}\"", name), text("{} is not supported", refused->what)});
        graph.initializers.insert_or_assign(
            name, refused ? StoredTensor{} : std::get<StoredTensor>(tensor));
        break;
      }
      case 11: inputs.push_back(field.bytes()); break;
      case 12: graph.outputs.push_back(read_value_info(field.bytes(), "output", context)); break;
      default: break;
    }
  }
  // Old exporters list every weight as an input too.
  for (const Bytes input : inputs) {
    const ValueInfo info = read_value_info(input, "input", context.inner());
    if (graph.initializers.contains(info.name)) {
      graph.optional_inputs.push_back(info);
    } else {
      graph.inputs.push_back(read_value_info(input, "input", context));
    }
  }
  put_in_order(graph);
  return graph;
}

void read_opset(Bytes message, Opsets& opsets) {
  std::string domain;
  int64_t version = 0;
  for (Fields field(message); field.next();) {
    if (field.number() == 1) domain = domain_of(field.string());
    if (field.number() == 2) version = field.integer();
  }
  opsets[domain] = version;
}

void read_function(Bytes message, const Context& context, File& file) {
  Function function;
  std::array<std::string, 3> key;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: key[1] = field.string(); break;
      case 4: function.body.inputs.emplace_back().name = field.string(); break;
      case 5: function.body.outputs.emplace_back().name = field.string(); break;
      case 7: function.body.nodes.push_back(read_node(field.bytes(), context)); break;
      case 9: read_opset(field.bytes(), function.opsets); break;
      case 10: key[0] = domain_of(field.string()); break;
      case 11: read_attribute(field.bytes(), context, function.defaults); break;
      case 13: key[2] = field.string(); break;
      default: break;
    }
  }
  put_in_order(function.body);
  file.functions[key] = std::move(function);
}

ModelMetadata read_metadata(Bytes model, Bytes graph) {
  ModelMetadata metadata;
  for (Fields field(model); field.next();) {
    switch (field.number()) {
      case 2: metadata.producer_name = field.string(); break;
      case 3: metadata.producer_version = field.string(); break;
      case 4: metadata.domain = field.string(); break;
      case 5: metadata.version = field.integer(); break;
      case 6: metadata.description = field.string(); break;
      case 14: read_entry(field.bytes(), metadata.properties); break;
      default: break;
    }
  }
  for (Fields field(graph); field.next();) {
    if (field.number() == 2) metadata.graph_name = field.string();
    if (field.number() == 10) metadata.graph_description = field.string();
  }
  return metadata;
}

File read_model(Bytes bytes, const Origin& origin) {
  File file;
  std::optional<Bytes> graph;
  Origin watched = origin;
  if (origin.external) {
    watched.external = [&](const std::string& location, int64_t offset, int64_t size) {
      file.external_files.insert(location);
      return origin.external(location, offset, size);
    };
  }
  int64_t nodes = 0;
  const Context context{watched, file, nodes};
  for (Fields field(bytes); field.next();) {
    if (field.number() == 7) graph = field.bytes();
    if (field.number() == 8) read_opset(field.bytes(), file.opsets);
    if (field.number() == 25) read_function(field.bytes(), context, file);
  }
  if (!graph) fail("it has no graph");
  if (file.opsets.empty()) fail("it names no operator set");
  file.metadata = read_metadata(bytes, *graph);
  file.graph = read_graph(*graph, context);
  if (file.graph.outputs.empty()) fail("its graph has no outputs");
  return file;
}

}  // namespace

File read_file(Bytes bytes, const Origin& origin) try {
  return read_model(bytes, origin);
} catch (const Error&) {
  if (const auto kind = guess_file_kind(bytes)) fail("it is no ONNX file, but {}", *kind);
  throw;
}

}  // namespace tilewright::onnx
