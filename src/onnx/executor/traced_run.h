// Runs that keep a record of their kernels, to explain, check or time a model.
#pragma once

#include "onnx/executor/run.h"

namespace tilewright::onnx {

// What became of one segment.
struct TracedSegment {
  graph::Schedule schedule;
  std::vector<double> seconds = {};  // Of each dispatch, in a TimedRun.
  std::optional<size_t> wait = {};   // The line that then waits for the device.
};
using Trace = std::vector<TracedSegment>;

// Lowers every segment afresh, and can stop early. It then has no outputs.
class TracedRun : public Run {
 public:
  TracedRun(Executor& executor, RegisterFile inputs, int64_t most_lines = INT64_MAX);

  bool advance() override { return lines >= most_lines_ ? stop() : Run::advance(); }
  const RegisterFile& registers() const { return progress_.registers; }

  Trace trace;
  int64_t lines = 0;  // How many it has followed.
  size_t last_line = 0;

 protected:
  std::shared_ptr<const Segment> next_segment() override;
  void before_read() override;

  Executor::Lowered lower(bool is_portable);
  std::shared_ptr<const Segment> record(Executor::Lowered lowered);
  bool stop();

 private:
  int64_t most_lines_;
};

// Times each dispatch.
class TimedRun : public TracedRun {
 public:
  using TracedRun::TracedRun;

 private:
  std::vector<Held> launch(const Segment& segment, std::span<Held* const> inputs) override {
    return run_plans(segment, inputs, &trace.back().seconds);
  }
};

// Compiles and runs nothing, so its inputs need no buffers. It stops at the first wait for data.
class DryRun : public TracedRun {
 public:
  DryRun(Executor& executor, RegisterFile inputs, int64_t most_lines, bool is_portable)
      : TracedRun(executor, std::move(inputs), most_lines), is_portable_(is_portable) {}

  bool advance() override { return question_ ? stop() : TracedRun::advance(); }

 private:
  std::shared_ptr<const Segment> next_segment() override { return record(lower(is_portable_)); }
  std::vector<Held> launch(const Segment&, std::span<Held* const>) override {
    return std::vector<Held>(trace.back().schedule.outputs.size());
  }
  std::optional<Held> read_length(const Held&) override { return std::nullopt; }
  graph::Array with_capacity(const graph::Array& cache, int64_t capacity) override;

  bool is_portable_;
};

}  // namespace tilewright::onnx
