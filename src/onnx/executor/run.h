// One run of a model, a segment at a time. traced_run.h has the runs that explain and time it,
// which replace some of these steps.
#pragma once

#include "onnx/executor/executor.h"

namespace tilewright::onnx {

class Run {
 public:
  Run(Executor& executor, RegisterFile inputs)
      : Run(executor, std::move(inputs), executor.next_seed()) {}
  Run(Executor& executor, RegisterFile inputs, uint32_t seed);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  virtual ~Run() = default;

  // Queues a segment, or reads what the next one needs. False at the end. After Pending, it can be
  // called again.
  virtual bool advance();
  void finish();

  // At the end. One that is put here beforehand is written to, if it is laid out as its result.
  std::vector<graph::Array> outputs;

 protected:
  virtual SizedSegment next_segment() { return executor_.cached_segment(progress_); }
  // Gives the caches that the segment has grown, and then its outputs.
  virtual std::vector<Held> launch(const Segment& segment, std::span<Held* const> inputs) {
    return run_plans(segment, inputs, nullptr);
  }
  // The host is about to need a value, for the current line.
  virtual void before_read() {}
  virtual Held read(const Held& held) { return executor_.read(held); }
  // As Executor::copy_into.
  virtual std::shared_ptr<Buffer> copy_into(Held& held, const Layout& whole, int zeroed_axis);

  // `seconds` is as for Plan::run.
  std::vector<Held> run_plans(const Segment& segment, std::span<Held* const> inputs,
                              std::vector<double>* seconds);

  Executor& executor_;
  Progress progress_;
  SizeValues sizes_;              // Of the segment in hand.
  std::optional<Held> question_;  // The value that the host must read next.
  int questioned_register_ = -1;  // The one, if any, that the answer replaces.

 private:
  void answer_question();
  void offer_outputs(const Segment& segment, std::span<graph::Array> results) const;
  Held resolve(const Segment& segment, const Segment::Source& source, std::span<Held* const> inputs,
               const std::vector<Held>& results) const;
  void take_outputs(const Segment& segment, std::span<Held* const> inputs,
                    std::vector<Held>& results);
  void write_registers(const Segment& segment, std::span<Held* const> inputs,
                       const std::vector<Held>& results);
  // These two are in kv_cache.cpp.
  graph::Array grown(Held& held, const graph::Growth& growth,
                     std::span<const graph::Array* const> others);
  graph::Array as_output(Held held);

  graph::PendingChecks checks_;
  std::vector<const graph::Room*>
      unreturned_;  // This run has made them, and no output has one yet.
};

}  // namespace tilewright::onnx
