#include "gpu/webgpu/hot_kernels.h"

namespace tilewright::webgpu {

namespace {

// By estimate. A hot form saves about a tenth. A browser parses it on the thread that submits work,
// which holds that up for some tens of milliseconds, so there it must be more likely to pay.
constexpr double kHotSeconds = 0.005, kHotSecondsInBrowser = 0.05;
// A short kernel waits on latency, which its estimate leaves out and its hot form hides.
constexpr double kLeastCounted = 5e-5;

}  // namespace

HotKernels::Use* HotKernels::use_of(const gpu::Kernel& kernel) {
  return kernel.hot_form ? &uses_.try_emplace(&kernel, &kernel).first->second : nullptr;
}

void* HotKernels::count(Use& use, double seconds) {
  const double enough = driver_.is_browser() ? kHotSecondsInBrowser : kHotSeconds;
  const int length = gpu::loop_length_for(*use.kernel, seconds, driver_.capabilities());
  if (length > use.loop_length) use.seconds += std::max(seconds, kLeastCounted);
  if (use.seconds >= enough) {
    use.seconds = 0;
    use.loop_length = length;
    backend_.defer([this, &use, length] { use.coming = compile(use, length); },
                   Background::Turn::first);
  }
  void* coming = use.coming;
  if (coming != use.pipeline && driver_.is_ready(coming)) use.pipeline = coming;
  return use.pipeline;
}

void HotKernels::hurry(Use& use, double seconds) {
  use.loop_length =
      std::max(use.loop_length, gpu::loop_length_for(*use.kernel, seconds, driver_.capabilities()));
  use.coming = use.pipeline = compile(use, use.loop_length);
}

void* HotKernels::compile(const Use& use, int loop_length) {
  const Pipelines::Key key{&use.kernel->hot_form(loop_length)};
  return pipelines_.find({&key, 1})[0]->get();
}

}  // namespace tilewright::webgpu
