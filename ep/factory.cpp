// What ONNX Runtime finds when it loads the plugin: our devices, and how to make a provider for
// one.
#include <charconv>

#include "core/platform.h"
#include "core/platform/export.h"
#include "device_memory.h"
#include "provider.h"

// NOLINTBEGIN(bugprone-unhandled-exception-at-new): status_of handles it
namespace tilewright::ep {

namespace {

constexpr const char* kDeviceKey = "device";

// Hardware GPUs, as "auto" ranks them, then the CPU, and then software GPUs. Each is an index into
// `all`. If there is no room for them all, the CPU keeps its place.
std::vector<int> best_first(const std::vector<DeviceInfo>& all, size_t room) {
  std::vector<int> order;
  for (const bool software : {false, true}) {
    for (int index = 0; index < std::ssize(all); ++index) {
      const size_t reserved = software || all[index].kind == "cpu" ? 0 : 1;
      if (all[index].software == software && order.size() + reserved < room) order.push_back(index);
    }
  }
  return order;
}

DeviceOptions options_in(const OrtSessionOptions* session) {
  // ONNX Runtime puts the provider's name, in lower case, before each of its options.
  constexpr std::string_view kPrefix = "ep.tilewrightexecutionprovider.";
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  DeviceOptions options;
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (!key.starts_with(kPrefix)) continue;
    if (const std::string name = key.substr(kPrefix.size()); name != "threads")
      fail("{} has no option \"{}\"; it has threads", kName, name);
    const char* end = value.data() + value.size();
    const auto parsed = std::from_chars(value.data(), end, options.threads);
    if (parsed.ec != std::errc() || parsed.ptr != end)
      fail("{}: threads is \"{}\"; it must be a whole number", kName, value);
  }
  return options;
}

class Factory : public OrtEpFactory {
 public:
  Factory();

 private:
  size_t offer(std::span<const OrtHardwareDevice* const> found, std::span<OrtEpDevice*> offered);
  const OrtHardwareDevice* describe_gpu(const DeviceInfo& info, int index);

  // ONNX Runtime keeps pointers to these.
  std::vector<Ort::MemoryInfo> memories_;
  std::vector<std::shared_ptr<OrtHardwareDevice>> gpus_;
};

Factory::Factory() : OrtEpFactory{} {
  ort_version_supported = kOrtVersion;
  GetName = [](const OrtEpFactory*) noexcept { return kName; };
  GetVendor = [](const OrtEpFactory*) noexcept { return kVendor; };
  GetVendorId = [](const OrtEpFactory*) noexcept { return kVendorId; };
  GetVersion = [](const OrtEpFactory*) noexcept -> const char* { return TILEWRIGHT_VERSION; };
  GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* found, size_t count,
                           OrtEpDevice** offered, size_t room, size_t* used) noexcept {
    return status_of(
        [&] { *used = static_cast<Factory*>(self)->offer({found, count}, {offered, room}); });
  };
  CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                const OrtKeyValuePairs* const* metadata, size_t count,
                const OrtSessionOptions* session, const OrtLogger* logger,
                OrtEp** provider) noexcept {
    return status_of([&] {
      if (count != 1) fail("{} was given {} devices; a session must have one", kName, count);
      const Device device(Ort::ConstKeyValuePairs(metadata[0]).GetValue(kDeviceKey),
                          options_in(session));
      *provider = new Provider(device, logger);
    });
  };
  ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo* memory, const OrtKeyValuePairs*,
                       OrtAllocator** allocator) noexcept {
    return status_of([&] { *allocator = new Allocator(memory); });
  };
  ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
    delete static_cast<Allocator*>(allocator);
  };
  CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept {
    return status_of([&] { *transfer = new_data_transfer(); });
  };
  IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
}

// ONNX Runtime's own list of GPUs is empty in many containers, and cannot be matched with ours.
const OrtHardwareDevice* Factory::describe_gpu(const DeviceInfo& info, int index) {
  OrtHardwareDevice* gpu = nullptr;
  // A policy that asks for a GPU must not get a software one.
  Ort::ThrowOnError(Ort::GetEpApi().CreateHardwareDevice(
      info.software ? OrtHardwareDeviceType_CPU : OrtHardwareDeviceType_GPU, 0, index, "", nullptr,
      &gpu));
  return gpus_.emplace_back(gpu, Ort::GetEpApi().ReleaseHardwareDevice).get();
}

size_t Factory::offer(std::span<const OrtHardwareDevice* const> found,
                      std::span<OrtEpDevice*> offered) {
  const auto cpu =
      std::ranges::find(found, OrtHardwareDeviceType_CPU, Ort::GetApi().HardwareDevice_Type);
  expect(cpu != found.end(), "ONNX Runtime to list a CPU");
  const std::vector<DeviceInfo> all = devices();
  size_t count = 0;
  for (const int index : best_first(all, offered.size())) {
    const DeviceInfo& info = all[index];
    const Ort::KeyValuePairs metadata({{kDeviceKey, info.id}, {"name", info.name}});
    Ort::ConstHardwareDevice hardware(info.kind == "cpu" ? *cpu : describe_gpu(info, index));
    Ort::EpDevice device(*this, hardware, metadata.GetConst());
    Ort::ThrowOnError(Ort::GetEpApi().EpDevice_AddAllocatorInfo(
        device, memories_.emplace_back(memory_info(index))));
    offered[count++] = device.release();
  }
  return count;
}

}  // namespace

}  // namespace tilewright::ep

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names
TILEWRIGHT_EXPORT OrtStatus* CreateEpFactories(const char*, const OrtApiBase* base,
                                               const OrtLogger*, OrtEpFactory** factories,
                                               size_t room, size_t* count) noexcept {
  using namespace tilewright;
  const OrtApi* api = base->GetApi(ep::kOrtVersion);
  if (!api)
    return base->GetApi(1)->CreateStatus(ORT_EP_FAIL,
                                         "Tilewright needs ONNX Runtime 1.24 or later");
  Ort::InitApi(api);
  return ep::status_of([&] {
    expect(room > 0, "ONNX Runtime to take a factory");
    stay_loaded();
    factories[0] = new ep::Factory;
    *count = 1;
  });
}

TILEWRIGHT_EXPORT OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  delete static_cast<tilewright::ep::Factory*>(factory);
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
// NOLINTEND(bugprone-unhandled-exception-at-new)
