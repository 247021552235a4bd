#include "gpu/webgpu/native/context.h"

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/webgpu/native/driver.h"

namespace tilewright::webgpu {

namespace {

constexpr std::array kErrorFilters = {WGPUErrorFilter_Validation, WGPUErrorFilter_OutOfMemory};

struct Adapter {
  WGPUAdapter handle;
  std::string name;
  WGPUAdapterType type;
};

// They live as long as the process, as devices do.
const std::vector<Adapter>& adapters() {
  static const auto& found = *[] {
    WGPUInstanceExtras extras{};
    extras.chain.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras);
    extras.backends = WGPUInstanceBackend_Primary;
    WGPUInstanceDescriptor descriptor{};
    descriptor.nextInChain = &extras.chain;
    WGPUInstance instance = wgpuCreateInstance(&descriptor);
    std::vector<WGPUAdapter> handles(
        instance ? wgpuInstanceEnumerateAdapters(instance, nullptr, nullptr) : 0);
    if (!handles.empty()) wgpuInstanceEnumerateAdapters(instance, nullptr, handles.data());
    auto* list = new std::vector<Adapter>;
    for (WGPUAdapter handle : handles) {
      WGPUAdapterInfo info{};
      wgpuAdapterGetInfo(handle, &info);
      list->push_back({handle, string_of(info.device), info.adapterType});
      wgpuAdapterInfoFreeMembers(info);
    }
    std::ranges::stable_sort(*list, {}, [](const Adapter& adapter) {
      return std::pair(adapter.type == WGPUAdapterType_CPU, adapter.type);
    });
    return list;
  }();
  return found;
}

std::vector<std::pair<std::string, WGPUFeatureName>> features_of(const Adapter& adapter,
                                                                 const DeviceOptions& options) {
  std::vector<std::pair<std::string, WGPUFeatureName>> features = {
      {"subgroups", static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup)},
      {"f16", WGPUFeatureName_ShaderF16},
      {"timestamps", WGPUFeatureName_TimestampQuery}};
  std::erase_if(features, [&](const auto& feature) {
    auto* const own = static_cast<WGPUDevice>(options.webgpu_device);
    return !(own ? wgpuDeviceHasFeature(own, feature.second)
                 : wgpuAdapterHasFeature(adapter.handle, feature.second)) ||
           std::ranges::count(options.disable, feature.first) > 0;
  });
  return features;
}

WGPULimits limits_of(const Adapter& adapter, const DeviceOptions& options) {
  WGPULimits limits{};
  options.webgpu_device
      ? wgpuDeviceGetLimits(static_cast<WGPUDevice>(options.webgpu_device), &limits)
      : wgpuAdapterGetLimits(adapter.handle, &limits);
  if (options.limits == "baseline" || options.limits == "compatibility") {
    limits.maxBufferSize = 256 * kMiB;
    limits.maxStorageBufferBindingSize = 128 * kMiB;
    limits.maxStorageBuffersPerShaderStage = 8;
    limits.maxComputeWorkgroupStorageSize = 16 * kKiB;
    limits.maxComputeInvocationsPerWorkgroup = limits.maxComputeWorkgroupSizeX =
        limits.maxComputeWorkgroupSizeY = options.limits == "baseline" ? 256 : 128;
    limits.maxComputeWorkgroupsPerDimension = 65535;
    limits.minStorageBufferOffsetAlignment = limits.minUniformBufferOffsetAlignment = 256;
  }
  // Some drivers report no limit at all.
  limits.maxBufferSize = std::min(limits.maxBufferSize, uint64_t{1} << 40);
  return limits;
}

DeviceInfo describe(int index, const DeviceOptions& options) {
  const Adapter& adapter = adapters()[index];
  const WGPULimits limits = limits_of(adapter, options);
  DeviceInfo info{text("webgpu:{}", index),
                  "webgpu",
                  adapter.name,
                  adapter.type == WGPUAdapterType_CPU,
                  {},
                  {{"max_buffer_bytes", limits.maxBufferSize},
                   {"max_binding_bytes", limits.maxStorageBufferBindingSize},
                   {"max_bindings", limits.maxStorageBuffersPerShaderStage},
                   {"workgroup_bytes", limits.maxComputeWorkgroupStorageSize},
                   {"workgroup_threads", std::min(limits.maxComputeInvocationsPerWorkgroup,
                                                  limits.maxComputeWorkgroupSizeX)}}};
  for (const auto& feature : features_of(adapter, options)) info.features.push_back(feature.first);
  return info;
}

gpu::Hardware hardware_of(const Adapter& adapter) {
  const char* type = adapter.type == WGPUAdapterType_DiscreteGPU ? " discrete" : "";
  return gpu::recognise_gpu(adapter.type == WGPUAdapterType_CPU ? "software" : adapter.name + type)
      .hardware;
}

std::string& thread_error() {
  thread_local std::string error;
  return error;
}

}  // namespace

std::vector<DeviceInfo> list_devices() {
  if (adapters().empty())
    fail("WebGPU found no adapter; it needs a GPU driver for Vulkan, Metal or Direct3D 12");
  std::vector<DeviceInfo> devices;
  for (int index = 0; index < std::ssize(adapters()); ++index)
    devices.push_back(describe(index, {}));
  return devices;
}

