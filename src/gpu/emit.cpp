#include "gpu/emit.h"

#include <set>

#include "core/text.h"
#include "gpu/builder/wgsl.h"

namespace tilewright::gpu {

std::map<std::string, std::string> emit_sources(std::span<const Step> steps, const std::string& dialect) {
  if (dialect != "wgsl") fail("emit: the dialect \"{}\" is unknown; it must be wgsl", dialect);
  const Capabilities device;
  std::map<std::string, std::string> sources;
  std::set<const Kernel*> seen;
  for (const Step& step : steps) {
    for (const Launch& launch : Planner::lower({step}, device).launches) {
      if (seen.insert(launch.kernel).second) sources.emplace(text("{:03}_{}.{}", sources.size(), launch.kernel->name, dialect), print_wgsl(*launch.kernel));
    }
  }
  return sources;
}

}  // namespace tilewright::gpu
