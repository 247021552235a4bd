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
  const bool was_hot = use.seconds >= enough;
  use.seconds += std::max(seconds, kLeastCounted);
  if (!was_hot && use.seconds >= enough)
    backend_.defer([this, &use, seconds] { compile(use, seconds); }, Background::Turn::first);
  void* pipeline = use.pipeline;
  if (pipeline && !use.is_ready) use.is_ready = driver_.is_ready(pipeline);
  return use.is_ready ? pipeline : nullptr;
}

void HotKernels::hurry(Use& use, double seconds) {
  if (!use.pipeline) compile(use, seconds);
  use.is_ready = true;
}

void HotKernels::compile(Use& use, double seconds) {
  const Pipelines::Key key{
      &use.kernel->hot_form(gpu::loop_length_for(seconds, driver_.capabilities()))};
  use.pipeline = pipelines_.find({&key, 1})[0]->get();
}

}  // namespace tilewright::webgpu
