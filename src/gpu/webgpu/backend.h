// The WebGPU device, on any driver.
#pragma once

#include <atomic>

#include "core/arithmetic.h"
#include "gpu/builder/wgsl.h"
#include "gpu/webgpu/hot_kernels.h"
#include "primitive/buffer_pool.h"

namespace tilewright::webgpu {

// Of every binding's offset, on any device.
constexpr int64_t kBindingAlignment = 256;

class WebGpu : public Backend {
 public:
  explicit WebGpu(std::unique_ptr<Driver> opened)
      : driver(std::move(opened)),
        pipelines(*driver),
        hot_kernels(*driver, pipelines, *this),
        pool_({driver->info().id,
               driver->info().limits.at("max_buffer_bytes") / kBindingAlignment * kBindingAlignment,
               [this](int64_t bytes) { return driver->create_tensor_buffer(bytes); },
               [this](void* handle) {
                 require_same_process();
                 in_order()->destroy_tensor_buffer(handle);
               }}) {}

  // The driver, for one thread at a time. The pool is never called meanwhile.
  struct LockedDriver {
    Driver* operator->() const { return driver; }
    std::scoped_lock<std::mutex> lock;
    Driver* driver;
  };
  LockedDriver in_order() { return {std::scoped_lock(mutex_), driver.get()}; }

  const DeviceInfo& info() const override { return driver->info(); }
  bool has_addresses() const override { return false; }
  bool can_wait() const override { return !driver->is_browser(); }
  bool is_lost() const override { return driver->is_lost(); }
  bool supports(DType dtype) const override { return dtype != DType::f64; }

  std::shared_ptr<Buffer> allocate(int64_t bytes) override { return pool_.allocate(bytes); }
  std::shared_ptr<Buffer> allocate_once(int64_t bytes) override {
    return pool_.allocate(bytes, BufferPool::Fate::destroyed);
  }
  std::shared_ptr<Buffer> adopt(void* handle, int64_t bytes) override {
    struct Adopted : Buffer {
      Object object;
    };
    bytes = round_up(std::max<int64_t>(bytes, 1), gpu::kWgslWidestElement);
    // These numbers count down, and so never meet the pool's.
    return std::make_shared<Adopted>(Buffer{handle, bytes, --adopted_},
                                     driver->retain(handle, bytes));
  }
  void write(const Buffer& buffer, std::span<const std::byte> bytes) override {
    in_order()->write(buffer.handle, bytes);
  }
  void read(std::span<const Readback> readbacks) override { in_order()->read(readbacks); }
  void submit() override { in_order()->submit(); }
  void finish() override { in_order()->finish(); }
  bool is_busy() override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    return !lock || driver->is_busy();
  }
  BufferPool& pool() override { return pool_; }
  void release_staging() override { in_order()->release_staging(); }

  std::vector<std::string> variants(const Step& step) const override {
    return gpu::Planner::variants(step, driver->capabilities());
  }
  std::vector<std::string> borrowed_variants(const Step& step) const override {
    return gpu::Planner::borrowed_variants(step, driver->capabilities());
  }
  StepReport report(const ScheduledStep& step) const override {
    return gpu::Planner::report(step, driver->capabilities());
  }
  std::unique_ptr<Program> compile(
      std::span<const ScheduledStep> steps) override;  // In commands.cpp.
  void compile_kernels(std::span<const ScheduledStep> steps) override {
    std::vector<Pipelines::Key> keys;
    for (const gpu::Kernel* kernel : gpu::Planner::kernels(steps, driver->capabilities()))
      keys.push_back({kernel});
    pipelines.find(keys);
  }

  Counters counters() const override {
    Counters counters = pool_.counters();
    counters.pipelines = pipelines.first_forms;
    counters.hot_pipelines = pipelines.hot_forms;
    counters.bindings = bindings;
    return counters;
  }

  const std::unique_ptr<Driver> driver;
  Pipelines pipelines;
  HotKernels hot_kernels;  // The driver's lock guards it.
  std::atomic<int64_t> bindings = 0;

 private:
  std::mutex mutex_;
  std::atomic<uint64_t> adopted_ = 0;
  BufferPool pool_;
};

}  // namespace tilewright::webgpu
