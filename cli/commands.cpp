#include "commands.h"

#include <chrono>
#include <set>

#include "api/model_state.h"
#include "common.h"
#include "core/dims.h"
#include "core/platform.h"
#include "core/text.h"
#include "gpu/absent.h"
#include "graph/tuner.h"
#include "npy.h"
#include "progress.h"

namespace tilewright::cli {

namespace {

std::filesystem::path make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path_of(path), error);
  if (error) fail("cannot create the folder \"{}\": {}", path, error.message());
  return path_of(path);
}

// A name that stays inside the folder, and differs from those `taken` even where case does not
// count.
std::string file_name_for(const std::string& output, std::set<std::string>& taken) {
  constexpr size_t kMaxLength = 200;
  std::string stem = output.empty() ? "_" : output.substr(0, kMaxLength);
  std::ranges::replace_if(
      stem, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '.'; }, '_');
  if (stem[0] == '.') stem[0] = '_';
  for (int copy = 1;; ++copy) {
    std::string name = copy == 1 ? stem + ".npy" : text("{}_{}.npy", stem, copy);
    std::string folded = name;
    std::ranges::transform(folded, folded.begin(), [](unsigned char c) { return std::tolower(c); });
    if (taken.insert(folded).second) return name;
  }
}

Device absent(const std::string& name) {
  return detail::Access::device(*new detail::DeviceState(gpu::absent_device(gpu::gpu_named(name))));
}

}  // namespace

void list_devices(const Options& options) {
  Json list = Json::array();
  for (const DeviceInfo& device : devices()) {
    list.push_back({{"id", device.id},
                    {"kind", device.kind},
                    {"name", device.name},
                    {"software", device.software},
                    {"features", device.features},
                    {"limits", device.limits}});
    if (options.json) continue;
    std::vector<std::string> limits;
    for (const auto& [name, value] : device.limits) limits.push_back(text("{}={}", name, value));
    print("{:<9} {}{}\n{:<9} features: {}\n{:<9} limits: {}", device.id, device.name,
          device.software ? " (software)" : "", "", join(device.features), "", join(limits));
  }
  if (options.json) {
    print_json({{"devices", list}, {"missing", missing_devices()}});
    return;
  }
  for (const auto& [kind, reason] : missing_devices()) print("{:<9} missing: {}", kind, reason);
}

void run(const Options& options) {
  const Model model(path_of(options.model), options.device);
  Model::Tensors outputs = model.run(given_inputs(model, options));
  // A fault in the data shows when a result is read, which should be before any file is written.
  for (auto& entry : outputs) entry.second = entry.second.to("cpu");

  Json list = Json::array();
  std::set<std::string> taken;
  if (!options.json) print("ran on {}", describe(model.device()));
  for (const ValueInfo& output : model.outputs()) {
    const Tensor& tensor = outputs.at(output.name);
    Json entry = {
        {"name", output.name}, {"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}};
    std::string line = text("{}: {} {}", output.name, tensor.dtype(), Dims(tensor.shape()));
    if (!options.output.empty()) {
      const auto path = make_folder(options.output) / file_name_for(output.name, taken);
      write_npy(path, tensor);
      entry["file"] = utf8_of(path);
      line += " in " + utf8_of(path);
    }
    list.push_back(entry);
    if (!options.json) print("{}", line);
  }
  if (options.json) print_json({{"device", model.device().info().id}, {"outputs", list}});
}

void explain(const Options& options) {
  const Model model(path_of(options.model),
                    options.target.empty() ? Device(options.device) : absent(options.target));
  const Model::Shapes shapes = shapes_of(model, options);
  const Explanation plan = model.explain(shapes);
  std::vector<std::string> files;
  if (!options.emit.empty()) {
    for (const auto& [name, source] : model.emit(options.emit, shapes)) {
      write_file_atomically(
          path_of(files.emplace_back(utf8_of(make_folder(options.output) / name))), source);
    }
  }
  Json dispatches = Json::array();
  for (const Dispatch& dispatch : plan.dispatches) {
    if (!options.json) {
      print("{:>4}  {:<9} {:<20} {}", dispatches.size(), dispatch.primitive, Dims(dispatch.shape),
            dispatch.variant);
      if (!dispatch.nodes.empty()) print("      {}", join(dispatch.nodes));
    }
    dispatches.push_back({{"primitive", dispatch.primitive},
                          {"variant", dispatch.variant},
                          {"shape", dispatch.shape},
                          {"nodes", dispatch.nodes}});
  }
  if (options.json) {
    print_json({{"device", model.device().info().id},
                {"dispatches", dispatches},
                {"weight_bytes", plan.weight_bytes},
                {"peak_bytes", plan.peak_bytes},
                {"files", files}});
    return;
  }
  print("{} dispatches on {}; {} bytes at the peak, of which {} are weights", dispatches.size(),
        describe(model.device()), plan.peak_bytes, plan.weight_bytes);
  if (!options.emit.empty()) print("wrote {} kernels to {}", files.size(), options.output);
}

void tune(const Options& options) {
  const Model model(path_of(options.model), options.device);
  Backend& backend = *detail::Access::state(model.device()).backend;
  graph::Tuner tuner(detail::Access::state(model).steps_for(shapes_of(model, options)), backend,
                     backend.info().software ? Form::brief : Form::hot);
  Progress progress("tuning");
  for (auto start = std::chrono::steady_clock::now(); tuner.queue_batch();
       start = std::chrono::steady_clock::now()) {
    backend.finish();
    tuner.record(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    progress.show(tuner.progress());
  }
  progress.clear();
  Json list = Json::array();
  for (const graph::Tuner::Contest& contest : tuner.contests()) {
    const Step& step = contest.step;
    const size_t winner = contest.winner();
    list.push_back({{"primitive", step.name()},
                    {"shape", step.output.layout.shape.to_vector()},
                    {"variant", contest.variants[winner]},
                    {"default_seconds", contest.seconds[0]},
                    {"best_seconds", contest.seconds[winner]}});
    if (options.json) continue;
    print("{:<9} {:<20} {:9.1f} us, from {:9.1f}: {}", step.name(), step.output.layout.shape,
          contest.seconds[winner] * 1e6, contest.seconds[0] * 1e6, contest.variants[winner]);
  }
  const std::map<std::string, std::string> winners = tuner.winners();
  const std::string file = utf8_of(graph::store_tuning(backend.info(), winners));
  if (options.json) {
    print_json({{"device", backend.info().id}, {"file", file}, {"steps", list}});
  } else {
    print("stored {} winners for {} in {}", winners.size(), describe(model.device()), file);
  }
}

}  // namespace tilewright::cli
