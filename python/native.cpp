// The C++ API as the private module `tilewright._native`. The package wraps it in Python's idiom.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <chrono>

#include "api/model_state.h"
#include "tilewright/tilewright.h"

namespace nb = nanobind;

namespace tilewright {

void bind_operations(nb::module_& module);
void bind_probes(nb::module_& module);

namespace {

using Released = nb::call_guard<nb::gil_scoped_release>;

Backend& backend_of(const Device& device) { return *detail::Access::state(device).backend; }

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = is_signed_integer(dtype) ? Code::Int : Code::UInt;
  if (is_float(dtype)) code = dtype == DType::bf16 ? Code::Bfloat : Code::Float;
  if (dtype == DType::boolean) code = Code::Bool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

// `as` names the type of elements that were passed as others of the same size.
Tensor wrap(const nb::ndarray<nb::ro>& array, std::optional<DType> as, const Device& device) {
  for (int i = 0; i < kDTypeCount && !as; ++i) {
    if (dlpack_type(static_cast<DType>(i)) == array.dtype()) as = static_cast<DType>(i);
  }
  if (!as)
    fail(
        "the array's elements (DLPack code {}, {} bits) are not supported; they must be bool, "
        "integers or floats",
        array.dtype().code, array.dtype().bits);
  return Tensor::wrap({const_cast<void*>(array.data()), *as,
                       Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                       Shape(array.stride_ptr(), array.stride_ptr() + array.ndim()),
                       std::make_shared<nb::ndarray<nb::ro>>(array)},
                      device);
}

// Only a capsule of DLPack 1 can say so, in the lowest bit of its flags.
bool is_read_only(const nb::capsule& capsule) {
  struct Header {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
  };
  return std::string_view(capsule.name()) == "dltensor_versioned" &&
         (static_cast<const Header*>(capsule.data())->flags & 1) != 0;
}

// `stream` is the one that the consumer will use, unless that keeps its order with ours anyway.
nb::ndarray<nb::array_api> expose(const Tensor& tensor, std::optional<DType> as, int device_type,
                                  int device_index, std::optional<uintptr_t> stream) {
  struct Loan {
    Tensor tensor;
    Streams* streams;
  };
  const Shape shape = tensor.shape();
  const std::vector<size_t> sizes(shape.begin(), shape.end());
  void* data = tensor.data();
  Streams* streams = stream ? backend_of(tensor.device()).streams() : nullptr;
  if (stream && streams)
    streams->hold_back(reinterpret_cast<void*>(*stream));  // NOLINT(performance-no-int-to-ptr)
  const nb::capsule owner(new Loan{tensor, streams}, [](void* pointer) noexcept {
    const std::unique_ptr<Loan> loan(static_cast<Loan*>(pointer));
    try {
      // The memory may now be reused, and by now the consumer's stream may be gone.
      if (loan->streams) loan->streams->finish_all_streams();
    } catch (...) {  // NOLINT(bugprone-empty-catch): the device's next call reports its failure
    }
  });
  return {data,
          sizes.size(),
          sizes.data(),
          owner,
          tensor.strides().data(),
          dlpack_type(as.value_or(tensor.dtype())),
          device_type,
          device_index};
}

void bind_devices(nb::module_& module) {
  nb::class_<DeviceInfo>(module, "DeviceInfo")
      .def_ro("id", &DeviceInfo::id)
      .def_ro("kind", &DeviceInfo::kind)
      .def_ro("name", &DeviceInfo::name)
      .def_ro("software", &DeviceInfo::software)
      .def_ro("features", &DeviceInfo::features)
      .def_ro("limits", &DeviceInfo::limits);
  nb::class_<Device>(module, "Device")
      .def("__init__", [](Device* self, const std::string& name,
                          const std::vector<std::string>& disable, const std::string& limits,
                          int threads) { new (self) Device(name, {disable, limits, threads}); })
      .def_prop_ro("info", &Device::info, nb::rv_policy::reference)
      .def_prop_ro("options",
                   [](const Device& device) {
                     const DeviceOptions& options = detail::Access::state(device).options;
                     return nb::make_tuple(options.disable, options.limits, options.threads);
                   })
      .def_prop_ro("identity",
                   [](const Device& device) { return reinterpret_cast<uintptr_t>(&device.info()); })
      .def_prop_ro("stream",
                   [](const Device& device) {
                     return reinterpret_cast<uintptr_t>(
                         backend_of(device).streams() ? backend_of(device).streams()->own_stream()
                                                      : nullptr);
                   })
      .def(
          "finish_all_streams",
          [](const Device& device) {
            if (Streams* streams = backend_of(device).streams()) streams->finish_all_streams();
          },
          Released())
      .def("release_memory", &Device::release_memory, Released())
      .def("set_cache_limit", &Device::set_cache_limit, nb::arg().none(), Released())
      .def("synchronize", &Device::synchronize, Released());
  module.def("devices", devices).def("missing_devices", missing_devices);
}

void bind_tensors(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (int i = 0; i < kDTypeCount; ++i)
    dtypes.value(std::string(name_of(static_cast<DType>(i))).c_str(), static_cast<DType>(i));
  nb::class_<Tensor>(module, "Tensor")
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("device", &Tensor::device)
      .def("check",
           [](const Tensor& tensor) {
             const detail::TensorState& state = detail::Access::state(tensor);
             graph::read_checked(*state.device->backend, state.array.checks);
           })
      .def_prop_ro("address",
                   [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data()); })
      .def_prop_ro("is_row_major",
                   [](const Tensor& tensor) {
                     return detail::Access::own(tensor).array.layout.is_row_major();
                   })
      .def_prop_ro("is_traced",
                   [](const Tensor& tensor) {
                     return detail::Access::maybe_traced(tensor).trace != nullptr;
                   })
      .def("strided", &Tensor::strided)
      .def("to", &Tensor::to, Released());
  module.def("wrap_address",
             [](uintptr_t address, DType dtype, const Shape& shape, const Device& device) {
               // NOLINTNEXTLINE(performance-no-int-to-ptr)
               return Tensor::wrap({reinterpret_cast<void*>(address), dtype, shape}, device);
             });
  module.def("wrap_host", [](const nb::ndarray<nb::ro>& array, const Device& device) {
    if (array.device_type() != nb::device::cpu::value)
      fail("the capsule is of DLPack device type {}; give the object that has __dlpack__ instead",
           array.device_type());
    return wrap(array, std::nullopt, device);
  });
  module.def("allocate", Tensor::empty);
  module.def("wrap", wrap).def("expose", expose).def("is_read_only", is_read_only);
}

// Python's signal handlers run between the steps of a long run, and an exception from one ends it.
Model::Tensors run_interruptibly(const Model& model, const Model::Tensors& inputs,
                                 std::vector<std::string> outputs, Model::Tensors out,
                                 nb::handle is_cancelled) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point polled = Clock::now();
  const auto poll = [&] {
    if (Clock::now() - polled < std::chrono::milliseconds(50)) return false;
    polled = Clock::now();
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    return !is_cancelled.is_none() && nb::bool_(is_cancelled());
  };
  return model.run(inputs, RunOptions{std::move(outputs), std::move(out), poll});
}

