// What the benchmark and the tests need of the library's insides.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <numeric>

#include "api/model_state.h"
#include "gpu/absent.h"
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

// The most registers that variables and loaded values hold at once, in the order written.
int registers_of(const gpu::Kernel& kernel) {
  using gpu::Kind;
  const std::vector<gpu::Statement>& statements = kernel.statements;
  std::vector<int> change(statements.size() + 1);
  std::vector<bool> is_alive(statements.size());
  for (int i = static_cast<int>(statements.size()) - 1; i >= 0; --i) {
    if (!statements[i].live) continue;
    for (const int used : statements[i].arguments) {
      const Kind kind = statements[used].kind;
      if (is_alive[used] || (kind != Kind::variable && kind != Kind::load)) continue;
      const auto words =
          kind == Kind::load ? static_cast<int>(statements[used].immediate + 3) / 4 : 1;
      is_alive[used] = true;
      change[used] += words;
      change[i] -= words;
    }
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  return std::ranges::max(change);
}

// Each launch of a model on a known GPU that is not present.
nb::list launches_on(const std::string& target, const std::string& path,
                     const Model::Shapes& shapes) {
  const gpu::KnownGpu& known = gpu::gpu_named(target);
  detail::DeviceState device(gpu::absent_device(known));
  const Model model(path_of(path), detail::Access::device(device));
  nb::list launches;
  for (const Step& step : detail::Access::state(model).steps_for(shapes)) {
    const gpu::Lowering lowering = gpu::Planner::lower({step}, known.capabilities());
    for (const gpu::Launch& launch : lowering.launches)
      launches.append(nb::make_tuple(std::string(step.name()), launch.variant,
                                     launch.kernel->threads, launch.kernel->shared_bytes(),
                                     registers_of(*launch.kernel), lowering.scratch_bytes,
                                     launch.seconds));
  }
  return launches;
}

}  // namespace

void bind_probes(nb::module_& module) {
  module.def("force", [](const Device& device, const std::string& words) {
    detail::Access::state(device).set_choices({.forced = words});
  });
  module.def("force_hot", [](const Device& device, const std::string& words) {
    detail::Access::state(device).set_choices({.forced = words, .form = Form::hot});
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
        {"hot_pipelines", counters.hot_pipelines},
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
  module.def("launches_on", launches_on);
  module.def("recognise_gpu",
             [](const std::string& words) { return std::string(gpu::recognise_gpu(words).name); });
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
    gpu::Capabilities capabilities = gpu::gpu_named("nvidia-h100").capabilities();
    capabilities.matrices = gpu::MatrixShape::of(shape);
    if (shape[0] < 16) capabilities.shared_bytes = 32768;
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
