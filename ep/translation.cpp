#include "translation.h"

namespace tilewright::ep {

namespace {

onnx::FileGraph subgraph_of(Ort::ConstGraph graph);

std::string domain_of(const std::string& name) { return name == "ai.onnx" ? "" : name; }

onnx::StoredTensor stored(Ort::ConstValue value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  const auto packed = onnx::packed_type_for(info.GetElementType());
  const auto dtype = packed ? packed->first : onnx::dtype_for(info.GetElementType());
  if (!dtype)
    fail(ErrorCode::unsupported, "the element type {} is not supported",
         onnx::type_name(info.GetElementType()));
  const std::span bytes(static_cast<const std::byte*>(value.GetTensorRawData()),
                        value.GetTensorSizeInBytes());
  return {*dtype, info.GetShape(), std::make_shared<graph::Constant>(bytes),
          packed ? packed->second : 0};
}

void add_initializer(onnx::FileGraph& graph, Ort::ConstValueInfo initializer) {
  Ort::ConstValue value;
  Ort::ThrowOnError(initializer.GetInitializer(value));
  if (!value) fail(ErrorCode::unsupported, "\"{}\" has no contents", initializer.GetName());
  graph.initializers.emplace(initializer.GetName(), stored(value));
}

template <class T>
T scalar_in(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <class T>
std::vector<T> list_in(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

// A graph is left unsupported, for the caller to fill in.
onnx::Attribute contents_of(Ort::ConstOpAttr attribute) {
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: return scalar_in<int64_t>(attribute);
    case ORT_OP_ATTR_FLOAT: return scalar_in<float>(attribute);
    case ORT_OP_ATTR_STRING: return scalar_in<std::string>(attribute);
    case ORT_OP_ATTR_INTS: return list_in<int64_t>(attribute);
    case ORT_OP_ATTR_FLOATS: return list_in<float>(attribute);
    case ORT_OP_ATTR_STRINGS: return list_in<std::string>(attribute);
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value value;
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(value));
      return stored(value.GetConst());
    }
    default: return onnx::Unsupported{"a value of this kind"};
  }
}

std::vector<std::string> names_of(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names;
  for (const Ort::ConstValueInfo& value : values) names.push_back(value ? value.GetName() : "");
  while (!names.empty() && names.back().empty()) names.pop_back();
  return names;
}

onnx::FileNode node_of(Ort::ConstNode node) {
  onnx::Attributes attributes;
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes())
    attributes[attribute.GetName()] = contents_of(attribute);
  for (const auto& [name, graph] : node.GetSubgraphs())
    attributes[name] = std::make_shared<onnx::FileGraph>(subgraph_of(graph));
  return {node.GetName(),
          node.GetOperatorType(),
          domain_of(node.GetDomain()),
          names_of(node.GetInputs()),
          names_of(node.GetOutputs()),
          std::move(attributes)};
}

onnx::FileGraph subgraph_of(Ort::ConstGraph graph) {
  onnx::FileGraph result;
  for (const Ort::ConstValueInfo& value : graph.GetInitializers()) add_initializer(result, value);
  for (const Ort::ConstValueInfo& value : graph.GetInputs()) {
    if (!result.initializers.contains(value.GetName())) result.inputs.push_back(declared(value));
  }
  for (const Ort::ConstNode& node : graph.GetNodes()) result.nodes.push_back(node_of(node));
  for (const Ort::ConstValueInfo& value : graph.GetOutputs())
    result.outputs.push_back(declared(value));
  return result;
}

std::vector<Ort::ConstValueInfo> those_given(std::vector<Ort::ConstValueInfo> values) {
  std::erase_if(values, [](Ort::ConstValueInfo value) { return !value; });
  return values;
}

}  // namespace

std::optional<int64_t> element_code(Ort::ConstValueInfo value) {
  const Ort::ConstTypeInfo type = value.TypeInfo();
  if (!type || type.GetONNXType() != ONNX_TYPE_TENSOR) return std::nullopt;
  return type.GetTensorTypeAndShapeInfo().GetElementType();
}

ValueInfo declared(Ort::ConstValueInfo value) {
  ValueInfo info;
  info.name = value.GetName();
  const auto code = element_code(value);
  if (!code) return info;
  info.dtype = onnx::dtype_for(*code).value_or(DType::f32);
  const auto tensor = value.TypeInfo().GetTensorTypeAndShapeInfo();
  if (!tensor.HasShape()) return info;
  info.shape.emplace();
  for (const int64_t size : tensor.GetShape())
    info.shape->push_back(size >= 0 ? Dimension(size) : Dimension(std::string()));
  return info;
}

std::vector<Ort::ConstValueInfo> reads_of(Ort::ConstNode node) {
  std::vector<Ort::ConstValueInfo> values = node.GetInputs();
  std::ranges::copy(node.GetImplicitInputs(), std::back_inserter(values));
  return those_given(std::move(values));
}

std::vector<Ort::ConstValueInfo> writes_of(Ort::ConstNode node) {
  return those_given(node.GetOutputs());
}

onnx::Opsets opsets_of(Ort::ConstGraph graph) {
  onnx::Opsets opsets;
  for (const auto& [domain, version] : graph.GetOperatorSets()) opsets[domain_of(domain)] = version;
  return opsets;
}

onnx::File model_of(std::span<const Ort::ConstNode> nodes,
                    std::span<const Ort::ConstValueInfo> outputs, const onnx::Opsets& opsets,
                    Constants constants) {
  onnx::File file;
  file.opsets = opsets;
  std::set<std::string> defined;
  for (const Ort::ConstNode& node : nodes) {
    for (const Ort::ConstValueInfo& value : reads_of(node)) {
      if (!defined.insert(value.GetName()).second) continue;
      if (constants == Constants::copied && value.IsConstantInitializer()) {
        add_initializer(file.graph, value);
      } else {
        file.graph.inputs.push_back(declared(value));
      }
    }
    for (const Ort::ConstValueInfo& value : writes_of(node)) defined.insert(value.GetName());
    file.graph.nodes.push_back(node_of(node));
  }
  for (const Ort::ConstValueInfo& value : outputs) file.graph.outputs.push_back(declared(value));
  return file;
}

}  // namespace tilewright::ep
