#include "gpu/emit.h"

#include <set>

#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/builder/cpp.h"
#include "gpu/builder/wgsl.h"

namespace tilewright::gpu {

Dialect Dialect::named(const std::string& name) {
  if (name == "wgsl") return {"wgsl", {}, [](const Kernel& kernel) { return print_wgsl(kernel); }};
  Capabilities device = gpu_named(name == "cuda" ? "nvidia-h100" : "amd-desktop").capabilities();
  device.wide_indices = device.keeps_kernels = true;
  device.shared_bytes = (name == "cuda" ? 99 : 64) * kKiB;
  if (name == "hip")
    return {"hip", device, [](const Kernel& kernel) { return print_cpp(kernel, Vendor::hip); }};
  device.matrices = kNvidiaMatrices;
  device.byte_matrices = true;
  if (name == "cuda")
    return {"cu", device, [](const Kernel& kernel) { return print_cpp(kernel, Vendor::cuda); }};
  fail("emit: the dialect \"{}\" is unknown; it must be wgsl, cuda or hip", name);
}

std::map<std::string, std::string> emit_sources(std::span<const Step> steps,
                                                const Dialect& dialect) {
  std::map<std::string, std::string> sources;
  std::set<const Kernel*> seen;
  for (const Step& step : steps) {
    for (const Launch& launch : Planner::lower({step, "", Form::hot}, dialect.device).launches) {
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
  const auto with_matrices = [](std::string_view name, const MatrixShape& shape) {
    Capabilities device = gpu_named(name).capabilities();
    device.pairs = device.byte_dots = false;
    device.matrices = shape;
    return device;
  };
  for (const Capabilities& device : {Capabilities{}, gpu_named("nvidia-h100").capabilities(),
                                     with_matrices("apple-m", {8, 8, 8, 32, true, DType::f32}),
                                     with_matrices("intel-xe", {8, 16, 16, 32, false}),
                                     with_matrices("nvidia-h100", kNvidiaMatrices)}) {
    for (const Step& step : steps) {
      std::vector<ScheduledStep> ways = {{step}, {step, "", Form::hot}};
      if (every_variant) {
        for (const std::string& variant : Planner::variants(step, device))
          ways.push_back({step, variant});
      }
      for (const Kernel* kernel : Planner::kernels(ways, device)) {
        if (seen.insert(kernel).second) sources.push_back(print_wgsl(*kernel));
      }
    }
  }
  return sources;
}

}  // namespace tilewright::gpu
