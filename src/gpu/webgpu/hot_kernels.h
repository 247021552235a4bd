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
    double seconds = 0;
    std::atomic<void*> pipeline = nullptr;  // Of its hot form.
    bool is_ready = false;
  };

  HotKernels(Driver& driver, Pipelines& pipelines, Backend& backend)
      : driver_(driver), pipelines_(pipelines), backend_(backend) {}

  Use* use_of(const gpu::Kernel& kernel);  // Null if it has only one form.
  // Counts a dispatch with this estimate. Gives the hot pipeline once it can run with no wait.
  void* count(Use& use, double seconds);
  void hurry(Use& use, double seconds);  // From now on it is hot, even if that takes a wait.

 private:
  void compile(Use& use, double seconds);

  Driver& driver_;
  Pipelines& pipelines_;
  Backend& backend_;
  std::map<const gpu::Kernel*, Use> uses_;
};

}  // namespace tilewright::webgpu
