#include "gpu/hip/backend.h"

#include <deque>

#include "gpu/hip/context.h"
#include "primitive/buffer_pool.h"

namespace tilewright::hip {

namespace {

using Owned = std::unique_ptr<void, int (*)(Handle)>;

class Gpu : public Backend, public Streams {
 public:
  Gpu(Vendor vendor, int index, const DeviceOptions& options)
      : context(vendor, index, options),
        driver_(context.driver),
        pool_({context.info.id, context.info.limits.at("max_buffer_bytes"),
               [this](int64_t bytes) { return create(bytes); },
               [this](void* data) { destroy(data); }}) {}

  const DeviceInfo& info() const override { return context.info; }
  bool has_addresses() const override { return true; }
  Streams* streams() override { return this; }

  std::shared_ptr<Buffer> allocate(int64_t bytes) override {
    release_finished();
    return pool_.allocate(bytes);
  }
  void write(const Buffer& buffer, std::span<const std::byte> bytes) override {
    const Context::Current current(context);
    driver_.check(driver_.upload(buffer.handle, bytes.data(), bytes.size(), context.stream),
                  "upload");
    // A copy from pinned memory would otherwise still be reading it.
    finish_stream();
  }
  void read(std::span<const Readback> readbacks) override {
    const Context::Current current(context);
    for (const auto& [buffer, offset, target] : readbacks) {
      driver_.check(
          driver_.download(target.data(), static_cast<std::byte*>(buffer->handle) + offset,
                           target.size(), context.stream),
          "read a result back");
    }
    finish_stream();
  }
  void finish() override {
    const Context::Current current(context);
    finish_stream();
    release_finished();
  }
  BufferPool& pool() override { return pool_; }

  std::vector<std::string> variants(const Step& step) const override {
    return gpu::Planner::variants(step, context.capabilities);
  }
  std::vector<std::string> borrowed_variants(const Step& step) const override {
    return gpu::Planner::borrowed_variants(step, context.capabilities);
  }
  StepReport report(const ScheduledStep& step) const override {
    return gpu::Planner::report(step, context.capabilities);
  }
  std::unique_ptr<Program> compile(std::span<const ScheduledStep> steps) override;
  void compile_kernels(std::span<const ScheduledStep> steps) override {
    context.functions(gpu::Planner::kernels(steps, context.capabilities));
  }

  Counters counters() const override {
    Counters counters = pool_.counters();
    counters.pipelines = context.function_count();
    return counters;
  }

  void* own_stream() const override { return context.stream; }
  void hold_back(void* other_stream) override {
    const Context::Current current(context);
    driver_.check(driver_.wait_for_event(other_stream, mark().get(), 0), "order two streams");
  }
  void finish_all_streams() override {
    const Context::Current current(context);
    driver_.check(driver_.finish_device(), "finish its work");
  }
  void release_later(std::shared_ptr<void> owner) override {
    release_finished();
    const Context::Current current(context);
    const std::scoped_lock lock(mutex_);
    leaving_.emplace_back(mark(), std::move(owner));
  }

  // An event that happens when the work queued so far is done.
  Owned mark(bool is_timed = false) const {
    Handle event = nullptr;
    driver_.check(driver_.create_event(&event, is_timed ? 0 : driver_.untimed), "create an event");
    Owned owned(event, driver_.destroy_event);
    driver_.check(driver_.record_event(event, context.stream), "record an event");
    return owned;
  }

  Context context;

 private:
  void* create(int64_t bytes) const {
    const Context::Current current(context);
    void* data = nullptr;
    const int status = driver_.handled(driver_.allocate(&data, bytes));
    if (status == driver_.out_of_memory) return nullptr;
    driver_.check(status, "allocate");
    return data;
  }

  void destroy(void* data) const {
    require_same_process();
    const Context::Current current(context);
    finish_stream();
    driver_.check(driver_.free(data), "free memory");
  }

  void finish_stream() const {
    driver_.check(driver_.finish_stream(context.stream), "finish its work");
  }

