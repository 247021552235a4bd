// Compares a device with the CPU. If their outputs differ, it searches for the node at which the
// values alive stop agreeing. The model is cut there and not run node by node, so what comes before
// is fused as usual.
#include <cmath>

#include "api/model_state.h"
#include "common.h"
#include "progress.h"
#include "tilewright/operations.h"

namespace tilewright::cli {

namespace {

using detail::Access;

// The values alive after some lines, by register, or the outputs.
struct Snapshot {
  int64_t lines;
  size_t last_line;
  std::map<int, std::vector<Tensor>> values = {};

  Snapshot(const Model& model, const Model::Tensors& inputs, int64_t limit) {
    detail::ModelState& state = Access::state(model);
    const auto add = [&](int number, const graph::Array& array) {
      values[number].push_back(
          Access::tensor(std::make_shared<detail::TensorState>(&state.device, array)));
    };
    onnx::TracedRun run(state.executor, state.registers_for(inputs), limit);
    run.finish();
    lines = run.lines;
    last_line = run.last_line;
    for (const graph::Array& output : run.outputs) add(-1, output);
    if (!run.outputs.empty()) return;
    for (const auto& [number, list] : run.registers()) {
      for (const onnx::Held& held : list) {
        if (!held.constant) add(number, held.array);
      }
    }
  }
};

// The largest difference as a share of the largest finite value. A NaN or an infinity must be
// matched exactly.
double difference(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return INFINITY;
  const auto values_of = [](const Tensor& tensor) {
    return astype(tensor.to("cpu"), DType::f64).to_vector<double>();
  };
  const std::vector<double> wanted = values_of(expected);
  double largest = 0;
  double worst = 0;
  for (size_t i = 0; const double value : values_of(actual)) {
    const double other = wanted[i++];
    if (std::isfinite(other)) largest = std::max(largest, std::abs(other));
    if (value != other && !(std::isnan(value) && std::isnan(other)))
      worst = std::isfinite(value - other) ? std::max(worst, std::abs(value - other)) : INFINITY;
  }
  return worst == 0 ? 0 : worst / largest;
}

double difference(const Snapshot& actual, const Snapshot& expected) {
  double worst = actual.last_line == expected.last_line ? 0 : INFINITY;
  for (const auto& [number, list] : expected.values) {
    const auto found = actual.values.find(number);
    if (found == actual.values.end() || found->second.size() != list.size()) return INFINITY;
    for (size_t i = 0; i < list.size(); ++i)
      worst = std::max(worst, difference(found->second[i], list[i]));
  }
  return worst;
}

}  // namespace

void check(const Options& options) {
  const Model model(path_of(options.model), options.device);
  const Model reference(path_of(options.model), "cpu");
  const Model::Tensors inputs = complete_inputs(model, options);
  const Snapshot whole(reference, inputs, INT64_MAX);
  const double at_outputs = difference(Snapshot(model, inputs, INT64_MAX), whole);
  Json report = {{"device", model.device().info().id},
                 {"agrees", at_outputs <= options.tolerance},
                 {"difference", at_outputs}};
  if (at_outputs <= options.tolerance) {
    options.json
        ? print_json(report)
        : print("{} agrees with the CPU: the outputs differ by {:.1e} of their largest value",
                describe(model.device()), at_outputs);
    return;
  }

  size_t line = whole.last_line;
  double there = at_outputs;
  Progress progress("searching");
  for (int64_t agreeing = 0, differing = whole.lines; differing - agreeing > 1;) {
    progress.show(1 - std::log2(differing - agreeing) / std::log2(whole.lines));
    const int64_t middle = (agreeing + differing) / 2;
    const Snapshot expected(reference, inputs, middle);
    const double found = difference(Snapshot(model, inputs, middle), expected);
    (found <= options.tolerance ? agreeing : differing) = middle;
    if (found > options.tolerance) std::tie(line, there) = std::pair(expected.last_line, found);
  }
  progress.clear();
  const std::vector<onnx::Line>& lines = Access::state(model).executor.routine.lines;
  const std::string node = lines.empty() ? "the outputs" : lines[line].name;
  report["node"] = node;
  report["node_difference"] = there;
  if (options.json) print_json(report);
  fail(
      "{} parts from the CPU at {}, by {:.1e} of the largest value; the outputs differ by {:.1e}, "
      "and {:.1e} is allowed",
      describe(model.device()), node, there, at_outputs, options.tolerance);
}

}  // namespace tilewright::cli
