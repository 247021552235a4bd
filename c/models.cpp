#include <algorithm>
#include <deque>

#include "core/dims.h"
#include "core/platform.h"
#include "handles.h"

using namespace tilewright;
using namespace tilewright::c;

namespace tilewright::c {

// It points into `value`.
struct Declared {
  Declared(const ValueInfo& value, bool has_default) {
    for (size_t axis = 0; value.shape && axis < value.shape->size(); ++axis) {
      const Dimension& size = (*value.shape)[axis];
      const auto* name = std::get_if<std::string>(&size);
      shape.push_back(name ? -1 : std::get<int64_t>(size));
      size_names.push_back(name ? name->c_str() : "");
    }
    info = {value.name.c_str(),  code_of(value.dtype),
            has_default ? 1 : 0, value.shape ? std::ssize(shape) : -1,
            shape.data(),        size_names.data()};
  }
  Declared(const Declared&) = delete;

  Shape shape;
  std::vector<const char*> size_names;
  tw_value_info info;
};

}  // namespace tilewright::c

struct tw_model {  // NOLINT(readability-identifier-naming)
  explicit tw_model(Model loaded) : model(std::move(loaded)) {
    for (const ValueInfo& value : model.inputs()) inputs.emplace_back(value, false);
    for (const ValueInfo& value : model.optional_inputs()) inputs.emplace_back(value, true);
    for (const ValueInfo& value : model.outputs()) outputs.emplace_back(value, false);
  }

  const Model model;
  std::deque<Declared> inputs, outputs;
};

tw_error* tw_model_load(const tw_device* device, const char* path, tw_model** model) {
  return error_of([&] {
    const Arguments given{"tw_model_load"};
    tw_model*& result = given.one(model, "model");
    result = new tw_model(
        Model(path_of(given.string(path, "path")), given.one(device, "device").device));
  });
}

tw_error* tw_model_load_bytes(const tw_device* device, const void* data, size_t bytes,
                              tw_model** model) {
  return error_of([&] {
    const Arguments given{"tw_model_load_bytes"};
    tw_model*& result = given.one(model, "model");
    result = new tw_model(Model(given.many(static_cast<const std::byte*>(data), bytes, "data"),
                                given.one(device, "device").device));
  });
}

const tw_value_info* tw_model_input(const tw_model* model, size_t index) {
  return model && index < model->inputs.size() ? &model->inputs[index].info : nullptr;
}

const tw_value_info* tw_model_output(const tw_model* model, size_t index) {
  return model && index < model->outputs.size() ? &model->outputs[index].info : nullptr;
}

const char* tw_model_property(const tw_model* model, const char* key) {
  if (!model || !key) return nullptr;
  for (const auto& [name, value] : model->model.metadata().properties) {
    if (name == key) return value.c_str();
  }
  return nullptr;
}

tw_error* tw_model_prepare(const tw_model* model, const tw_shape_range* ranges, size_t count) {
  return error_of([&] {
    const Arguments given{"tw_model_prepare"};
    Model::Shapes smallest;
    Model::Shapes largest;
    for (const tw_shape_range& range : given.many(ranges, count, "ranges")) {
      const char* name = given.string(range.name, "the name of a range");
      smallest[name] = Dims(given.many(range.smallest, range.rank, "smallest")).to_vector();
      largest[name] = Dims(given.many(range.largest, range.rank, "largest")).to_vector();
    }
    given.one(model, "model").model.prepare(smallest, largest);
  });
}

tw_error* tw_model_run(const tw_model* model, const char* const* input_names,
                       tw_tensor* const* inputs, size_t input_count,
                       const char* const* output_names, tw_tensor** outputs, size_t output_count,
                       int32_t (*is_cancelled)(void* context), void* context) {
  return error_of([&] {
    const Arguments given{"tw_model_run"};
    given.many(input_names, input_count, "input_names");
    Model::Tensors fed;
    for (size_t i = 0; const tw_tensor* input : given.many(inputs, input_count, "inputs")) {
      const char* name = given.string(input_names[i++], "the name of an input");
      if (!fed.emplace(name, given.one(input, "an input").tensor).second)
        fail("tw_model_run: input \"{}\" is given twice; it must be given once", name);
    }

    if (output_count == 0) fail("tw_model_run: output_count is 0; it must be at least 1");
    given.many(output_names, output_count, "output_names");
    RunOptions options;
    for (size_t i = 0; const tw_tensor* target : given.many(outputs, output_count, "outputs")) {
      const char* name = given.string(output_names[i++], "the name of an output");
      if (std::ranges::count(options.outputs, name) > 0)
        fail("tw_model_run: output \"{}\" is named twice; it must be named once", name);
      if (target && target->is_read_only)
        fail("tw_model_run: the tensor for output \"{}\" is read-only; it must be writable", name);
      options.outputs.emplace_back(name);
      if (target) options.out.emplace(name, target->tensor);
    }
    if (is_cancelled) options.is_cancelled = [=] { return is_cancelled(context) != 0; };

    const Model::Tensors results = given.one(model, "model").model.run(fed, options);
    std::vector<std::unique_ptr<tw_tensor>> made(output_count);
    for (size_t i = 0; i < output_count; ++i) {
      if (!outputs[i]) made[i] = std::make_unique<tw_tensor>(results.at(output_names[i]));
    }
    for (size_t i = 0; i < output_count; ++i) {
      if (made[i]) outputs[i] = made[i].release();
    }
  });
}

void tw_model_release(tw_model* model) { delete model; }
