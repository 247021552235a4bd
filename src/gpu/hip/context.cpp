#include "gpu/hip/context.h"

#include <array>

#include "core/arithmetic.h"
#include "core/sealed_file.h"
#include "core/text.h"
#include "gpu/hip/backend.h"

namespace tilewright::hip {

namespace {

int device_at(const Driver& driver, int index) {
  int device = 0;
  driver.check(driver.device(&device, index), "find a device");
  return device;
}

int attribute_of(const Driver& driver, int index, int attribute) {
  int value = 0;
  driver.check(driver.attribute(&value, attribute, device_at(driver, index)), "describe a device");
  return value;
}

// Such as 75, for compute capability 7.5.
int capability_of(const Driver& driver, int index) {
  return 10 * attribute_of(driver, index, driver.major) + attribute_of(driver, index, driver.minor);
}

bool can_compile_for(const Compiler& compiler, int capability) {
  int count = 0;
  compiler.architecture_count(&count);
  std::vector<int> known(count);
  compiler.architectures(known.data());
  return std::ranges::count(known, capability) > 0;
}

DeviceInfo describe(const Driver& driver, int index, const DeviceOptions& options) {
  std::array<char, 256> name{};
  size_t bytes = 0;
  driver.check(driver.device_name(name.data(), name.size() - 1, device_at(driver, index)),
               "name a device");
  driver.check(driver.device_bytes(&bytes, device_at(driver, index)), "measure a device");
  const auto attribute = [&](int number) { return attribute_of(driver, index, number); };
  const bool is_baseline = options.limits != "adapter";
  const int least_threads = options.limits == "compatibility" ? 128 : 256;
  DeviceInfo info{
      text("{}:{}", kind_of(driver.vendor), index),
      kind_of(driver.vendor),
      name.data(),
      false,
      {"subgroups", "f16", "f64"},
      {{"max_buffer_bytes", bytes},
       {"compute_units", attribute(driver.compute_units)},
       {"subgroup_size", attribute(driver.wave_size)},
       {"workgroup_bytes", is_baseline ? 16 * kKiB : attribute(driver.shared_bytes)},
       {"workgroup_threads", is_baseline ? least_threads : attribute(driver.max_threads)}}};
  // The matrix instructions that the printer uses came with compute capability 8.
  if (driver.vendor == Vendor::cuda && attribute(driver.major) >= 8)
    info.features.emplace_back("matrices");
  for (const std::string& feature : options.disable) std::erase(info.features, feature);
  return info;
}

}  // namespace

std::vector<DeviceInfo> list_devices(Vendor vendor) {
  const Driver& driver = Driver::of(vendor);
  int count = 0;
  driver.check(driver.device_count(&count), "count its devices");
  if (count == 0) fail("its driver reports no device");
  const Compiler& compiler = Compiler::of(vendor);
  std::vector<DeviceInfo> devices;
  // CUDA lists its fastest devices first.
  for (int index = 0; index < count; ++index) {
    if (vendor == Vendor::cuda && !can_compile_for(compiler, capability_of(driver, index))) break;
    devices.push_back(describe(driver, index, {}));
  }
  if (devices.empty())
    fail("this NVRTC cannot compile for sm_{}; NVRTC 13 needs sm_75 or later, and 12 needs sm_50",
         capability_of(driver, 0));
  return devices;
}

Context::Current::Current(const Context& context) : driver_(context.driver) {
  if (driver_.vendor == Vendor::cuda) {
    driver_.check(driver_.push_context(context.context_), "select its device");
  } else {
    driver_.check(driver_.get_device(&callers_device_), "find the current device");
    driver_.check(driver_.set_device(context.index_), "select its device");
  }
}

Context::Current::~Current() {
  Handle ours = nullptr;
  driver_.handled(driver_.vendor == Vendor::cuda ? driver_.pop_context(&ours)
                                                 : driver_.set_device(callers_device_));
}

Context::Context(Vendor vendor, int index, const DeviceOptions& options)
    : driver(Driver::of(vendor)), info(describe(driver, index, options)), index_(index) {
  const auto has = [&](const char* feature) {
    return std::ranges::count(info.features, feature) > 0;
  };
  capabilities =
      gpu::recognise_gpu((vendor == Vendor::cuda ? "nvidia " : "amd ") + info.name).capabilities();
  capabilities.max_threads = static_cast<int>(info.limits["workgroup_threads"]);
  capabilities.shared_bytes = info.limits["workgroup_bytes"];
  capabilities.compute_units = static_cast<int>(info.limits["compute_units"]);
  capabilities.subgroups = has("subgroups");
  if (has("matrices")) capabilities.matrices = gpu::kNvidiaMatrices;
  capabilities.wide_indices = capabilities.keeps_kernels = true;
  // Before these compute capabilities, the instructions are missing or slow.
  capabilities.pairs = has("f16") && (vendor == Vendor::hip || capability_of(driver, index) >= 70);
  capabilities.byte_dots = vendor == Vendor::hip || capability_of(driver, index) >= 61;
  capabilities.byte_matrices = has("matrices");
  if (vendor == Vendor::cuda) {
    architecture_ = text("sm_{}", capability_of(driver, index));
    // The primary context is the one that PyTorch, CuPy and the runtime API use.
    driver.check(driver.retain_context(&context_, device_at(driver, index)), "open a device");
  }
  const Current current(*this);
  // A stream with no flags keeps its order with the default stream, where most callers work.
  if (options.stream) {
    stream = *options.stream;
  } else {
    driver.check(driver.create_stream(&stream, 0), "create a stream");
  }
}

Handle Context::load(const gpu::Kernel& kernel) const {
  const Current current(*this);
  const Compiler& compiler = Compiler::of(driver.vendor);
  const std::string source = gpu::print_cpp(kernel, driver.vendor);
  std::vector<int> version(2);
  compiler.compiler_version(version.data(), &version[1]);
  // hipRTC's own version stays the same from one release of ROCm to the next.
  if (driver.vendor == Vendor::hip) driver.runtime_version(&version.emplace_back());
  const SealedFile cached(
      "kernel", 1,
      text("{} {} compiled by {}\n{}", info.name, architecture_, join(version, "."), source));

  // The cache is only ever a short cut, so a file that cannot be read, used or written is passed
  // over.
  Handle module = nullptr;
  const std::optional<std::string> code = cached.read().contents;
  if (!code || driver.handled(driver.load_module(&module, code->data())) != 0) {
    const std::string fresh = compiler.build(source, architecture_);
    driver.check(driver.load_module(&module, fresh.data()), "load a kernel");
    try {
      cached.write(fresh);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  }
  Handle function = nullptr;
  driver.check(driver.find_function(&function, module, kernel.name.c_str()), "find a kernel");
  // Only NVIDIA offers more than it gives unasked.
  if (driver.vendor == Vendor::cuda) {
    driver.check(driver.set_attribute(function, driver.shared_limit,
                                      static_cast<int>(kernel.shared_bytes())),
                 "reserve workgroup memory");
  }
  return function;
}

std::vector<const Handle*> Context::functions(std::span<const gpu::Kernel* const> kernels) {
  return functions_.find(kernels, [&](const gpu::Kernel* kernel) { return load(*kernel); });
}

}  // namespace tilewright::hip
