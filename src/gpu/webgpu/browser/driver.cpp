#include "gpu/webgpu/browser/driver.h"

#include "core/pending.h"
#include "core/text.h"

namespace tilewright::webgpu {

// An object is a number that passes for a pointer. Sizes are doubles, which JavaScript takes as
// they are.
namespace bridge {

#define TILEWRIGHT_BRIDGE(name) __attribute__((import_module("gpu"), import_name(#name))) name

void* TILEWRIGHT_BRIDGE(create_buffer)(int device, double bytes, bool has_arguments);
void TILEWRIGHT_BRIDGE(destroy_buffer)(int device, void* buffer);
void TILEWRIGHT_BRIDGE(release)(int device, void* object);
void* TILEWRIGHT_BRIDGE(compile)(int device, const char* name, size_t name_size, const char* code,
                                 size_t code_size, const Access* bindings, size_t count);
bool TILEWRIGHT_BRIDGE(is_ready)(int device, void* pipeline);
// Each range is an object, an offset and a size.
void* TILEWRIGHT_BRIDGE(bind)(int device, void* pipeline, const double* ranges, size_t count);
void TILEWRIGHT_BRIDGE(dispatch)(int device, void* pipeline, void* group, uint32_t width,
                                 uint32_t height, double seconds);
// The next dispatches are timed, and JavaScript keeps the times.
void TILEWRIGHT_BRIDGE(time)(int device, size_t count);
void TILEWRIGHT_BRIDGE(write)(int device, void* buffer, const std::byte* bytes, size_t size);
// False if it has only begun. When the call that led here is made again, this fills the targets.
bool TILEWRIGHT_BRIDGE(read)(int device, const double* ranges, std::byte* const* targets,
                             size_t count);

#undef TILEWRIGHT_BRIDGE

}  // namespace bridge

namespace {

class BrowserDriver : public Driver {
 public:
  BrowserDriver(int device, DeviceInfo info, const gpu::Capabilities& capabilities)
      : device_(device), info_(std::move(info)), capabilities_(capabilities) {}

  const DeviceInfo& info() const override { return info_; }
  const gpu::Capabilities& capabilities() const override { return capabilities_; }
  bool is_browser() const override { return true; }

  // A browser reports a lack of memory later, and so as a failure of the device.
  void* create_tensor_buffer(int64_t bytes) override {
    return bridge::create_buffer(device_, bytes, false);
  }
  Object create_argument_buffer(int64_t bytes) override {
    return own(bridge::create_buffer(device_, bytes, true));
  }
  // JavaScript has checked it, and given it a number of its own.
  Object retain(void* buffer, int64_t) override { return own(buffer); }

  Object compile(const std::string& name, const std::string& code,
                 std::span<const Access> bindings) override {
    return own(bridge::compile(device_, name.data(), name.size(), code.data(), code.size(),
                               bindings.data(), bindings.size()));
  }

  Object bind(void* pipeline, std::span<const Binding> bindings) override {
    std::vector<double> ranges;
    for (const Binding& binding : bindings) add_range(ranges, binding);
    return own(bridge::bind(device_, pipeline, ranges.data(), bindings.size()));
  }

  void destroy_tensor_buffer(void* buffer) override { bridge::destroy_buffer(device_, buffer); }

  bool is_ready(void* pipeline) override { return bridge::is_ready(device_, pipeline); }

  void dispatch(void* pipeline, void* group, int64_t workgroups, double seconds) override {
    const auto [width, height] = gpu::wrap_grid(workgroups);
    bridge::dispatch(device_, pipeline, group, width, height, seconds);
  }

  std::vector<double> time(size_t count, const std::function<void(size_t)>& dispatch_one) override {
    bridge::time(device_, count);
    for (size_t i = 0; i < count; ++i) dispatch_one(i);
    return std::vector<double>(count);
  }

  void write(void* buffer, std::span<const std::byte> bytes) override {
    bridge::write(device_, buffer, bytes.data(), bytes.size());
  }

  void read(std::span<const Readback> readbacks) override {
    std::vector<double> ranges;
    std::vector<std::byte*> targets;
    for (const auto& [buffer, offset, target] : readbacks) {
      add_range(ranges, {buffer->handle, offset, std::ssize(target)});
      targets.push_back(target.data());
    }
    if (!bridge::read(device_, ranges.data(), targets.data(), targets.size())) throw Pending();
  }

  // JavaScript does both of these.
  void submit() override {}
  void finish() override {}

 private:
  static void add_range(std::vector<double>& ranges, const Binding& range) {
    ranges.push_back(reinterpret_cast<uintptr_t>(range.buffer));
    ranges.push_back(range.offset);
    ranges.push_back(range.size);
  }

  Object own(void* object) const {
    return {object, [device = device_](void* last) { bridge::release(device, last); }};
  }

  int device_;
  DeviceInfo info_;
  gpu::Capabilities capabilities_;
};

}  // namespace

std::unique_ptr<Backend> open_in_browser(int device, DeviceInfo info,
                                         const gpu::Capabilities& capabilities) {
  return backend_on(std::make_unique<BrowserDriver>(device, std::move(info), capabilities));
}

}  // namespace tilewright::webgpu