  void release_finished() {
    // An owner may call back into the library, so it is released outside the lock.
    std::vector<std::shared_ptr<void>> finished;
    const std::scoped_lock lock(mutex_);
    for (; !leaving_.empty() &&
           driver_.handled(driver_.query_event(leaving_.front().first.get())) != driver_.not_ready;
         leaving_.pop_front()) {
      finished.push_back(std::move(leaving_.front().second));
    }
  }

  const Driver& driver_;
  BufferPool pool_;
  std::mutex mutex_;
  std::deque<std::pair<Owned, std::shared_ptr<void>>> leaving_;
};

class Launches : public Program {
 public:
  Launches(Gpu& device, std::span<const ScheduledStep> steps)
      : Launches(device, prepare(device, steps), 1) {}

  std::unique_ptr<Program> resized(std::span<const size_t> places,
                                   std::span<const ScheduledStep> steps) const override {
    Steps all = steps_;
    for (size_t i = 0; auto& step : prepare(device_, steps)) all[places[i++]] = std::move(step);
    return std::unique_ptr<Program>(new Launches(device_, std::move(all), kResizedPatience));
  }

  void run(std::span<const Buffer* const> slots) override {
    auto [scratch, addresses] = place(slots);
    const Context::Current current(device_.context);
    if (launches_.size() < kReplayWorthLaunches) {
      launch_all(addresses, device_.context.stream);
      return;
    }
    // Recording costs several runs, so it waits until a set of addresses comes again.
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(replays_, addresses, &Replay::addresses);
    if (found == replays_.end()) {
      launch_all(addresses, device_.context.stream);
      if (replays_.size() == kMaxReplays) replays_.pop_back();
      replays_.push_front({std::move(addresses), Owned(nullptr, driver_.destroy_replay)});
      return;
    }
    if (found->repeats < patience_) ++found->repeats;
    if (found->repeats < patience_) {
      launch_all(addresses, device_.context.stream);
      return;
    }
    if (!found->graph) found->graph.reset(record(addresses));
    driver_.check(driver_.replay(found->graph.get(), device_.context.stream), "replay a plan");
  }

  std::vector<double> profile(std::span<const Buffer* const> slots) override {
    auto [scratch, addresses] = place(slots);
    const Context::Current current(device_.context);
    std::vector<Owned> marks;
    marks.push_back(device_.mark(true));
    for (Launch* launch : launches_) {
      launch_one(*launch, addresses, device_.context.stream);
      marks.push_back(device_.mark(true));
    }
    device_.finish();
    std::vector<double> seconds;
    for (size_t i = 1; i < marks.size(); ++i) {
      float milliseconds = 0;
      driver_.check(driver_.time_between(&milliseconds, marks[i - 1].get(), marks[i].get()),
                    "time a kernel");
      seconds.push_back(milliseconds * 1e-3);
    }
    return seconds;
  }

 private:
  static constexpr size_t kReplayWorthLaunches = 4;
  static constexpr size_t kMaxReplays = 8;
  static constexpr int kResizedPatience = 3;  // A length that has come twice may well not return.

  // The scratch buffer's, and then those of the slots.
  using Addresses = std::vector<void*>;
  struct Replay {
    Addresses addresses;
    Owned graph;
    int repeats = 0;
  };

  struct Launch : gpu::Launch {
    const Handle* function = nullptr;
    std::shared_ptr<Buffer> uploaded_table = {};
  };
  struct Prepared {
    std::vector<Launch> launches;
    int64_t scratch_bytes;
  };
  using Steps = std::vector<std::shared_ptr<Prepared>>;

  Launches(Gpu& device, Steps steps, int patience)
      : device_(device),
        driver_(device.context.driver),
        steps_(std::move(steps)),
        patience_(patience) {
    for (const auto& step : steps_) {
      scratch_bytes_ = std::max(scratch_bytes_, step->scratch_bytes);
      for (Launch& launch : step->launches) launches_.push_back(&launch);
    }
  }