using Contents = nb::ndarray<const uint8_t, nb::c_contig>;

onnx::Bytes bytes_of(const Contents& contents) {
  return std::as_bytes(std::span(contents.data(), contents.size()));
}

// Loads a model whose weights come from elsewhere too: external data from `files`, else from
// `folder`, and `weights` in place of the model's own.
Model assemble(const Contents& contents, const Device& device,
               const std::optional<std::filesystem::path>& folder,
               const std::map<std::string, Contents>& files, const Model::Tensors& weights,
               std::optional<uint32_t> seed) {
  const auto from_folder = folder ? onnx::Origin::in_folder(*folder).external : nullptr;
  onnx::Origin origin{[&](const std::string& name, int64_t offset, int64_t bytes) {
    const auto found = files.find(name);
    if (found == files.end() && from_folder) return from_folder(name, offset, bytes);
    if (found == files.end()) fail(ErrorCode::file, "its data file \"{}\" was not given", name);
    const onnx::Bytes file = bytes_of(found->second);
    if (bytes > std::ssize(file) - offset)
      fail("it needs {} bytes at offset {} of \"{}\", which has only {}", bytes, offset, name,
           file.size());
    return std::make_shared<graph::Constant>(file.subspan(offset, bytes));
  }};
  for (const auto& [name, tensor] : weights) {
    std::vector<std::byte> elements(tensor.size() * size_of(tensor.dtype()));
    tensor.read(elements);
    origin.replacements[name] = {tensor.dtype(), tensor.shape(),
                                 std::make_shared<graph::Constant>(elements)};
  }
  return detail::Access::model(std::make_shared<detail::ModelState>(
      detail::parse_model(bytes_of(contents), origin, "the bytes"), detail::Access::state(device),
      seed.value_or(random_bits())));
}

