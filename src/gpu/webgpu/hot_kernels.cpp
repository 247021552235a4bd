#include "gpu/webgpu/hot_kernels.h"

namespace tilewright::webgpu {

namespace {

// By estimate. A hot form saves about a tenth, and takes a core a third of a second to compile.
constexpr double kHotSeconds = 0.01;
// A short kernel waits on latency, which its estimate leaves out and its hot form hides.
constexpr double kLeastCounted = 5e-5;

}  // namespace

HotKernels::Use* HotKernels::use_of(const gpu::Kernel& kernel) {
  return kernel.hot_form ? &uses_.try_emplace(&kernel, &kernel).first->second : nullptr;
}

void* HotKernels::count(Use& use, double seconds) {
  if (use.seconds < kHotSeconds &&
      (use.seconds += std::max(seconds, kLeastCounted)) >= kHotSeconds) {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(&use);
    if (waiting_.size() == 1)
      backend_.defer([this] { compile_waiting(); }, Background::Turn::first);
  }
  void* pipeline = use.pipeline;
  if (pipeline && !use.is_ready) use.is_ready = driver_.is_ready(pipeline);
  return use.is_ready ? pipeline : nullptr;
}

void HotKernels::compile_waiting() {
  std::vector<Use*> uses;
  {
    const std::scoped_lock lock(mutex_);
    uses.swap(waiting_);
  }
  std::vector<Pipelines::Key> keys;
  for (const Use* use : uses) keys.push_back({&use->kernel->hot_form()});
  for (size_t i = 0; const Object* pipeline : pipelines_.find(keys))
    uses[i++]->pipeline = pipeline->get();
}

}  // namespace tilewright::webgpu
