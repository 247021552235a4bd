// What the benchmark and the tests need of the library's insides.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "api/state.h"
#include "gpu/builder/wgsl.h"
#include "gpu/emit.h"
#include "gpu/hip/api.h"
#include "gpu/webgpu/native/driver.h"
#include "onnx/operators/registry.h"

namespace nb = nanobind;

namespace tilewright {

namespace {

// The steps that `call` plans on the device.
std::vector<Step> steps_of(const Device& device, const nb::callable& call) {
  std::vector<Step> steps;
  detail::DeviceState& state = detail::Access::state(device);
  const std::shared_ptr<void> restore(
      nullptr, [&, before = state.current_choices()](void*) { state.set_choices(before); });
  state.set_choices({.seen = &steps});
  call();
  return steps;
}

}  // namespace

void bind_probes(nb::module_& module) {
  module.def("force", [](const Device& device, const std::string& words) {
    detail::Access::state(device).set_choices({.forced = words});
  });
  module.def("skip_passes", [](const Device& device, const std::vector<std::string>& names) {
    detail::Access::state(device).set_choices({.skipped_passes = names});
  });
  module.def("counters", [](const Device& device) {
    const Backend& backend = *detail::Access::state(device).backend;
    const Counters counters = backend.counters();
    return std::map<std::string, int64_t>{
        {"live_bytes", counters.live_bytes},
        {"pooled_bytes", counters.pooled_bytes},
        {"peak_bytes", counters.peak_bytes},
        {"allocations", counters.allocations},
        {"pipelines", counters.pipelines},
        {"bindings", counters.bindings},
        {"waits", backend.waits},
        {"plans", backend.plans},
        {"plan_bytes", detail::Access::state(device).plans.bytes()}};
  });
  module.def("finish_background", [](const Device& device) {
    detail::Access::state(device).backend->background.finish();
  });
  module.def("operators", [] {
    nb::list rows;
    for (const onnx::Family& family : onnx::families()) {
      for (const onnx::Operator& row : family.rows)
        rows.append(nb::make_tuple(std::string(family.domain), std::string(family.title),
                                   std::string(row.name), std::string(row.attributes)));
    }
    return rows;
  });
  module.def("offered", [](const Device& device, const nb::callable& call) {
    std::vector<std::vector<std::string>> offered;
    for (const Step& step : steps_of(device, call))
      offered.push_back(detail::Access::state(device).backend->variants(step));
    return offered;
  });
  module.def("shaders", [](const Device& device, const nb::callable& call) {
    return gpu::standard_wgsl(steps_of(device, call), false);
  });
#if TILEWRIGHT_WEBGPU
  module.def("cramped_webgpu", [] {
    static auto* const state =
        new detail::DeviceState(webgpu::open_device(0, {.limits = webgpu::kCrampedLimits}));
    return detail::Access::device(*state);
  });
#endif
#if TILEWRIGHT_CUDA && TILEWRIGHT_HIP
  module.def("machine_code", [](const std::string& source, const std::string& architecture) {
    const std::string code =
        hip::Compiler::of(architecture.starts_with("gfx") ? gpu::Vendor::hip : gpu::Vendor::cuda)
            .build(source, architecture);
    return nb::bytes(code.data(), code.size());
  });
#endif
  // Each variant of the call's last step for a WebGPU device with matrix units, as standard WGSL.
  module.def("matrix_launches", [](const Device& device, const nb::callable& call,
                                   const std::vector<int>& shape) {
    const gpu::Capabilities capabilities{1024,  shape[0] == 16 ? 49152 : 32768, true, 128,
                                         false, gpu::MatrixShape::of(shape)};
    const Step step = steps_of(device, call).back();
    nb::dict launches;
    for (const std::string& variant : gpu::Planner::variants(step, capabilities)) {
      if (!variant.starts_with("matrices")) continue;
      const gpu::Lowering lowering = gpu::Planner::lower({step, variant}, capabilities);
      if (lowering.launches.size() > 1) continue;
      const gpu::Launch& launch = lowering.launches[0];
      launches[variant.c_str()] = nb::make_tuple(gpu::print_wgsl(*launch.kernel), launch.arguments,
                                                 gpu::wrap_grid(launch.workgroups));
    }
    return launches;
  });
}

}  // namespace tilewright