  static Steps prepare(Gpu& device, std::span<const ScheduledStep> steps) {
    Steps prepared;
    std::vector<const gpu::Kernel*> kernels;
    for (const ScheduledStep& step : steps) {
      gpu::Lowering lowering = gpu::Planner::lower(step, device.context.capabilities);
      Prepared& added = *prepared.emplace_back(std::make_shared<Prepared>());
      added.scratch_bytes = lowering.scratch_bytes;
      for (gpu::Launch& lowered : lowering.launches) {
        kernels.push_back(lowered.kernel);
        const std::vector<uint32_t> table = std::move(lowered.table);
        Launch& launch = added.launches.emplace_back(std::move(lowered));
        if (table.empty()) continue;
        launch.uploaded_table = device.allocate(std::ssize(table) * 4);
        device.write(*launch.uploaded_table, std::as_bytes(std::span(table)));
      }
    }
    const std::vector<const Handle*> functions = device.context.functions(kernels);
    for (size_t i = 0; const auto& step : prepared) {
      for (Launch& launch : step->launches) launch.function = functions[i++];
    }
    return prepared;
  }

  std::pair<std::shared_ptr<Buffer>, Addresses> place(std::span<const Buffer* const> slots) const {
    auto scratch = scratch_bytes_ > 0 ? device_.allocate(scratch_bytes_) : nullptr;
    Addresses addresses = {scratch ? scratch->handle : nullptr};
    for (const Buffer* slot : slots) addresses.push_back(slot ? slot->handle : nullptr);
    return {std::move(scratch), std::move(addresses)};
  }

  void launch_all(Addresses& addresses, Handle stream) {
    for (Launch* launch : launches_) launch_one(*launch, addresses, stream);
  }

  void launch_one(Launch& launch, Addresses& addresses, Handle stream) {
    std::array<void*, kMaxInputs + 3> parameters = {launch.arguments.data()};
    size_t count = 1;
    for (const int slot : launch.slots)
      parameters[count++] = static_cast<void*>(&addresses[slot - gpu::kScratchSlot]);
    if (launch.uploaded_table)
      parameters[count] = static_cast<void*>(&launch.uploaded_table->handle);
    const auto [width, height] = gpu::wrap_grid(launch.workgroups);
    driver_.check(driver_.launch(*launch.function, width, height, 1, launch.kernel->threads, 1, 1,
                                 launch.kernel->shared_bytes(), stream, parameters.data(), nullptr),
                  "launch a kernel");
  }

  // On a stream of its own, so that other threads can go on using the device's.
  Handle record(Addresses& addresses) {
    Handle stream = nullptr;
    driver_.check(driver_.create_stream(&stream, driver_.non_blocking), "create a stream");
    const Owned stream_owner(stream, driver_.destroy_stream);
    driver_.check(driver_.begin_capture(stream, driver_.relaxed_capture), "record a plan");
    launch_all(addresses, stream);
    Handle graph = nullptr;
    driver_.check(driver_.end_capture(stream, &graph), "record a plan");
    const Owned graph_owner(graph, driver_.destroy_graph);
    Handle replay = nullptr;
    driver_.check(driver_.instantiate(&replay, graph, 0), "record a plan");
    return replay;
  }

  Gpu& device_;
  const Driver& driver_;
  Steps steps_;   // Shared with the programs for other sizes.
  int patience_;  // The repeat at which a run is recorded.
  std::vector<Launch*> launches_;
  int64_t scratch_bytes_ = 0;
  std::mutex mutex_;
  std::deque<Replay> replays_;
};

std::unique_ptr<Program> Gpu::compile(std::span<const ScheduledStep> steps) {
  return std::make_unique<Launches>(*this, steps);
}

}  // namespace

std::unique_ptr<Backend> open_device(Vendor vendor, int index, const DeviceOptions& options) {
  return std::make_unique<Gpu>(vendor, index, options);
}

}  // namespace tilewright::hip
