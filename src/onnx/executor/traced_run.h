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
  SizedSegment next_segment() override;
  void before_read() override;

  Executor::Lowered lower(bool is_portable);
  SizedSegment record(Executor::Lowered lowered);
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

// Runs nothing, so its inputs need no buffers. It stops at the first wait for data.
template <class Base>
class Unlaunched : public Base {
 public:
  using Base::Base;

  // The samples of a batch are taken to be equally long.
  bool is_blocked() const {
    const int number = this->questioned_register_;
    return this->question_ &&
           (number < 0 || !this->executor_.routine.registers[number].is_cache_slack);
  }

 protected:
  std::vector<Held> launch(const Segment& segment, std::span<Held* const>) override {
    std::vector<Held> results(segment.growths.size() + segment.results);
    for (const Segment::Source& source : segment.outputs) {
      if (source.output >= 0)
        results[segment.growths.size() + source.output].array.dtype = source.view.array.dtype;
    }
    return results;
  }

 private:
  Held read(const Held&) override { return this->executor_.listed({0}, DType::i64, {}, 1); }
  std::shared_ptr<Buffer> copy_into(Held&, const Layout&, int) override { return nullptr; }
};

// Compiles nothing either.
class DryRun : public Unlaunched<TracedRun> {
 public:
  DryRun(Executor& executor, RegisterFile inputs, int64_t most_lines, bool is_portable)
      : Unlaunched(executor, std::move(inputs), most_lines), is_portable_(is_portable) {}

  bool advance() override { return is_blocked() ? stop() : TracedRun::advance(); }

 private:
  SizedSegment next_segment() override { return record(lower(is_portable_)); }

  bool is_portable_;
};

}  // namespace tilewright::onnx
