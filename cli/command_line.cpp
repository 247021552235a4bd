#include "command_line.h"

#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.h"
#include "core/text.h"
#include "gpu/capabilities.h"

namespace {

using namespace tilewright::cli;

int dispatch(int count, const char* const* arguments) {
  CLI::App app("Runs ONNX models on WebGPU, CUDA, HIP and the CPU.", "tilewright");
  app.set_version_flag("--version", "tilewright " TILEWRIGHT_VERSION);
  app.require_subcommand(1);
  app.footer(
      "Examples:\n  tilewright devices\n  tilewright run model.onnx --input x=x.npy --output "
      "results\n  tilewright bench model.onnx --device webgpu\n\nThe exit status is 0 on success, "
      "1 on failure, and 2 for a wrong command line.");
  Options options;
  const auto add = [&](const char* name, const char* description, const char* example,
                       void (*action)(const Options&)) {
    CLI::App* command = app.add_subcommand(name, description);
    command->add_flag("--json", options.json, "Report as JSON");
    command->footer(std::string("Example: tilewright ") + example);
    command->callback([&options, action] { action(options); });
    return command;
  };
  const auto with_model = [&](CLI::App* command) {
    command->add_option("MODEL", options.model, "An .onnx file")->required();
    command
        ->add_option("--device", options.device, "auto, or a name that `tilewright devices` lists")
        ->capture_default_str();
    return command;
  };

  add("devices", "List the devices, and why others are missing", "devices --json", list_devices);

  const auto with_inputs = [&](CLI::App* fed) {
    fed->add_option("--input", options.inputs,
                    "An input and its file: .npy, or an ONNX tensor's .pb")
        ->type_name("NAME=FILE.npy");
    return fed;
  };
  CLI::App* command = with_inputs(with_model(
      add("run", "Run a model", "run model.onnx --input x=x.npy --output results", run)));
  command->add_option("--output", options.output, "The folder to write each output to, as NAME.npy")
      ->type_name("DIR");

  const auto with_shapes = [&](CLI::App* shaped) {
    shaped
        ->add_option("--shape", options.shapes,
                     "An input and its shape; open sizes are otherwise 1")
        ->type_name("NAME=1x128");
    return with_model(shaped);
  };
  with_shapes(add("tune", "Time each kernel's variants, and store the winners for later runs",
                  "tune model.onnx --shape input_ids=1x128", tune));

  with_inputs(with_shapes(add(
                  "bench", "Measure load time, latency and memory, making up the inputs not given",
                  "bench model.onnx --shape input_ids=1x128", bench)))
      ->add_option("--seconds", options.seconds, "How long to time runs for")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  with_inputs(
      with_shapes(add("profile", "Time each kernel on the device, and write a trace for Perfetto",
                      "profile model.onnx --trace trace.json", profile)))
      ->add_option("--trace", options.trace, "The file for the trace")
      ->type_name("FILE")
      ->capture_default_str();
  with_inputs(
      with_shapes(add("check",
                      "Run on a device and on the CPU, and name the first node where they part",
                      "check model.onnx --device webgpu --input x=x.npy", check)))
      ->add_option("--tolerance", options.tolerance,
                   "The difference allowed, as a share of a tensor's largest value")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();

  command = with_shapes(add("explain", "Show the kernels and the memory of a run",
                            "explain model.onnx --shape input_ids=1x128", explain));
  std::vector<std::string_view> targets;
  for (const auto& known : tilewright::gpu::known_gpus()) targets.push_back(known.name);
  CLI::Option* target =
      command
          ->add_option("--target", options.target,
                       "Plan for WebGPU on a GPU that is not present: " + tilewright::join(targets))
          ->type_name("NAME")
          ->excludes("--device");
  CLI::Option* emit =
      command->add_option("--emit", options.emit, "Write the source of each GPU kernel")
          ->type_name("wgsl|cuda|hip")
          ->excludes(target);
  emit->needs(command->add_option("--output", options.output, "The folder for --emit")
                  ->type_name("DIR")
                  ->needs(emit));

  try {
    app.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return 0;
}

}  // namespace

int tilewright_command(int count, const char* const* arguments) {
  try {
    const int status = dispatch(count, arguments);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    std::cerr << "tilewright: " << error.what() << '\n';
    return 1;
  }
}
