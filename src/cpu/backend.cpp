#include "cpu/backend.h"

#include <hwy/targets.h>

#include <chrono>
#include <cstring>

#include "core/interruption.h"
#include "core/platform.h"
#include "core/text.h"
#include "cpu/kernels/gemm/loops.h"
#include "cpu/kernels/planner.h"
#include "primitive/buffer_pool.h"

namespace tilewright::cpu {

namespace {

// A browser's clock ticks only every 100 microseconds, so a short kernel is repeated to time it.
#ifdef __wasm__
constexpr std::chrono::microseconds kLeastTimed{1000};
#else
constexpr std::chrono::microseconds kLeastTimed{0};
#endif

DeviceInfo describe(int threads) {
  DeviceInfo info{"cpu", "cpu", processor_name(),
                  false, {},    {{"threads", threads > 0 ? threads : usable_cores()}}};
  // NOLINTNEXTLINE(misc-redundant-expression): the two are the same with one instruction set
  for (int64_t targets = HWY_SUPPORTED_TARGETS & HWY_TARGETS; targets != 0; targets &= targets - 1)
    info.features.emplace_back(hwy::TargetName(targets & -targets));
  return info;
}

class Kernels : public Program {
 public:
  Kernels(std::span<const ScheduledStep> steps, ThreadPool& pool) : pool_(pool) {
    for (const ScheduledStep& step : steps) entries_.push_back(prepare(step));
  }

  std::unique_ptr<Program> resized(std::span<const size_t> places,
                                   std::span<const ScheduledStep> steps) const override {
    auto other = std::make_unique<Kernels>(*this);
    for (size_t i = 0; i < places.size(); ++i) other->entries_[places[i]] = prepare(steps[i]);
    return other;
  }

  void run(std::span<const Buffer* const> slots) override {
    for (const auto& entry : entries_) {
      if (&entry != entries_.data()) Interruptible::poll();
      run(*entry, slots);
    }
  }

  std::vector<double> profile(std::span<const Buffer* const> slots) override {
    std::vector<double> seconds;
    for (const auto& entry : entries_) {
      const auto start = std::chrono::steady_clock::now();
      std::chrono::duration<double> taken{};
      int runs = 0;
      for (; runs == 0 || taken < kLeastTimed; ++runs) {
        run(*entry, slots);
        taken = std::chrono::steady_clock::now() - start;
      }
      seconds.push_back(taken.count() / runs);
    }
    return seconds;
  }

 private:
  struct Entry {
    std::unique_ptr<Kernel> kernel;
    std::vector<std::pair<int, int64_t>> operands = {};  // The slot, and the offset in bytes.
  };

  std::shared_ptr<const Entry> prepare(const ScheduledStep& scheduled) const {
    const auto& [step, variant, form] = scheduled;
    Chooser chooser(variant);
    auto entry = std::make_shared<Entry>(plan(chooser, step, pool_.threads()));
    if (!entry->kernel) fail("{} has no variant \"{}\" on this device", step.name(), variant);
    for (const Operand& operand : operands_of(step))
      entry->operands.emplace_back(operand.slot, operand.layout.offset * size_of(operand.dtype));
    return entry;
  }

  void run(const Entry& entry, std::span<const Buffer* const> slots) const {
    Addresses addresses{};
    for (size_t i = 0; const auto& [slot, offset] : entry.operands)
      addresses[i++] = static_cast<std::byte*>(slots[slot]->handle) + offset;
    entry.kernel->run(addresses, pool_);
  }

  ThreadPool& pool_;
  std::vector<std::shared_ptr<const Entry>> entries_;
};

class Cpu : public Backend {
 public:
  explicit Cpu(int threads)
      : info_(describe(threads)),
        threads_(static_cast<int>(info_.limits.at("threads"))),
        buffers_({"cpu", INT64_MAX, allocate_host, free_host, 32 * kMiB}) {}

  const DeviceInfo& info() const override { return info_; }
  bool is_host() const override { return true; }
  bool has_addresses() const override { return true; }
  int64_t panel_columns() const override { return gemm_loops(DType::f32).nr; }

  std::shared_ptr<Buffer> allocate(int64_t bytes) override { return buffers_.allocate(bytes); }
  void write(const Buffer& buffer, std::span<const std::byte> bytes) override {
    std::memcpy(buffer.handle, bytes.data(), bytes.size());
  }
  void read(std::span<const Readback> readbacks) override {
    for (const auto& [buffer, offset, target] : readbacks)
      std::memmove(target.data(), static_cast<const std::byte*>(buffer->handle) + offset,
                   target.size());
  }
  void finish() override {}
  BufferPool& pool() override { return buffers_; }

  std::vector<std::string> variants(const Step& step) const override {
    Chooser chooser(std::nullopt);
    plan(chooser, step, threads_.threads());
    return chooser.offered();
  }
  StepReport report(const ScheduledStep& step) const override {
    return {{step.variant.empty() ? variants(step.step)[0] : step.variant}};
  }
  std::unique_ptr<Program> compile(std::span<const ScheduledStep> steps) override {
    return std::make_unique<Kernels>(steps, threads_);
  }
  ThreadPool& threads() { return threads_; }
  Counters counters() const override { return buffers_.counters(); }

 private:
  DeviceInfo info_;
  ThreadPool threads_;
  BufferPool buffers_;
};

}  // namespace

std::vector<DeviceInfo> list_devices() { return {describe(0)}; }

ThreadPool& threads_of(Backend& cpu) { return static_cast<Cpu&>(cpu).threads(); }

std::unique_ptr<Backend> open_device(int, const DeviceOptions& options) {
  return std::make_unique<Cpu>(options.threads);
}

}  // namespace tilewright::cpu
