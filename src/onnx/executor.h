// Runs a routine a stage at a time, and keeps the stages that it has lowered. Several threads may
// use one.
#pragma once

#include "core/platform.h"
#include "onnx/stage.h"

namespace tilewright::onnx {

// Looks into a run, which then lowers every stage afresh.
struct Probe {
  enum class Mode : uint8_t {
    plan,  // Nothing runs, so the inputs need no buffers, and it ends at the first wait for data.
    run,
    time,
  };
  struct Leg {
    graph::Schedule schedule;
    std::vector<double> seconds = {};  // Of each dispatch.
    std::optional<size_t> wait = {};   // The line that then waits for the device.
  };

  Mode mode;
  int64_t limit = INT64_MAX;  // It ends after this many lines.
  bool is_portable = false;   // Its steps suit any device.

  std::vector<Leg> legs = {};
  int64_t length = 0;      // The lines followed,
  size_t last = 0;         // the last of them,
  Progress progress = {};  // and what is left there if it ended early.
};

// A run that is under way.
struct Run {
  Probe* probe = nullptr;
  Progress progress = {};
  std::vector<graph::Array> outputs =
      {};  // At the end. There are none if the probe ended it early.
  graph::PendingChecks checks = {};
  std::optional<Held> question = {};  // The value that the host must read next,
  int questioned_register = -1;       // and the register, if any, that it then replaces.
};

class Executor {
 public:
  Executor(Routine routine, Backend& device, Backend& host, graph::Choices choices)
      : routine(std::move(routine)),
        choices(std::move(choices)),
        device_(device),
        host_(host),
        constants_(host) {}

  Run start(std::vector<Held> inputs, Probe* probe = nullptr);
  // Queues a stage, or reads what the next one needs. False at the end. After Pending, it can be
  // called again.
  bool advance(Run& run);
  std::vector<graph::Array> finish(Run run);

  const Routine routine;
  const graph::Choices choices;

 private:
  // A stage holds a few hundred bytes for each dispatch, and the constants of its own shapes.
  static constexpr size_t kStages = 512;

  bool run_stage(Run& run);
  std::shared_ptr<Stage> find_stage(const Progress& progress);
  std::shared_ptr<Stage> make_stage(const Progress& progress, Probe* probe);
  Held literal(std::span<const std::byte> bytes, DType dtype, Layout layout);
  std::vector<Held> run_plans(const Stage& stage, std::span<Held* const> given, Run& run);
  void upload(Held& held);
  Held answer(const Held& question);
  std::vector<int64_t> integers(const Progress& progress, int number, bool is_planning);
  void grow_caches(Progress& progress, std::vector<graph::Array>& outputs, bool is_planning);
  graph::Array with_room(const graph::Array& cache, int64_t capacity);

  Backend& device_;
  Backend& host_;
  std::atomic<uint32_t> runs_ = 0;
  ForkSafeMutex mutex_;  // Guards the rest, and every constant.
  graph::ConstantStore constants_;
  graph::PlanCache<Stage> stages_{kStages};
  std::map<size_t, std::vector<std::vector<int>>>
      reads_;  // Those of the stages that start at each line.
};

}  // namespace tilewright::onnx
