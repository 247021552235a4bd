// The contract between the graph and a device. A back end holds memory and runs steps; it knows
// nothing of ONNX or of graphs.
//
// Work runs in the order it is given, so a buffer may be released and reused as soon as the work
// that needs it has been queued. Only `read` and `finish` wait. Every method is thread-safe.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/background.h"
#include "core/platform.h"
#include "core/text.h"
#include "primitive/step.h"
#include "tilewright/device.h"

namespace tilewright {

[[noreturn]] inline void fail_after_fork(std::string_view device) {
  fail(ErrorCode::device_lost,
       "{} was opened before this process was forked, and cannot be used in it; start workers with "
       "spawn, or open the device only after the fork",
       device);
}

class BufferPool;

struct Buffer {
  void* handle = nullptr;  // An address where the device has them, else the API's own object.
  int64_t bytes = 0;
  uint64_t id = 0;  // Unique, for caches of bindings; zero for the caller's addresses.
};

// Of the kernels that have two. See gpu/builder/kernel.h.
enum class Form : uint8_t { by_use, brief, hot };

// A step and the name of the variant to run it with. An empty name leaves that to the back end.
struct ScheduledStep {
  Step step;
  std::string variant = {};
  Form form = Form::by_use;
};

// A fixed list of steps, ready to run on any buffers. A slot that no step uses may be null.
class Program {
 public:
  virtual ~Program() = default;
  virtual void run(std::span<const Buffer* const> slots) = 0;
  // Runs too, and waits. Gives the device's time for each dispatch, in seconds.
  virtual std::vector<double> profile(std::span<const Buffer* const> slots) = 0;
  // The same program, with these steps at these places, where they differ only in their sizes. The
  // two share all that they can, such as bind groups.
  virtual std::unique_ptr<Program> resized(std::span<const size_t> places,
                                           std::span<const ScheduledStep> steps) const = 0;
};

// What a step becomes on a device.
struct StepReport {
  std::vector<std::string> dispatches;  // The variant of each.
  int64_t scratch_bytes = 0;
  double seconds = 0;  // A GPU's estimate.
};

struct Readback {
  const Buffer* buffer;
  int64_t offset;
  std::span<std::byte> target;
};

struct Counters {
  int64_t live_bytes = 0;
  int64_t pooled_bytes = 0;
  int64_t allocations = 0;  // Made by the driver or the system, rather than reused.
  int64_t pipelines = 0;
  int64_t bindings = 0;       // Bind groups made.
  int64_t peak_bytes = 0;     // The most that was live at once.
  int64_t hot_pipelines = 0;  // Second forms of kernels, which `pipelines` leaves out.
};

// What a device that works on a stream offers, to share memory safely with other libraries.
class Streams {
 public:
  virtual ~Streams() = default;
  virtual void* own_stream() const = 0;
  // Later work on another stream waits for the work queued here so far.
  virtual void hold_back(void* other_stream) = 0;
  virtual void finish_all_streams() = 0;
  // Keeps `owner` alive until the work queued so far is done.
  virtual void release_later(std::shared_ptr<void> owner) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual bool is_host() const { return false; }  // Buffer handles are host addresses.
  virtual bool has_addresses() const = 0;
  virtual bool can_wait() const { return true; }  // Otherwise `read` may throw Pending.
  virtual bool is_lost() const { return false; }  // All its work fails, and another may be opened.
  virtual Streams* streams() { return nullptr; }
  virtual bool supports(DType) const { return true; }
  // If this is not 0, GEMMs want their constant weights in panels this wide.
  virtual int64_t panel_columns() const { return 0; }

  virtual std::shared_ptr<Buffer> allocate(int64_t bytes) = 0;
  // For a size that may never be wanted again, so that it need not be kept for reuse.
  virtual std::shared_ptr<Buffer> allocate_once(int64_t bytes) { return allocate(bytes); }
  // The caller's buffer, if the device has buffers that are objects. Else null.
  virtual std::shared_ptr<Buffer> adopt(void* /*handle*/, int64_t /*bytes*/) { return nullptr; }
  virtual void write(const Buffer& buffer, std::span<const std::byte> bytes) = 0;
  virtual void read(std::span<const Readback> readbacks) = 0;
  virtual void submit() {}  // Hands over any work that is being gathered.
  virtual void finish() = 0;
  // Whether its driver has work that the process must not end during. It does not wait.
  virtual bool is_busy() { return false; }

  virtual BufferPool& pool() = 0;    // The one that `allocate` draws on.
  virtual void release_staging() {}  // Frees the buffers that `write` and `read` go through.

  // The ways to run a step, with the default first.
  virtual std::vector<std::string> variants(const Step& step) const = 0;
  // More for tuning to try: the defaults of other devices. Each is "like NAME", and a GPU runs any
  // step under such a name.
  virtual std::vector<std::string> borrowed_variants(const Step&) const { return {}; }
  virtual StepReport report(const ScheduledStep& step) const = 0;
  virtual std::unique_ptr<Program> compile(std::span<const ScheduledStep> steps) = 0;

  virtual void compile_kernels(std::span<const ScheduledStep> /*steps*/) {
  }  // And keeps no program.
  Background background;
  // A software adapter would take its cores from the run, and so gets no thread for its jobs.
  void defer(std::function<void()> job, Background::Turn turn) {
    background.add(std::move(job), turn, can_wait() && !info().software);
  }

  virtual Counters counters() const = 0;
  // The graph counts these two: its reads of results, and the plans that it has made.
  std::atomic<int64_t> waits = 0, plans = 0;

  // No GPU driver survives a fork.
  void require_same_process() const {
    if (forks_ != fork_count() && !is_host()) fail_after_fork(info().id);
  }

 private:
  const int forks_ = fork_count();
};

}  // namespace tilewright
