// Finding and opening the devices that tensors live on.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tilewright {

namespace detail {
struct Access;
struct DeviceState;
}  // namespace detail

struct DeviceInfo {
  std::string id;         ///< What opens it: "cpu", "webgpu:0", "cuda:1".
  std::string kind;       ///< "cpu", "webgpu", "cuda" or "hip".
  std::string name;       ///< The product name.
  bool software = false;  ///< A GPU emulated on the CPU, which "auto" never takes.
  std::vector<std::string> features;
  std::map<std::string, int64_t> limits;
};

struct DeviceOptions {
  /// Optional GPU features to leave off: "subgroups", "f16", "timestamps", "matrices".
  std::vector<std::string> disable = {};
  /// "adapter" for all that the hardware offers, "baseline" for WebGPU's default limits, or
  /// "compatibility" for those of its compatibility mode.
  std::string limits = "adapter";
  /// Threads of the CPU device. 0 means one for each core that the process may use.
  int threads = 0;
  /// For CUDA and HIP, the caller's stream, on which all work is then queued. It must outlive that
  /// work. Otherwise the device has one of its own, which keeps its order with the default stream.
  std::optional<void*> stream = {};
  /// For WebGPU, the caller's WGPUDevice from the same wgpu-native library, with whatever features
  /// and limits it has. The name should be that of its adapter.
  void* webgpu_device = nullptr;
};

/// A handle to an open device. Opening the same name with the same options gives the same device,
/// unless that has been lost.
class Device {
 public:
  /// `name` is "auto", "cpu", or a GPU kind with an optional index: "webgpu", "cuda:1", "hip".
  /// "auto" takes a hardware GPU, else the CPU.
  Device(const std::string& name, const DeviceOptions& options = {});
  Device(const char* name = "auto") : Device(std::string(name)) {}

  /// The features and limits that it was opened with.
  const DeviceInfo& info() const;

  /// Waits for all the work given to it so far.
  void synchronize() const;

  /// Gives back the memory that it keeps only to repeat work faster: plans, other than each
  /// model's latest, and idle buffers. Tensors and models are unaffected.
  void release_memory() const;

  /// Bounds that memory, with half for the plans and half for the buffers. With no limit, plans
  /// take 128 MiB, and the buffers follow the size of the work.
  void set_cache_limit(std::optional<int64_t> bytes) const;

  bool operator==(const Device&) const = default;

 private:
  friend struct detail::Access;
  explicit Device(detail::DeviceState* state) : state_(state) {}
  detail::DeviceState* state_;
};

/// Every device that can be opened.
std::vector<DeviceInfo> devices();

/// For each kind of GPU with no device here, the reason.
std::map<std::string, std::string> missing_devices();

}  // namespace tilewright
