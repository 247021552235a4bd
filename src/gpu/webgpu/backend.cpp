// The WebGPU device, on any driver: its memory, and programs that keep their bind groups.
#include <atomic>

#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/builder/wgsl.h"
#include "gpu/webgpu/pipelines.h"
#include "primitive/buffer_pool.h"

namespace tilewright::webgpu {

namespace {

// Of every binding's offset, on any device.
constexpr int64_t kBindingAlignment = 256;

class WebGpu : public Backend {
 public:
  explicit WebGpu(std::unique_ptr<Driver> opened)
      : driver(std::move(opened)),
        pipelines(*driver),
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
  BufferPool& pool() override { return pool_; }
  void release_staging() override { in_order()->release_staging(); }

  std::vector<std::string> variants(const Step& step) const override {
    return gpu::Planner::variants(step, driver->capabilities());
  }
  StepReport report(const ScheduledStep& step) const override {
    return gpu::Planner::report(step, driver->capabilities());
  }
  std::unique_ptr<Program> compile(std::span<const ScheduledStep> steps) override;

  Counters counters() const override {
    Counters counters = pool_.counters();
    counters.pipelines = pipelines.count();
    counters.bindings = bindings;
    return counters;
  }

  const std::unique_ptr<Driver> driver;
  Pipelines pipelines;
  std::atomic<int64_t> bindings = 0;

 private:
  std::mutex mutex_;
  std::atomic<uint64_t> adopted_ = 0;
  BufferPool pool_;
};

class Commands : public Program {
 public:
  Commands(WebGpu& device, gpu::Lowering lowering)
      : device_(device), scratch_bytes_(lowering.scratch_bytes) {
    std::vector<uint32_t> words;
    const auto place = [&](const std::vector<uint32_t>& block) {
      const Range range{std::ssize(words) * 4,
                        round_up(std::ssize(block) * 4, gpu::kWgslWidestElement)};
      words.insert(words.end(), block.begin(), block.end());
      words.resize(round_up(std::ssize(words), kBindingAlignment / 4));
      return range;
    };
    std::vector<Pipelines::Key> keys;
    for (gpu::Launch& launch : lowering.launches) {
      dispatches_.push_back({launch.kernel, launch.workgroups, std::move(launch.slots),
                             place(launch.arguments), place(launch.table)});
      keys.push_back({launch.kernel});
    }
    if (keys.empty()) return;
    for (size_t i = 0; const Object* pipeline : device.pipelines.find(keys))
      dispatches_[i++].pipeline = pipeline->get();
    constants_ = device.driver->create_argument_buffer(std::ssize(words) * 4);
    device.in_order()->write(constants_.get(), std::as_bytes(std::span(words)));
  }

  void run(std::span<const Buffer* const> slots) override {
    const auto scratch = scratch_bytes_ > 0 ? device_.allocate(scratch_bytes_) : nullptr;
    const WebGpu::LockedDriver locked = device_.in_order();
    for (Dispatch& dispatch : dispatches_) queue(dispatch, slots, scratch.get());
  }

  std::vector<double> profile(std::span<const Buffer* const> slots) override {
    if (std::ranges::count(device_.info().features, "timestamps") == 0)
      fail(ErrorCode::unsupported, "{} has no timestamps, so its kernels cannot be timed",
           device_.info().id);
    const auto scratch = scratch_bytes_ > 0 ? device_.allocate(scratch_bytes_) : nullptr;
    return device_.in_order()->time(dispatches_.size(),
                                    [&](size_t i) { queue(dispatches_[i], slots, scratch.get()); });
  }

 private:
  // The pool hands a repeated run the same few buffers.
  static constexpr size_t kMaxBound = 8;
  using Buffers = std::array<const Buffer*, kMaxInputs + 1>;
  using Ids = std::array<uint64_t, kMaxInputs + 1>;

  struct Range {
    int64_t offset, size;
  };
  struct Bound {
    Ids ids;
    void* pipeline;
    Object group;
  };
  struct Dispatch {
    const gpu::Kernel* kernel;
    int64_t workgroups;
    std::vector<int> slots;
    Range arguments, table;
    void* pipeline = nullptr;
    std::vector<Bound> bound = {};
  };

  void queue(Dispatch& dispatch, std::span<const Buffer* const> slots, const Buffer* scratch) {
    Buffers buffers{};
    Ids ids{};
    int64_t bytes = 0;
    for (size_t i = 0; i < dispatch.slots.size(); ++i) {
      buffers[i] = dispatch.slots[i] == gpu::kScratchSlot ? scratch : slots[dispatch.slots[i]];
      ids[i] = buffers[i]->id;
      bytes += buffers[i]->bytes;
    }
    auto found = std::ranges::find(dispatch.bound, ids, &Bound::ids);
    if (found == dispatch.bound.end()) {
      if (dispatch.bound.size() == kMaxBound) dispatch.bound.pop_back();
      found = dispatch.bound.insert(dispatch.bound.begin(), bind(dispatch, buffers, ids));
    }
    device_.driver->dispatch(found->pipeline, found->group.get(), dispatch.workgroups, bytes);
  }

  Bound bind(const Dispatch& dispatch, const Buffers& buffers, const Ids& ids) {
    std::vector<Binding> bindings = {
        {constants_.get(), dispatch.arguments.offset, dispatch.arguments.size}};
    Pipelines::Key key{dispatch.kernel};
    const int64_t window = device_.pipelines.window_bytes;
    for (const Buffer* buffer : std::span(buffers).first(dispatch.slots.size())) {
      for (int64_t offset = 0; offset < buffer->bytes; offset += window)
        bindings.push_back({buffer->handle, offset, std::min(window, buffer->bytes - offset)});
      key.windows.push_back(static_cast<int>(ceil_div(buffer->bytes, window)));
    }
    if (dispatch.table.size > 0) {
      bindings.push_back({constants_.get(), dispatch.table.offset, dispatch.table.size});
      key.windows.push_back(1);
    }
    void* pipeline = std::ranges::max(key.windows) > 1 ? device_.pipelines.find({&key, 1})[0]->get()
                                                       : dispatch.pipeline;
    ++device_.bindings;
    return {ids, pipeline, device_.driver->bind(pipeline, bindings)};
  }

  WebGpu& device_;
  int64_t scratch_bytes_;
  std::vector<Dispatch> dispatches_;
  Object constants_;  // The arguments and the tables of every dispatch.
};

std::unique_ptr<Program> WebGpu::compile(std::span<const ScheduledStep> steps) {
  return std::make_unique<Commands>(*this, gpu::Planner::lower(steps, driver->capabilities()));
}

}  // namespace

std::unique_ptr<Backend> backend_on(std::unique_ptr<Driver> driver) {
  return std::make_unique<WebGpu>(std::move(driver));
}

Driver& driver_of(Backend& device) { return *static_cast<WebGpu&>(device).driver; }

}  // namespace tilewright::webgpu
