#include "devices.h"

#include <hwy/targets.h>

#include <cstdlib>

#include "api/state.h"

namespace tilewright::testing {

const std::vector<Target>& targets() {
  static const std::vector<Target> all = {
      {"cpu", "cpu", {.threads = 3}},
      {"cpu_second_set", "cpu", {.threads = 2}, 1},
      {"cpu_third_set", "cpu", {.threads = 1}, 2},
      {"webgpu", "webgpu"},
      {"webgpu_baseline",
       "webgpu",
       {.disable = {"subgroups", "f16", "timestamps", "matrices"}, .limits = "baseline"}},
      {"webgpu_compatibility", "webgpu", {.limits = "compatibility"}},
      {"cuda", "cuda"},
      {"hip", "hip"},
  };
  return all;
}

std::optional<Device> open(const Target& target) {
  const char* required = std::getenv("TILEWRIGHT_REQUIRE");  // NOLINT(concurrency-mt-unsafe)
  if (missing_devices().contains(target.device) && (!required || target.device != required))
    return std::nullopt;
#ifndef HWY_COMPILE_ONLY_STATIC
  const std::vector<int64_t> sets = hwy::SupportedAndGeneratedTargets();
  if (target.instruction_set >= std::ssize(sets)) return std::nullopt;
  // The best is left alone, since one kernel has a better set than the others.
  if (target.instruction_set > 0) hwy::SetSupportedTargetsForTest(sets[target.instruction_set]);
#else
  if (target.instruction_set > 0) return std::nullopt;
#endif
  return Device(target.device, target.options);
}

void OnTarget::use(const Target& target) {
  const std::optional<Device> opened = open(target);
  if (!opened) GTEST_SKIP() << "this machine has no " << target.label;
  device = *opened;
}

void OnTarget::TearDown() {
#ifndef HWY_COMPILE_ONLY_STATIC
  hwy::SetSupportedTargetsForTest(0);
#endif
  detail::Access::state(device).set_choices({});
}

}  // namespace tilewright::testing
