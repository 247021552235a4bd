#include <charconv>
#include <set>

#include "api/backends.h"
#include "api/state.h"
#include "core/ending.h"
#include "primitive/buffer_pool.h"

namespace tilewright {

using detail::BackendKind;
using detail::DeviceState;

namespace {

struct Survey {
  std::vector<DeviceInfo> devices;
  std::string reason;  // Why there are none.
  int forks = fork_count();
};

// Asking a driver for its devices takes tens of milliseconds, so each kind is asked once.
const Survey& survey(const BackendKind& kind) {
  static ForkSafeMutex mutex;
  static auto& surveys = *new std::map<std::string_view, Survey>;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = surveys.try_emplace(kind.name);
  try {
    if (is_new) entry->second.devices = kind.list();
  } catch (const Error& error) {
    entry->second.reason = error.what();
  }
  return entry->second;
}

std::pair<const BackendKind*, int> resolve(const std::string& name) {
  std::vector<std::string_view> names = {"auto"};
  for (const BackendKind& kind : detail::backend_kinds()) {
    names.push_back(kind.name);
    if (name == "auto") {
      const Survey& found = survey(kind);
      if (!found.devices.empty() && !found.devices[0].software) return {&kind, 0};
    }
    const size_t colon = name.find(':');
    if (name.substr(0, colon) != kind.name) continue;
    unsigned index = 0;
    if (colon != std::string::npos) {
      const char* end = name.data() + name.size();
      const auto parsed = std::from_chars(name.data() + colon + 1, end, index);
      if (parsed.ec != std::errc() || parsed.ptr != end)
        fail("device \"{}\": the part after the colon must be an index", name);
    }
    const Survey& found = survey(kind);
    if (found.devices.empty())
      fail(ErrorCode::no_such_device, "device \"{}\" is not available: {}", name, found.reason);
    if (index >= found.devices.size())
      fail(ErrorCode::no_such_device, "device \"{}\" is not available: the last of its kind is {}",
           name, found.devices.back().id);
    return {&kind, static_cast<int>(index)};
  }
  fail(ErrorCode::no_such_device, "device \"{}\" is unknown; the names are {}", name, join(names));
}

void check(const DeviceOptions& options) {
  static constexpr std::array<std::string_view, 4> kFeatures = {"subgroups", "f16", "timestamps",
                                                                "matrices"};
  constexpr int kMaxThreads = 1024;
  for (const std::string& feature : options.disable) {
    if (std::ranges::find(kFeatures, feature) == kFeatures.end())
      fail("Device: cannot disable \"{}\"; the optional features are {}", feature, join(kFeatures));
  }
  if (options.limits != "adapter" && options.limits != "baseline" &&
      options.limits != "compatibility")
    fail("Device: limits is \"{}\"; it must be adapter, baseline or compatibility", options.limits);
  if (options.threads < 0 || options.threads > kMaxThreads)
    fail("Device: threads is {}; it must be between 0 and {}", options.threads, kMaxThreads);
}

}  // namespace

Device::Device(const std::string& name, const DeviceOptions& options) {
  check(options);
  const auto [kind, index] = resolve(name);
  if (options.stream && kind->name != "cuda" && kind->name != "hip")
    fail("Device: a stream was given for {}; only cuda and hip have streams", kind->name);
  if (options.webgpu_device && (kind->name != "webgpu" || options.limits != "adapter"))
    fail(
        "Device: a WGPUDevice was given for {} with {} limits; it must be webgpu, with the "
        "adapter's",
        kind->name, options.limits);
  const std::string variety =
      kind->name == "cpu"
          ? text("{}", options.threads)
          : options.limits + join(std::set(options.disable.begin(), options.disable.end()));

  static ForkSafeMutex mutex;
  static auto& open = *new std::map<std::string, DeviceState*>;
  const std::scoped_lock lock(mutex);
  DeviceState*& state =
      open[text("{}:{} {} {} {}", kind->name, index, variety, options.webgpu_device,
                options.stream ? text("{}", *options.stream) : "")];
  if (kind->name != "cpu" && survey(*kind).forks != fork_count()) fail_after_fork(kind->name);
  const auto open_backend = [&] { return kind->open(index, options); };
  if (!state || state->backend->is_lost()) {
    state = new DeviceState(failing_as(ErrorCode::no_such_device, open_backend), options);
    wait_before_exit([backend = state->backend.get()] { return backend->is_busy(); });
  }
  state_ = state;
}

const DeviceInfo& Device::info() const { return state_->backend->info(); }

void Device::synchronize() const {
  state_->backend->require_same_process();
  state_->backend->finish();
}

void Device::release_memory() const {
  state_->backend->require_same_process();
  state_->plans.clear();
  state_->backend->pool().release_idle();
  state_->backend->release_staging();
}

void Device::set_cache_limit(std::optional<int64_t> bytes) const {
  if (bytes && *bytes < 0) fail("set_cache_limit: bytes is {}; it must not be negative", *bytes);
  state_->backend->require_same_process();
  if (bytes) *bytes /= 2;
  state_->plans.set_limit(bytes.value_or(graph::PlanCache::kDefaultLimit));
  state_->backend->pool().set_limit(bytes);
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> all;
  for (const BackendKind& kind : detail::backend_kinds())
    std::ranges::copy(survey(kind).devices, std::back_inserter(all));
  return all;
}

std::map<std::string, std::string> missing_devices() {
  std::map<std::string, std::string> reasons;
  for (const BackendKind& kind : detail::backend_kinds()) {
    if (survey(kind).devices.empty()) reasons.emplace(kind.name, survey(kind).reason);
  }
  return reasons;
}

namespace detail {

DeviceState& host_device() {
  static DeviceState& host = Access::state(Device("cpu"));
  return host;
}

DeviceState::DeviceState(std::unique_ptr<Backend> opened, DeviceOptions with)
    : backend(std::move(opened)), options(std::move(with)) {
#ifndef __EMSCRIPTEN__
  choices = graph::load_tuning(backend->info());
#endif
}

void DeviceState::set_choices(graph::Choices replacement) {
  const std::scoped_lock lock(mutex);
  choices = std::move(replacement);
  plans.forget(&EagerPlan::kOwner);
}

graph::Choices DeviceState::current_choices() {
  const std::scoped_lock lock(mutex);
  return choices;
}

}  // namespace detail

}  // namespace tilewright
