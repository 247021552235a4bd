#include <algorithm>

#include "core/platform.h"
#include "handles.h"

using namespace tilewright;
using namespace tilewright::c;

namespace {

tw_device_info view_of(const DeviceInfo& info) {
  return {info.id.c_str(), info.kind.c_str(), info.name.c_str(), info.software ? 1 : 0};
}

const std::vector<tw_device_info>& listed_devices() {
  static const auto& views = *[] {
    stay_loaded();
    static const auto& all = *new std::vector(devices());
    auto* list = new std::vector<tw_device_info>;
    std::ranges::transform(all, std::back_inserter(*list), view_of);
    return list;
  }();
  return views;
}

DeviceOptions options_from(const tw_device_options* given) {
  if (!given) return {};
  if (given->size != sizeof *given)
    fail("tw_device_open: options->size is {}; this release knows only {}", given->size,
         sizeof *given);
  return {.threads = given->threads,
          .stream = given->stream ? std::optional(given->stream) : std::nullopt};
}

}  // namespace

tw_device::tw_device(const Device& opened) : device(opened), info(view_of(opened.info())) {}

tw_error* tw_device_at(size_t index, const tw_device_info** info) {
  return error_of([&] {
    const auto& all = listed_devices();
    Arguments{"tw_device_at"}.one(info, "info") = index < all.size() ? &all[index] : nullptr;
  });
}

tw_error* tw_device_open(const char* name, const tw_device_options* options, tw_device** device) {
  return error_of([&] {
    const Arguments given{"tw_device_open"};
    tw_device*& result = given.one(device, "device");
    stay_loaded();
    result = new tw_device(Device(given.string(name, "name"), options_from(options)));
  });
}

const tw_device_info* tw_device_describe(const tw_device* device) {
  return device ? &device->info : nullptr;
}

tw_error* tw_device_synchronize(const tw_device* device) {
  return error_of(
      [&] { Arguments{"tw_device_synchronize"}.one(device, "device").device.synchronize(); });
}

void tw_device_release(tw_device* device) { delete device; }