Context::Context(int index, const DeviceOptions& options)
    : info(describe(index, options)),
      limits(limits_of(adapters()[index], options)),
      is_borrowed_(options.webgpu_device) {
  capabilities.max_threads = static_cast<int>(info.limits["workgroup_threads"]);
  capabilities.shared_bytes = limits.maxComputeWorkgroupStorageSize;
  capabilities.subgroups = std::ranges::count(info.features, "subgroups") > 0;
  capabilities.pairs = std::ranges::count(info.features, "f16") > 0;
  capabilities.byte_dots = options.limits == "adapter" || options.limits == kCrampedLimits;
  capabilities.describe_as(hardware_of(adapters()[index]));
  if (options.limits == kCrampedLimits) {
    info.limits["max_binding_bytes"] = upload_bytes = download_bytes = 4 * kKiB;
    info.limits["max_bindings"] = std::min<int64_t>(info.limits["max_bindings"], 48);
    grid_side = 2;
    capabilities.describe_as(gpu::gpu_named("nvidia-h100").hardware);
    capabilities.longest_dispatch = 1e-9;
  }
  if (is_borrowed_) {
    device_.reset(static_cast<WGPUDevice>(options.webgpu_device));
    wgpuDeviceAddRef(device());
  } else {
    open(index, options);
  }
}

void Context::open(int index, const DeviceOptions& options) {
  const Adapter& adapter = adapters()[index];
  std::vector<WGPUFeatureName> features;
  for (const auto& feature : features_of(adapter, options)) features.push_back(feature.second);
  WGPUDeviceDescriptor descriptor{};
  descriptor.requiredFeatureCount = features.size();
  descriptor.requiredFeatures = features.data();
  descriptor.requiredLimits = &limits;
  descriptor.uncapturedErrorCallbackInfo.callback = [](const WGPUDevice*, WGPUErrorType,
                                                       WGPUStringView message, void*, void*) {
    if (thread_error().empty()) thread_error() = string_of(message);
  };
  const auto on_loss = [](const WGPUDevice*, WGPUDeviceLostReason, WGPUStringView message,
                          void* self,
                          void*) { static_cast<Context*>(self)->lose(string_of(message)); };
  descriptor.deviceLostCallbackInfo = {nullptr, WGPUCallbackMode_AllowSpontaneous, on_loss, this,
                                       nullptr};
  // wgpu answers before it returns.
  const auto on_answer = [](WGPURequestDeviceStatus, WGPUDevice device, WGPUStringView message,
                            void* self, void*) {
    static_cast<Context*>(self)->device_.reset(device);
    if (!device) thread_error() = string_of(message);
  };
  wgpuAdapterRequestDevice(adapter.handle, &descriptor,
                           {nullptr, WGPUCallbackMode_AllowSpontaneous, on_answer, this, nullptr});
  if (!device_) fail("{} cannot be opened: {}", info.id, take_error());
}

Context::Watch::Watch(const Context& context) : context_(context) {
  if (!context.is_borrowed_) return;
  context.watch_mutex_.lock();
  context.push_scopes();
}

Context::Watch::~Watch() {
  if (!context_.is_borrowed_) return;
  context_.pop_scopes();
  context_.watch_mutex_.unlock();
}

void Context::push_scopes() const {
  for (const WGPUErrorFilter filter : kErrorFilters) wgpuDevicePushErrorScope(device(), filter);
}

void Context::pop_scopes() const {
  const auto on_pop = [](WGPUPopErrorScopeStatus, WGPUErrorType, WGPUStringView message, void*,
                         void*) {
    if (thread_error().empty()) thread_error() = string_of(message);
  };
  for (size_t i = 0; i < kErrorFilters.size(); ++i)
    wgpuDevicePopErrorScope(device(),
                            {nullptr, WGPUCallbackMode_AllowSpontaneous, on_pop, nullptr, nullptr});
}

std::string Context::take_error() const {
  if (is_borrowed_) {
    pop_scopes();
    push_scopes();
  }
  return std::exchange(thread_error(), {});
}

bool Context::is_lost() const {
  const std::scoped_lock lock(mutex_);
  return !loss_.empty();
}

void Context::lose(const std::string& reason) const {
  const std::scoped_lock lock(mutex_);
  if (loss_.empty()) loss_ = "the device was lost, and must be opened again: " + reason;
}

void Context::check(std::string_view action) const {
  const std::string error = take_error();
  const std::scoped_lock lock(mutex_);
  if (!loss_.empty()) fail(ErrorCode::device_lost, "{} failed to {}: {}", info.id, action, loss_);
  if (!error.empty()) fail(ErrorCode::internal, "{} failed to {}: {}", info.id, action, error);
}

Owned<WGPUBuffer> Context::try_create_buffer(int64_t bytes, WGPUBufferUsage usage,
                                             bool is_mapped) const {
  WGPUBufferDescriptor descriptor{};
  descriptor.usage = usage;
  descriptor.size = bytes;
  descriptor.mappedAtCreation = is_mapped;
  Owned<WGPUBuffer> buffer(wgpuDeviceCreateBuffer(device(), &descriptor));
  const bool failed = !take_error().empty();
  check("allocate");
  return failed ? nullptr : std::move(buffer);
}

Owned<WGPUBuffer> Context::create_buffer(int64_t bytes, WGPUBufferUsage usage,
                                         bool is_mapped) const {
  auto buffer = try_create_buffer(bytes, usage, is_mapped);
  if (!buffer)
    fail(ErrorCode::out_of_memory, "{} is out of memory: cannot allocate {} bytes", info.id, bytes);
  return buffer;
}

}  // namespace tilewright::webgpu
