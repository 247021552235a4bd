#include "gpu/webgpu/backend.h"

#include <atomic>

#include "core/arithmetic.h"
#include "gpu/builder/wgsl.h"
#include "gpu/webgpu/pipelines.h"
#include "gpu/webgpu/queue.h"
#include "primitive/buffer_pool.h"

namespace tilewright::webgpu {

namespace {

// Of every binding's offset, on any device.
constexpr int64_t kBindingAlignment = 256;

WGPUBuffer handle_of(const Buffer& buffer) { return static_cast<WGPUBuffer>(buffer.handle); }

class WebGpu : public Backend {
 public:
  WebGpu(int index, const DeviceOptions& options)
      : context(index, options),
        pipelines(context),
        queue(context),
        pool_({context.info.id,
               static_cast<int64_t>(context.limits.maxBufferSize) / kBindingAlignment *
                   kBindingAlignment,
               [this](int64_t bytes) {
                 return context
                     .try_create_buffer(bytes, WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc |
                                                   WGPUBufferUsage_CopyDst)
                     .release();
               },
               [this](void* handle) { destroy(static_cast<WGPUBuffer>(handle)); }}) {}

  const DeviceInfo& info() const override { return context.info; }
  bool has_addresses() const override { return false; }
  bool supports(DType dtype) const override { return dtype != DType::f64; }

  std::shared_ptr<Buffer> allocate(int64_t bytes) override { return pool_.allocate(bytes); }
  void write(const Buffer& buffer, std::span<const std::byte> bytes) override {
    const std::scoped_lock lock(queue_mutex);
    queue.write(handle_of(buffer), bytes);
  }
  void read(std::span<const Readback> readbacks) override {
    const std::scoped_lock lock(queue_mutex);
    queue.read(readbacks);
  }
  void finish() override {
    const std::scoped_lock lock(queue_mutex);
    queue.finish();
  }

  std::vector<std::string> variants(const Step& step) const override {
    return gpu::Planner::variants(step, context.capabilities);
  }
  StepReport report(const ScheduledStep& step) const override {
    return gpu::Planner::report(step, context.capabilities);
  }
  std::unique_ptr<Program> compile(std::span<const ScheduledStep> steps) override;

  Counters counters() const override {
    Counters counters = pool_.counters();
    counters.pipelines = pipelines.count();
    counters.bindings = bindings;
    return counters;
  }

  const Context context;
  Pipelines pipelines;
  std::mutex queue_mutex;  // Never held while calling the pool.
  Queue queue;
  std::atomic<int64_t> bindings = 0;

 private:
  // Cached bind groups still refer to the buffer, so releasing it would not free its memory.
  void destroy(WGPUBuffer buffer) {
    const std::scoped_lock lock(queue_mutex);
    queue.finish();
    wgpuBufferDestroy(buffer);
    wgpuBufferRelease(buffer);
  }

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
      dispatches_.push_back({launch.kernel,
                             nullptr,
                             launch.workgroups,
                             std::move(launch.slots),
                             place(launch.arguments),
                             place(launch.table),
                             {}});
      keys.push_back({launch.kernel});
    }
    if (keys.empty()) return;
    for (size_t i = 0; const Pipeline* pipeline : device.pipelines.find(keys))
      dispatches_[i++].pipeline = pipeline;
    constants_ = device.context.create_buffer(std::ssize(words) * 4, WGPUBufferUsage_Uniform |
                                                                         WGPUBufferUsage_Storage |
                                                                         WGPUBufferUsage_CopyDst);
    const std::scoped_lock lock(device.queue_mutex);
    device.queue.write(constants_.get(), std::as_bytes(std::span(words)));
  }

  void run(std::span<const Buffer* const> slots) override {
    const auto scratch = scratch_bytes_ > 0 ? device_.allocate(scratch_bytes_) : nullptr;
    const std::scoped_lock lock(device_.queue_mutex);
    for (Dispatch& dispatch : dispatches_) queue(dispatch, slots, scratch.get());
  }

  std::vector<double> profile(std::span<const Buffer* const> slots) override {
    const auto scratch = scratch_bytes_ > 0 ? device_.allocate(scratch_bytes_) : nullptr;
    const std::scoped_lock lock(device_.queue_mutex);
    return device_.queue.time(dispatches_.size(),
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
    const Pipeline* pipeline;
    Owned<WGPUBindGroup> group;
  };
  struct Dispatch {
    const gpu::Kernel* kernel;
    const Pipeline* pipeline;
    int64_t workgroups;
    std::vector<int> slots;
    Range arguments, table;
    std::vector<Bound> bound;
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
    device_.queue.dispatch(found->pipeline->pipeline.get(), found->group.get(), dispatch.workgroups,
                           bytes);
  }

  Bound bind(const Dispatch& dispatch, const Buffers& buffers, const Ids& ids) {
    std::vector<WGPUBindGroupEntry> entries;
    const auto add = [&](WGPUBuffer buffer, Range range) {
      WGPUBindGroupEntry& entry = entries.emplace_back();
      entry.binding = entries.size() - 1;
      entry.buffer = buffer;
      entry.offset = range.offset;
      entry.size = range.size;
    };
    add(constants_.get(), dispatch.arguments);
    Pipelines::Key key{dispatch.kernel};
    const int64_t window = device_.pipelines.window_bytes();
    for (const Buffer* buffer : std::span(buffers).first(dispatch.slots.size())) {
      for (int64_t offset = 0; offset < buffer->bytes; offset += window)
        add(handle_of(*buffer), {offset, std::min(window, buffer->bytes - offset)});
      key.windows.push_back(static_cast<int>(ceil_div(buffer->bytes, window)));
    }
    if (dispatch.table.size > 0) {
      add(constants_.get(), dispatch.table);
      key.windows.push_back(1);
    }
    const Pipeline* pipeline = std::ranges::max(key.windows) > 1
                                   ? device_.pipelines.find({&key, 1})[0]
                                   : dispatch.pipeline;

    ++device_.bindings;
    WGPUBindGroupDescriptor descriptor{};
    descriptor.layout = pipeline->layout.get();
    descriptor.entryCount = entries.size();
    descriptor.entries = entries.data();
    Bound bound{
        ids, pipeline,
        Owned<WGPUBindGroup>(wgpuDeviceCreateBindGroup(device_.context.device(), &descriptor))};
    device_.context.check("bind a kernel's tensors");
    return bound;
  }

  WebGpu& device_;
  int64_t scratch_bytes_;
  std::vector<Dispatch> dispatches_;
  Owned<WGPUBuffer> constants_;  // The arguments and the tables of every dispatch.
};

std::unique_ptr<Program> WebGpu::compile(std::span<const ScheduledStep> steps) {
  return std::make_unique<Commands>(*this, gpu::Planner::lower(steps, context.capabilities));
}

}  // namespace

std::unique_ptr<Backend> open_device(int index, const DeviceOptions& options) {
  return std::make_unique<WebGpu>(index, options);
}

}  // namespace tilewright::webgpu
