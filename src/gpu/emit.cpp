#include "gpu/emit.h"

#include <set>

#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/builder/cpp.h"
#include "gpu/builder/wgsl.h"

namespace tilewright::gpu {

Dialect Dialect::named(const std::string& name) {
  if (name == "wgsl") return {"wgsl", {}, [](const Kernel& kernel) { return print_wgsl(kernel); }};
  if (name == "cuda")
    return {"cu",
            {1024, 99 * kKiB, true, 128, true, kNvidiaMatrices, true, true, true, true},
            [](const Kernel& kernel) { return print_cpp(kernel, Vendor::cuda); }};
  if (name == "hip")
    return {"hip",
            {1024, 64 * kKiB, true, 96, true, {}, true, true, true},
            [](const Kernel& kernel) { return print_cpp(kernel, Vendor::hip); }};
  fail("emit: the dialect \"{}\" is unknown; it must be wgsl, cuda or hip", name);
}

std::map<std::string, std::string> emit_sources(std::span<const Step> steps,
                                                const Dialect& dialect) {
  std::map<std::string, std::string> sources;
  std::set<const Kernel*> seen;
  for (const Step& step : steps) {
    for (const Launch& launch : Planner::lower({step}, dialect.device).launches) {
      if (seen.insert(launch.kernel).second)
        sources.emplace(text("{:03}_{}.{}", sources.size(), launch.kernel->name, dialect.extension),
                        dialect.print(*launch.kernel));
    }
  }
  return sources;
}

std::vector<std::string> standard_wgsl(std::span<const Step> steps, bool every_variant) {
  static std::set<const Kernel*> seen;
  std::vector<std::string> sources;
  for (const Capabilities& device :
       {Capabilities{},
        {1024, 32 * kKiB, true, 128, false, {}, false, true, true},
        {1024, 32 * kKiB, true, 16, false, {8, 8, 8, 32, true, DType::f32}},
        {1024, 32 * kKiB, true, 16, false, {8, 16, 16, 32, false}},
        {1024, 48 * kKiB, true, 128, false, kNvidiaMatrices}}) {
    for (const Step& step : steps) {
      for (const std::string& variant :
           every_variant ? Planner::variants(step, device) : std::vector<std::string>(1)) {
        for (const Launch& launch : Planner::lower({step, variant}, device).launches) {
          if (seen.insert(launch.kernel).second) sources.push_back(print_wgsl(*launch.kernel));
        }
      }
    }
  }
  return sources;
}

}  // namespace tilewright::gpu
