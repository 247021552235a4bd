// A Windows program of ONNX Runtime's. Its arguments are the plugin, a model and one of our
// devices.
#include <onnxruntime_cxx_api.h>

#include <filesystem>
#include <iostream>

int wmain(int, wchar_t** arguments) try {
  Ort::Env environment;
  environment.RegisterExecutionProviderLibrary("tilewright", arguments[1]);
  std::vector<Ort::ConstEpDevice> devices = environment.GetEpDevices();
  std::erase_if(devices, [&](Ort::ConstEpDevice device) {
    const char* id = device.EpMetadata().GetValue("device");
    return !id || std::filesystem::path(id) != arguments[3];
  });
  Ort::SessionOptions options;
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  options.AppendExecutionProvider_V2(environment, devices, Ort::KeyValuePairs());
  Ort::Session session(environment, arguments[2], options);

  float x[] = {1, 0, 1, 2};
  const int64_t shape[] = {2, 2};
  const auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  const Ort::Value input = Ort::Value::CreateTensor(host, x, 4, shape, 2);
  Ort::IoBinding binding(session);
  binding.BindInput("x", input);
  binding.BindOutput("y", devices.at(0).GetMemoryInfo(OrtDeviceMemoryType_DEFAULT));
  session.Run({}, binding);
  std::vector<Ort::Value> y;
  y.push_back(Ort::Value::CreateTensor(host, x, 4, shape, 2));
  Ort::ThrowOnError(environment.CopyTensors(binding.GetOutputValues(), y, nullptr));
  for (const float value : x) std::cout << value << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
