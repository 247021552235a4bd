// The subcommands that time a model.
#include <chrono>
#include <utility>

#include "api/model_state.h"
#include "common.h"
#include "core/platform.h"
#include "primitive/work.h"
#include "progress.h"

namespace tilewright::cli {

namespace {

using detail::Access;

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The least, the median and the most.
template <class Work>
std::array<double, 3> repeat(std::string_view title, double seconds, const Work& work) {
  Progress progress(title);
  std::vector<double> times;
  for (double spent = 0; spent < seconds || times.size() < 3;) {
    progress.show(spent / seconds);
    spent += times.emplace_back(seconds_of(work));
  }
  std::ranges::sort(times);
  return {times.front(), times[times.size() / 2], times.back()};
}

// Each element that a step reads or writes, once.
}  // namespace

void bench(const Options& options) {
  const Device device(options.device);
  std::optional<Model> model;
  const double load = seconds_of([&] { model.emplace(path_of(options.model), device); });
  const Model::Tensors on_host = complete_inputs(*model, options);
  const auto from_host = [&] {
    for (const auto& output : model->run(on_host)) output.second.to("cpu");
  };
  const double first = seconds_of(from_host);
  const int64_t peak_bytes = Access::state(device).backend->counters().peak_bytes;
  detail::ModelState& state = Access::state(*model);
  if (device.info().kind == "webgpu" && !device.info().software) {
    // Its kernels would come to this with more use than they get here.
    state.executor.choices.form = Form::hot;
    state.add_tuned({});
    from_host();
  }
  const auto host = repeat("timing from the host", options.seconds / 2, from_host);
  Model::Tensors inputs = on_host;
  for (auto& input : inputs) input.second = input.second.to(device);
  const auto resident = repeat("timing on the device", options.seconds / 2, [&] {
    model->run(inputs);
    device.synchronize();
  });

  onnx::TracedRun run(state.executor, state.registers_for(inputs));
  run.finish();
  const Explanation plan = state.explain(run.trace);
  int64_t working = 0;
  int64_t alive = 0;
  for (const onnx::TracedSegment& segment : run.trace) {
    int64_t bytes = 0;
    for (const graph::Slot& slot : segment.schedule.slots)
      bytes += slot.kind == graph::Slot::Kind::working ? int64_t{slot.bytes} : 0;
    working = std::max(working, bytes);
    alive = std::max(alive, segment.schedule.most_alive);
  }
  if (options.json) {
    const auto spread = [](const std::array<double, 3>& times) {
      return Json{{"least", times[0]}, {"median", times[1]}, {"most", times[2]}};
    };
    print_json({{"device", device.info().id},
                {"load_seconds", load},
                {"first_run_seconds", first},
                {"device_seconds", spread(resident)},
                {"host_seconds", spread(host)},
                {"dispatches", plan.dispatches.size()},
                {"weight_bytes", plan.weight_bytes},
                {"peak_bytes", plan.peak_bytes},
                {"working_bytes", working},
                {"alive_bytes", alive},
                {"allocated_bytes", peak_bytes}});
    return;
  }
  const auto latency = [](std::string_view title, const std::array<double, 3>& times) {
    print("{:<22} {:10.3f} ms, from {:.3f} to {:.3f}", title, times[1] * 1e3, times[0] * 1e3,
          times[2] * 1e3);
  };
  const auto mebibytes = [](int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
  print("{}, {} dispatches", describe(device), plan.dispatches.size());
  print("{:<22} {:10.3f} ms\n{:<22} {:10.3f} ms", "load", load * 1e3, "first run", first * 1e3);
  latency("data on the device", resident);
  latency("host data in and out", host);
  print("{:<22} {:10.1f} MiB, of which {:.1f} are weights and {:.1f} working memory", "peak",
        mebibytes(plan.peak_bytes), mebibytes(plan.weight_bytes), mebibytes(working));
}

void profile(const Options& options) {
  const Model model(path_of(options.model), options.device);
  detail::ModelState& state = Access::state(model);
  const Model::Tensors inputs = complete_inputs(model, options);
  onnx::TimedRun run(state.executor, state.registers_for(inputs));
  run.finish();
  std::vector<Dispatch> dispatches = state.explain(run.trace).dispatches;
  std::erase_if(dispatches, [](const Dispatch& dispatch) { return dispatch.primitive == "wait"; });

  Json kernels = Json::array();
  Json events = Json::array();
  double total = 0;
  for (const onnx::TracedSegment& segment : run.trace) {
    auto time = segment.seconds.begin();
    for (const Step& step : segment.schedule.steps) {
      // The work of a step counts for its first dispatch.
      const size_t count = state.report(step).dispatches.size();
      for (size_t i = 0; i < count; ++i) {
        const Dispatch& dispatch = dispatches[kernels.size()];
        const double seconds = *time++;
        const double bytes_rate = i == 0 && seconds > 0 ? bytes_of(step) / seconds * 1e-9 : 0;
        const double flops_rate = i == 0 && seconds > 0 ? flops_of(step) / seconds * 1e-9 : 0;
        kernels.push_back({{"primitive", dispatch.primitive},
                           {"variant", dispatch.variant},
                           {"shape", dispatch.shape},
                           {"nodes", dispatch.nodes},
                           {"seconds", seconds},
                           {"gb_per_s", bytes_rate},
                           {"gflop_per_s", flops_rate}});
        events.push_back({{"name", dispatch.primitive},
                          {"ph", "X"},
                          {"pid", 1},
                          {"tid", 1},
                          {"ts", total * 1e6},
                          {"dur", seconds * 1e6},
                          {"args", kernels.back()}});
        total += seconds;
        if (options.json) continue;
        print("{:9.1f} us {:9.1f} {:<7} {:<9} {:<20} {}  {}", seconds * 1e6,
              flops_rate > 0 ? flops_rate : bytes_rate, flops_rate > 0 ? "GFLOP/s" : "GB/s",
              dispatch.primitive, Dims(dispatch.shape), dispatch.variant,
              dispatch.nodes.empty() ? "" : dispatch.nodes[0]);
      }
    }
  }
  write_file_atomically(
      path_of(options.trace),
      json_text({{"traceEvents", events},
                 {"metadata", {{"version", 1}, {"device", describe(model.device())}}}}));
  if (options.json)
    return print_json({{"device", model.device().info().id},
                       {"seconds", total},
                       {"trace", options.trace},
                       {"kernels", kernels}});
  print("{:9.1f} us in {} kernels on {}; the trace is in {}", total * 1e6, kernels.size(),
        describe(model.device()), options.trace);
}

}  // namespace tilewright::cli