// A file's text need not be valid UTF-8.
nb::object decoded(const std::string& words) {
  return nb::steal(PyUnicode_DecodeUTF8(words.data(), std::ssize(words), "replace"));
}

nb::tuple metadata_of(const Model& model) {
  const ModelMetadata& metadata = model.metadata();
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[decoded(key)] = decoded(value);
  return nb::make_tuple(decoded(metadata.producer_name), decoded(metadata.producer_version),
                        decoded(metadata.domain), metadata.version, decoded(metadata.description),
                        decoded(metadata.graph_name), decoded(metadata.graph_description),
                        properties);
}

void bind_models(nb::module_& module) {
  nb::class_<ValueInfo>(module, "ValueInfo")
      .def_ro("name", &ValueInfo::name)
      .def_ro("dtype", &ValueInfo::dtype)
      .def_ro("shape", &ValueInfo::shape);
  nb::class_<Dispatch>(module, "Dispatch")
      .def_ro("primitive", &Dispatch::primitive)
      .def_ro("variant", &Dispatch::variant)
      .def_ro("shape", &Dispatch::shape)
      .def_ro("nodes", &Dispatch::nodes);
  nb::class_<Explanation>(module, "Explanation")
      .def_ro("dispatches", &Explanation::dispatches)
      .def_ro("weight_bytes", &Explanation::weight_bytes)
      .def_ro("peak_bytes", &Explanation::peak_bytes);
  nb::class_<Model>(module, "Model")
      .def_static(
          "from_path",
          [](const std::filesystem::path& path, const Device& device) {
            return Model(path, device);
          },
          Released())
      .def_static(
          "from_bytes",
          [](const Contents& bytes, const Device& device) {
            return Model(bytes_of(bytes), device);
          },
          Released())
      .def_static("assemble", assemble, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
                  nb::arg(), nb::arg().none(), Released())
      .def_prop_ro("metadata", metadata_of)
      .def_prop_ro("denotations",
                   [](const Model& model) { return detail::Access::state(model).denotations; })
      .def_prop_ro("optional_inputs", &Model::optional_inputs)
      .def_prop_ro("external_files",
                   [](const Model& model) { return detail::Access::state(model).external_files; })
      .def_prop_ro("inputs", &Model::inputs)
      .def_prop_ro("outputs", &Model::outputs)
      .def_prop_ro("device", &Model::device)
      .def("run", run_interruptibly, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), Released())
      .def("prepare", &Model::prepare, Released())
      .def("emit", &Model::emit, Released())
      .def("explain", &Model::explain, Released());
}

void bind_errors(nb::module_& module) {
  nb::enum_<ErrorCode>(module, "ErrorCode", nb::is_arithmetic(), "What kind of thing went wrong.")
      .value("INVALID_ARGUMENT", ErrorCode::invalid_argument)
      .value("INVALID_MODEL", ErrorCode::invalid_model)
      .value("UNSUPPORTED", ErrorCode::unsupported)
      .value("FILE", ErrorCode::file)
      .value("OUT_OF_MEMORY", ErrorCode::out_of_memory)
      .value("DEVICE_LOST", ErrorCode::device_lost)
      .value("NO_SUCH_DEVICE", ErrorCode::no_such_device)
      .value("CANCELLED", ErrorCode::cancelled)
      .value("INTERNAL", ErrorCode::internal)
      .attr("__module__") = "tilewright";
  // Messages quote names from models, which need not be valid UTF-8.
  module.attr("Error") = nb::steal(PyErr_NewExceptionWithDoc(
      "tilewright.Error", "The base of every error that Tilewright raises.", nullptr, nullptr));
  module.attr("Error").attr("code") = ErrorCode::invalid_argument;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          const nb::object raised = nb::handle(static_cast<PyObject*>(type))(
              nb::steal(PyUnicode_FromFormat("%s", error.what())));
          raised.attr("code") = error.code();
          PyErr_SetObject(static_cast<PyObject*>(type), raised.ptr());
        }
      },
      module.attr("Error").ptr());
}

void bind(nb::module_& module) {
  module.attr("version") = TILEWRIGHT_VERSION;
  nb::set_leak_warnings(false);  // Tensors may be alive at exit.
  bind_errors(module);
  bind_devices(module);
  bind_probes(module);
  bind_tensors(module);
  bind_operations(module);
  bind_models(module);
}

}  // namespace

}  // namespace tilewright

NB_MODULE(_native, module) { tilewright::bind(module); }  // NOLINT
