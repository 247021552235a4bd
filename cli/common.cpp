#include "common.h"

#include <charconv>
#include <random>

#include "api/signature.h"
#include "core/dtype.h"
#include "npy.h"
#include "onnx/reader/tensor.h"
#include "tilewright/operations.h"

namespace tilewright::cli {

namespace {

// Splits each NAME=VALUE, whose name may itself hold an equals sign, by the model's input names.
std::map<std::string, std::string> by_input(const Model& model,
                                            const std::vector<std::string>& arguments,
                                            std::string_view form) {
  std::map<std::string, std::string> values;
  for (const std::string& argument : arguments) {
    size_t split = argument.find('=');
    if (split == std::string::npos) fail("\"{}\" must have the form {}", argument, form);
    for (const ValueInfo& input : model.inputs()) {
      if (argument.starts_with(input.name + "=")) split = std::max(split, input.name.size());
    }
    if (!values.emplace(argument.substr(0, split), argument.substr(split + 1)).second)
      fail("input \"{}\" is given twice", argument.substr(0, split));
  }
  return values;
}

// A TensorProto, as in ONNX's test data.
Tensor read_proto(const std::filesystem::path& path) {
  const SharedBytes file = map_file(path);
  try {
    const auto read = onnx::read_tensor(file.bytes, onnx::Origin::in_folder(path.parent_path()));
    if (const auto* refused = std::get_if<onnx::Unsupported>(&read.tensor))
      fail("{} is not supported", refused->what);
    const auto& [dtype, shape, contents, bits] = std::get<onnx::StoredTensor>(read.tensor);
    if (bits > 0) fail("integers of {} bits are not supported", bits);
    return Tensor::from_bytes({static_cast<const std::byte*>(contents->on_host()->handle),
                               static_cast<size_t>(contents->bytes())},
                              dtype, shape.to_vector(), "cpu");
  } catch (const Error& error) {
    fail("cannot read \"{}\" as an ONNX tensor: {}", utf8_of(path), error.what());
  }
}

}  // namespace

// Names in a model need not be valid UTF-8.
std::string json_text(const Json& report) {
  return report.dump(2, ' ', false, Json::error_handler_t::replace);
}

void print_json(const Json& report) { print("{}", json_text(report)); }

std::string describe(const Device& device) {
  return text("{} ({})", device.info().id, device.info().name);
}

Model::Shapes shapes_of(const Model& model, const Options& options) {
  Model::Shapes shapes;
  for (const auto& [name, sizes] : by_input(model, options.shapes, "NAME=1x128")) {
    Shape& shape = shapes[name];
    for (size_t start = 0; !sizes.empty() && start <= sizes.size();) {
      const size_t end = std::min(sizes.find('x', start), sizes.size());
      const auto parsed =
          std::from_chars(sizes.data() + start, sizes.data() + end, shape.emplace_back());
      if (parsed.ec != std::errc() || parsed.ptr != sizes.data() + end)
        fail("the shape \"{}\" must be sizes joined by x, such as 1x128", sizes);
      start = end + 1;
    }
  }
  return shapes;
}

Model::Tensors given_inputs(const Model& model, const Options& options) {
  Model::Tensors inputs;
  for (const auto& [name, path] : by_input(model, options.inputs, "NAME=FILE.npy"))
    inputs.emplace(name,
                   path.ends_with(".pb") ? read_proto(path_of(path)) : read_npy(path_of(path)));
  return inputs;
}

Model::Tensors complete_inputs(const Model& model, const Options& options) {
  Model::Tensors inputs = given_inputs(model, options);
  Model::Shapes known = shapes_of(model, options);
  for (const auto& [name, tensor] : inputs) known[name] = tensor.shape();
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): the same inputs each time
  for (size_t i = 0; const Dims& shape : detail::complete_shapes(model.inputs(), known)) {
    const ValueInfo& input = model.inputs()[i++];
    if (inputs.contains(input.name)) continue;
    std::vector<float> values(shape.product(), 1);
    if (is_float(input.dtype))
      std::ranges::generate(values,
                            [&] { return std::uniform_real_distribution<float>()(random); });
    inputs.emplace(input.name, astype(Tensor::from(values, shape.to_vector(), "cpu"), input.dtype));
  }
  return inputs;
}

}  // namespace tilewright::cli
