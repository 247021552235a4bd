// A program on WebGPU. Those for the different sizes of one plan share an argument buffer and their
// bind groups, so that a new size costs one write of the arguments.
#include <numeric>

#include "core/text.h"
#include "gpu/webgpu/backend.h"

namespace tilewright::webgpu {

namespace {

// The pool hands a repeated run the same few buffers. A lone step may serve many, as does the one
// that readies each layer's KV cache.
constexpr size_t kMaxBound = 8, kMaxBoundAlone = 128;

using Buffers = std::array<const Buffer*, kMaxInputs + 1>;
using Ids = std::array<uint64_t, kMaxInputs + 1>;

struct Range {
  int64_t offset, size;
};

// Where a step launches a kernel: its part of the argument buffer, and its bind groups.
struct Site {
  struct Bound {
    Ids ids;
    void* pipeline;
    Object group;
  };

  const gpu::Kernel* kernel;
  void* pipeline;
  HotKernels::Use* use;
  Range arguments, table;
  std::vector<Bound> bound = {};
};

// The driver's lock guards these.
struct Sites {
  // By the step, the launch's place in it, its kernel, and the room for its table.
  std::map<std::tuple<size_t, size_t, const gpu::Kernel*, int64_t>, Site> by_launch;
  std::vector<uint32_t> words;  // What the buffer holds, and room for what it will.
  Object buffer;
  int64_t buffer_bytes = 0, scratch_bytes = 0;
  uint64_t programs = 0, loaded = 0;  // The second is the one whose arguments those are.

  Range reserve(int64_t count) {
    const Range range{std::ssize(words) * 4, round_up(count * 4, gpu::kWgslWidestElement)};
    words.resize(round_up(std::ssize(words) + count, kBindingAlignment / 4));
    return range;
  }
};

struct Dispatch : gpu::Launch {
  Site* site = nullptr;
};

class Commands : public Program {
 public:
  Commands(WebGpu& device, std::span<const ScheduledStep> steps)
      : device_(device), sites_(std::make_shared<Sites>()), steps_(steps.size()) {
    std::vector<size_t> places(steps.size());
    std::iota(places.begin(), places.end(), 0);
    replace(places, steps);
  }

  std::unique_ptr<Program> resized(std::span<const size_t> places,
                                   std::span<const ScheduledStep> steps) const override {
    auto other = std::make_unique<Commands>(*this);
    other->replace(places, steps);
    return other;
  }

  void run(std::span<const Buffer* const> slots) override {
    const auto scratch = scratch_bytes_ > 0 ? device_.allocate(scratch_bytes_) : nullptr;
    const WebGpu::LockedDriver locked = device_.in_order();
    load_arguments();
    for (const auto& step : steps_) {
      for (const Dispatch& dispatch : *step) queue(dispatch, slots, scratch.get());
    }
  }

  std::vector<double> profile(std::span<const Buffer* const> slots) override {
    if (std::ranges::count(device_.info().features, "timestamps") == 0)
      fail(ErrorCode::unsupported, "{} has no timestamps, so its kernels cannot be timed",
           device_.info().id);
    std::vector<const Dispatch*> all;
    for (const auto& step : steps_) {
      for (const Dispatch& dispatch : *step) all.push_back(&dispatch);
    }
    const auto scratch = scratch_bytes_ > 0 ? device_.allocate(scratch_bytes_) : nullptr;
    const WebGpu::LockedDriver locked = device_.in_order();
    // The times are those that it will come to. A software GPU's kernels stay as they are.
    for (const Dispatch* dispatch : all) {
      if (dispatch->site->use && !device_.info().software)
        device_.hot_kernels.hurry(*dispatch->site->use, dispatch->seconds);
    }
    load_arguments();
    return locked->time(all.size(), [&](size_t i) { queue(*all[i], slots, scratch.get()); });
  }

 private:
  void replace(std::span<const size_t> places, std::span<const ScheduledStep> steps) {
    std::vector<gpu::Lowering> lowerings;
    std::vector<Pipelines::Key> keys;
    for (const ScheduledStep& step : steps) {
      lowerings.push_back(gpu::Planner::lower(step, device_.driver->capabilities()));
      scratch_bytes_ = std::max(scratch_bytes_, lowerings.back().scratch_bytes);
      for (const gpu::Launch& launch : lowerings.back().launches) keys.push_back({launch.kernel});
    }
    const std::vector<const Object*> pipelines = device_.pipelines.find(keys);

    const WebGpu::LockedDriver locked = device_.in_order();
    number_ = ++sites_->programs;
    // Scratch memory only grows, by doubling, so that its buffer stays the same.
    if (scratch_bytes_ > sites_->scratch_bytes)
      sites_->scratch_bytes = number_ == 1 ? scratch_bytes_ : power_above(scratch_bytes_);
    if (scratch_bytes_ > 0) scratch_bytes_ = sites_->scratch_bytes;
    for (size_t i = 0, next = 0; i < places.size(); ++i) {
      auto dispatches = std::make_shared<std::vector<Dispatch>>();
      for (gpu::Launch& launch : lowerings[i].launches) {
        const int64_t table = launch.table.empty() ? 0 : power_above(std::ssize(launch.table));
        const auto [found, is_new] =
            sites_->by_launch.try_emplace({places[i], dispatches->size(), launch.kernel, table});
        if (is_new)
          found->second = {
              launch.kernel, pipelines[next]->get(),
              steps[i].form == Form::brief ? nullptr : device_.hot_kernels.use_of(*launch.kernel),
              sites_->reserve(std::ssize(launch.arguments)), sites_->reserve(table)};
        dispatches->emplace_back(std::move(launch), &found->second);
        ++next;
      }
      steps_[places[i]] = std::move(dispatches);
    }
  }

