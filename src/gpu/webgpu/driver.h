// What the WebGPU back end needs of a WebGPU implementation: wgpu-native, or a browser's.
#pragma once

#include <functional>

#include "gpu/kernels/planner.h"

namespace tilewright::webgpu {

// One of the implementation's objects, which is released with its last copy.
using Object = std::shared_ptr<void>;

enum class Access : uint8_t { uniform, read, write };

struct Binding {
  void* buffer;
  int64_t offset, size;
};

class Driver {
 public:
  virtual ~Driver() = default;

  // Its limits are max_buffer_bytes, max_binding_bytes and max_bindings.
  virtual const DeviceInfo& info() const = 0;
  virtual const gpu::Capabilities& capabilities() const = 0;
  // A browser's driver takes standard WGSL, and cannot wait.
  virtual bool is_browser() const = 0;
  virtual bool is_lost() const { return false; }

  // These may be called on several threads at once.
  virtual void* create_tensor_buffer(int64_t bytes) = 0;  // Null if memory has run out.
  virtual Object create_argument_buffer(int64_t bytes) = 0;
  // Holds on to the caller's buffer, which must be at least this long.
  virtual Object retain(void* buffer, int64_t bytes) = 0;
  virtual Object compile(const std::string& name, const std::string& code,
                         std::span<const Access> bindings) = 0;
  virtual Object bind(void* pipeline, std::span<const Binding> bindings) = 0;

  // These are called on one at a time, and take effect in order.
  virtual void destroy_tensor_buffer(void* buffer) = 0;
  virtual bool is_ready(void* /*pipeline*/) { return true; }  // A browser compiles it later.
  // `seconds` is an estimate.
  virtual void dispatch(void* pipeline, void* group, int64_t workgroups, double seconds) = 0;
  // The seconds on the device of each of the `count` dispatches that `dispatch_one` makes.
  virtual std::vector<double> time(size_t count,
                                   const std::function<void(size_t)>& dispatch_one) = 0;
  virtual void write(void* buffer, std::span<const std::byte> bytes) = 0;
  virtual void read(std::span<const Readback> readbacks) = 0;
  virtual void submit() = 0;
  virtual void finish() = 0;
  virtual bool is_busy() { return false; }  // With work that has been submitted.
  virtual void release_staging() {}
};

std::unique_ptr<Backend> backend_on(std::unique_ptr<Driver> driver);
Driver& driver_of(Backend& device);

}  // namespace tilewright::webgpu
