// Gives the kernels that get much use their hot forms, which are compiled in the background. A
// first run thus waits only for brief ones.
#pragma once

#include "gpu/webgpu/pipelines.h"

namespace tilewright::webgpu {

// It is called by one thread at a time.
class HotKernels {
 public:
  struct Use {
    const gpu::Kernel* kernel;
    int loop_length = 0;  // Of the last hot form that was asked for.
    double seconds = 0;   // Since then, of the dispatches that would repay a longer one.
    std::atomic<void*> coming = nullptr;
    void* pipeline = nullptr;
  };

  HotKernels(Driver& driver, Pipelines& pipelines, Backend& backend)
      : driver_(driver), pipelines_(pipelines), backend_(backend) {}

  Use* use_of(const gpu::Kernel& kernel);  // Null if it has only one form.
  // Counts a dispatch with this estimate. Gives the hot pipeline once it can run with no wait.
  void* count(Use& use, double seconds);
  void hurry(Use& use, double seconds);  // From now on it is hot, even if that takes a wait.

 private:
  void* compile(const Use& use, int loop_length);

  Driver& driver_;
  Pipelines& pipelines_;
  Backend& backend_;
  std::map<const gpu::Kernel*, Use> uses_;
};

}  // namespace tilewright::webgpu