  void load_arguments() const {
    Sites& sites = *sites_;
    if (sites.loaded == number_ || sites.words.empty()) return;
    if (const int64_t bytes = std::ssize(sites.words) * 4; bytes > sites.buffer_bytes) {
      const int64_t roomy = sites.buffer ? 2 * bytes : bytes;
      sites.buffer = device_.driver->create_argument_buffer(roomy);
      sites.buffer_bytes = roomy;
      for (auto& entry : sites.by_launch) entry.second.bound.clear();
    }
    sites.loaded = 0;
    for (const auto& step : steps_) {
      for (const Dispatch& dispatch : *step) {
        std::ranges::copy(dispatch.arguments,
                          sites.words.begin() + dispatch.site->arguments.offset / 4);
        std::ranges::copy(dispatch.table, sites.words.begin() + dispatch.site->table.offset / 4);
      }
    }
    device_.driver->write(sites.buffer.get(), std::as_bytes(std::span(sites.words)));
    sites.loaded = number_;
  }

  void queue(const Dispatch& dispatch, std::span<const Buffer* const> slots,
             const Buffer* scratch) {
    Buffers buffers{};
    Ids ids{};
    for (size_t i = 0; i < dispatch.slots.size(); ++i) {
      buffers[i] = dispatch.slots[i] == gpu::kScratchSlot ? scratch : slots[dispatch.slots[i]];
      ids[i] = buffers[i]->id;
    }
    std::vector<Site::Bound>& bound = dispatch.site->bound;
    auto found = std::ranges::find(bound, ids, &Site::Bound::ids);
    if (found == bound.end()) {
      if (bound.size() == (steps_.size() == 1 ? kMaxBoundAlone : kMaxBound)) bound.pop_back();
      found =
          bound.insert(bound.begin(),
                       bind(*dispatch.site, std::span(buffers).first(dispatch.slots.size()), ids));
    }
    // Both forms have the same layout, and so take the same bind group.
    const Site& site = *dispatch.site;
    void* hot = site.use && found->pipeline == site.pipeline
                    ? device_.hot_kernels.count(*site.use, dispatch.seconds)
                    : nullptr;
    device_.driver->dispatch(hot ? hot : found->pipeline, found->group.get(), dispatch.workgroups,
                             dispatch.seconds);
  }

  Site::Bound bind(const Site& site, std::span<const Buffer* const> buffers, const Ids& ids) {
    std::vector<Binding> bindings = {
        {sites_->buffer.get(), site.arguments.offset, site.arguments.size}};
    Pipelines::Key key{site.kernel};
    const int64_t window = device_.pipelines.window_bytes;
    for (const Buffer* buffer : buffers) {
      for (int64_t offset = 0; offset < buffer->bytes; offset += window)
        bindings.push_back({buffer->handle, offset, std::min(window, buffer->bytes - offset)});
      key.windows.push_back(static_cast<int>(ceil_div(buffer->bytes, window)));
    }
    if (site.table.size > 0) {
      bindings.push_back({sites_->buffer.get(), site.table.offset, site.table.size});
      key.windows.push_back(1);
    }
    void* pipeline = site.pipeline;
    if (std::ranges::max(key.windows) > 1) {
      // So much data makes it hot at once.
      if (site.use) key.kernel = &site.kernel->hot_form(site.kernel->longest_loop);
      pipeline = device_.pipelines.find({&key, 1})[0]->get();
    }
    ++device_.bindings;
    return {ids, pipeline, device_.driver->bind(pipeline, bindings)};
  }

  WebGpu& device_;
  std::shared_ptr<Sites> sites_;
  std::vector<std::shared_ptr<const std::vector<Dispatch>>> steps_;
  uint64_t number_ = 0;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Program> WebGpu::compile(std::span<const ScheduledStep> steps) {
  return std::make_unique<Commands>(*this, steps);
}

}  // namespace tilewright::webgpu
