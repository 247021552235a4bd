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
    return {"cu", {1024, 99 * kKiB, true, 128, true, 16}, [](const Kernel& kernel) {
              return print_cpp(kernel, Vendor::cuda);
            }};
  if (name == "hip")
    return {"hip", {1024, 64 * kKiB, true, 96, true}, [](const Kernel& kernel) {
              return print_cpp(kernel, Vendor::hip);
            }};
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

}  // namespace tilewright::gpu
