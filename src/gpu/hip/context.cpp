#include "gpu/hip/context.h"

#include <array>

#include "core/arithmetic.h"
#include "core/parallel.h"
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

DeviceInfo describe(const Driver& driver, int index, const DeviceOptions& options) {
  std::array<char, 256> name{};
  size_t bytes = 0;
  driver.check(driver.device_name(name.data(), name.size() - 1, device_at(driver, index)),
               "name a device");
  driver.check(driver.device_bytes(&bytes, device_at(driver, index)), "measure a device");
  const auto attribute = [&](int number) { return attribute_of(driver, index, number); };
  const bool is_baseline = options.limits == "baseline";
  DeviceInfo info{text("{}:{}", kind_of(driver.vendor), index),
                  kind_of(driver.vendor),
                  name.data(),
                  false,
                  {"subgroups", "f16", "f64"},
                  {{"max_buffer_bytes", bytes},
                   {"compute_units", attribute(driver.compute_units)},
                   {"subgroup_size", attribute(driver.wave_size)},
                   {"workgroup_bytes", is_baseline ? 16 * kKiB : attribute(driver.shared_bytes)},
                   {"workgroup_threads", is_baseline ? 256 : attribute(driver.max_threads)}}};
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
  Compiler::of(vendor);
  std::vector<DeviceInfo> devices(count);
  for (int index = 0; index < count; ++index) devices[index] = describe(driver, index, {});
  return devices;
}

Context::Current::Current(const Context& context) : driver_(context.driver) {
  driver_.check(driver_.push_context(context.context_), "select its device");
}

Context::Current::~Current() {
  Handle ours = nullptr;
  driver_.pop_context(&ours);
}

Context::Context(Vendor vendor, int index, const DeviceOptions& options)
    : driver(Driver::of(vendor)), info(describe(driver, index, options)) {
  const auto has = [&](const char* feature) {
    return std::ranges::count(info.features, feature) > 0;
  };
  capabilities = {static_cast<int>(info.limits["workgroup_threads"]),
                  info.limits["workgroup_bytes"],
                  has("subgroups"),
                  static_cast<int>(info.limits["compute_units"]),
                  true,
                  has("matrices") ? 16 : 0};
  capabilities.keeps_kernels = true;
  if (vendor == Vendor::cuda)
    architecture_ = text("sm_{}{}", attribute_of(driver, index, driver.major),
                         attribute_of(driver, index, driver.minor));
  // The primary context is the one that PyTorch, CuPy and the runtime API use.
  driver.check(driver.retain_context(&context_, device_at(driver, index)), "open a device");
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
  std::array<int, 2> version{};
  compiler.compiler_version(version.data(), &version[1]);
  const SealedFile cached(
      "kernel", 1,
      text("{} {} compiled by {}\n{}", info.name, architecture_, join(version, "."), source));

  // The cache is only ever a short cut, so a file that cannot be read, used or written is passed
  // over.
  Handle module = nullptr;
  const std::optional<std::string> code = cached.read().contents;
  if (!code || driver.load_module(&module, code->data()) != 0) {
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
                                      static_cast<int>(gpu::shared_bytes_of(kernel))),
                 "reserve workgroup memory");
  }
  return function;
}

std::vector<const Handle*> Context::functions(std::span<const gpu::Kernel* const> kernels) {
  const std::scoped_lock lock(mutex_);
  return find_or_make(functions_, kernels,
                      [&](const gpu::Kernel* kernel) { return load(*kernel); });
}

int64_t Context::function_count() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(functions_);
}

}  // namespace tilewright::hip
