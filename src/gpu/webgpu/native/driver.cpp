#include "gpu/webgpu/native/driver.h"

#include <utility>

#include "core/text.h"
#include "gpu/webgpu/native/queue.h"

namespace tilewright::webgpu {

namespace {

WGPUBuffer as_buffer(void* handle) { return static_cast<WGPUBuffer>(handle); }

class NativeDriver : public Driver {
 public:
  NativeDriver(int index, const DeviceOptions& options)
      : context_(index, options), queue_(context_) {}

  const DeviceInfo& info() const override { return context_.info; }
  const gpu::Capabilities& capabilities() const override { return context_.capabilities; }
  bool is_browser() const override { return false; }
  bool is_lost() const override { return context_.is_lost(); }
  WGPUDevice handle() const { return context_.device(); }

  void* create_tensor_buffer(int64_t bytes) override {
    const Context::Watch watch(context_);
    return context_.try_create_buffer(bytes, kTensorUsage | WGPUBufferUsage_CopyDst).release();
  }

  Object create_argument_buffer(int64_t bytes) override {
    const Context::Watch watch(context_);
    return context_.create_buffer(
        bytes, WGPUBufferUsage_Uniform | WGPUBufferUsage_Storage | WGPUBufferUsage_CopyDst);
  }

  Object retain(void* handle, int64_t bytes) override {
    WGPUBuffer buffer = as_buffer(handle);
    if (!buffer || (wgpuBufferGetUsage(buffer) & kTensorUsage) != kTensorUsage)
      fail("the buffer's usage must include Storage and CopySrc");
    if (std::cmp_less(wgpuBufferGetSize(buffer), bytes))
      fail("the buffer has {} bytes; it needs {}, the tensor's size rounded up to 16",
           wgpuBufferGetSize(buffer), bytes);
    wgpuBufferAddRef(buffer);
    return Owned<WGPUBuffer>(buffer);
  }

  Object compile(const std::string& name, const std::string& code,
                 std::span<const Access> bindings) override {
    const Context::Watch watch(context_);
    std::vector<WGPUBindGroupLayoutEntry> entries;
    for (const Access access : bindings) {
      constexpr std::array kTypes = {WGPUBufferBindingType_Uniform,
                                     WGPUBufferBindingType_ReadOnlyStorage,
                                     WGPUBufferBindingType_Storage};
      WGPUBindGroupLayoutEntry& entry = entries.emplace_back();
      entry.binding = entries.size() - 1;
      entry.visibility = WGPUShaderStage_Compute;
      entry.buffer.type = kTypes[static_cast<size_t>(access)];
    }
    auto result = std::make_shared<Pipeline>();
    WGPUBindGroupLayoutDescriptor group{};
    group.entryCount = entries.size();
    group.entries = entries.data();
    result->layout.reset(wgpuDeviceCreateBindGroupLayout(context_.device(), &group));
    WGPUBindGroupLayout group_layout = result->layout.get();
    WGPUPipelineLayoutDescriptor groups{};
    groups.bindGroupLayoutCount = 1;
    groups.bindGroupLayouts = &group_layout;
    const Owned<WGPUPipelineLayout> layout(
        wgpuDeviceCreatePipelineLayout(context_.device(), &groups));

    WGPUShaderSourceWGSL source{{nullptr, WGPUSType_ShaderSourceWGSL}, view_of(code)};
    const WGPUShaderModuleDescriptor shader{&source.chain, view_of(name)};
    // The kernels bound their own loops and indices, including those that come from data.
    const Owned<WGPUShaderModule> module(wgpuDeviceCreateShaderModuleTrusted(
        context_.device(), &shader, WGPUShaderRuntimeChecks_None));
    context_.check(text("compile a {} kernel", name));

    WGPUComputePipelineDescriptor descriptor{};
    descriptor.layout = layout.get();
    descriptor.compute.module = module.get();
    descriptor.compute.entryPoint = view_of("main");
    result->pipeline.reset(wgpuDeviceCreateComputePipeline(context_.device(), &descriptor));
    context_.check(text("compile a {} kernel", name));
    return result;
  }

  Object bind(void* pipeline, std::span<const Binding> bindings) override {
    const Context::Watch watch(context_);
    std::vector<WGPUBindGroupEntry> entries;
    for (const Binding& binding : bindings) {
      WGPUBindGroupEntry& entry = entries.emplace_back();
      entry.binding = entries.size() - 1;
      entry.buffer = as_buffer(binding.buffer);
      entry.offset = binding.offset;
      entry.size = binding.size;
    }
    WGPUBindGroupDescriptor descriptor{};
    descriptor.layout = static_cast<Pipeline*>(pipeline)->layout.get();
    descriptor.entryCount = entries.size();
    descriptor.entries = entries.data();
    Owned<WGPUBindGroup> group(wgpuDeviceCreateBindGroup(context_.device(), &descriptor));
    context_.check("bind a kernel's tensors");
    return group;
  }

  // Cached bind groups still refer to the buffer, so releasing it would not free its memory.
  void destroy_tensor_buffer(void* buffer) override {
    finish();
    wgpuBufferDestroy(as_buffer(buffer));
    wgpuBufferRelease(as_buffer(buffer));
  }

  void dispatch(void* pipeline, void* group, int64_t workgroups, double seconds) override {
    const Context::Watch watch(context_);
    queue_.dispatch(static_cast<Pipeline*>(pipeline)->pipeline.get(),
                    static_cast<WGPUBindGroup>(group), workgroups, seconds);
  }
  std::vector<double> time(size_t count, const std::function<void(size_t)>& dispatch_one) override {
    const Context::Watch watch(context_);
    return queue_.time(count, dispatch_one);
  }
  void write(void* buffer, std::span<const std::byte> bytes) override {
    const Context::Watch watch(context_);
    queue_.write(as_buffer(buffer), bytes);
  }
  void read(std::span<const Readback> readbacks) override {
    const Context::Watch watch(context_);
    queue_.read(readbacks);
  }
  void submit() override {
    const Context::Watch watch(context_);
    queue_.submit();
  }
  void finish() override {
    const Context::Watch watch(context_);
    queue_.finish();
  }
  bool is_busy() override { return queue_.is_busy(); }
  void release_staging() override {
    const Context::Watch watch(context_);
    queue_.release_staging();
  }

 private:
  static constexpr WGPUBufferUsage kTensorUsage = WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc;

  struct Pipeline {
    Owned<WGPUBindGroupLayout> layout;
    Owned<WGPUComputePipeline> pipeline;
  };

  const Context context_;
  Queue queue_;
};

}  // namespace

std::unique_ptr<Driver> open_driver(int index, const DeviceOptions& options) {
  return std::make_unique<NativeDriver>(index, options);
}

void* handle_of(Backend& device) { return static_cast<NativeDriver&>(driver_of(device)).handle(); }

}  // namespace tilewright::webgpu
