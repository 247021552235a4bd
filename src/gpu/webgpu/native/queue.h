// Orders dispatches and transfers. A submission costs as much as dozens of dispatches, so
// dispatches gather in one pass until there is enough work to be worth it, or something needs their
// results.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <list>

#include "gpu/webgpu/native/context.h"

namespace tilewright::webgpu {

// Not thread-safe.
class Queue {
 public:
  explicit Queue(const Context& context)
      : context_(context), queue_(wgpuDeviceGetQueue(context.device())) {}

  // As those of Driver.
  void dispatch(WGPUComputePipeline pipeline, WGPUBindGroup bindings, int64_t workgroups,
                double seconds);
  std::vector<double> time(size_t count, const std::function<void(size_t)>& dispatch_one);
  void write(WGPUBuffer buffer, std::span<const std::byte> bytes);
  void read(std::span<const Readback> readbacks);
  void submit();
  void finish();
  bool is_busy();
  void release_staging();

 private:
  WGPUCommandEncoder encoder();
  void end_pass();
  void watch_work();  // Raises `watches_` until what has been submitted is done.
  // A buffer that is mapped for writing, or on its way to being so again.
  struct Upload {
    Owned<WGPUBuffer> buffer;
    int64_t bytes;
    bool is_mapped = true;  // Set by a callback.
  };

  Upload& take_upload(int64_t bytes);
  void read_batch(std::span<const Readback> readbacks, int64_t bytes);

  const Context& context_;
  Owned<WGPUQueue> queue_;
  Owned<WGPUCommandEncoder> encoder_;
  Owned<WGPUComputePassEncoder> pass_;
  double unsent_seconds_ = 0, unfinished_seconds_ = 0;  // By estimate.
  std::list<Upload> uploads_;
  std::vector<Upload*> sent_;  // Since the last submission.
  struct Submission {
    WGPUSubmissionIndex index;
    double seconds;
  };
  std::deque<Submission> in_flight_;
  Owned<WGPUBuffer> staging_;
  int64_t staging_bytes_ = 0;
  bool is_mapped_ = false;  // Set by a callback.
  std::atomic<int> watches_ = 0;
};

}  // namespace tilewright::webgpu
