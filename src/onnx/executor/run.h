// One run of a model, a segment at a time. traced_run.h has the runs that explain and time it,
// which replace some of these steps.
#pragma once

#include "onnx/executor/executor.h"

namespace tilewright::onnx {

class Run {
 public:
  Run(Executor& executor, RegisterFile inputs)
      : Run(executor, std::move(inputs), executor.next_seed()) {}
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
  Run(Executor& executor, RegisterFile inputs, uint32_t seed);

  virtual std::shared_ptr<const Segment> next_segment() {
    return executor_.cached_segment(progress_);
  }
  // Gives the segment's outputs.
  virtual std::vector<Held> launch(const Segment& segment, std::span<Held* const> inputs) {
    return run_plans(segment, inputs, nullptr);
  }
  // The host is about to need a value, for the current line.
  virtual void before_read() {}
  // These two serve to grow the KV caches.
  virtual std::optional<Held> read_length(const Held& held) { return executor_.read(held); }
  virtual graph::Array with_capacity(const graph::Array& cache, int64_t capacity) {
    return executor_.with_capacity(cache, capacity);
  }

  // `seconds` is as for Plan::run.
  std::vector<Held> run_plans(const Segment& segment, std::span<Held* const> inputs,
                              std::vector<double>* seconds);

  Executor& executor_;
  Progress progress_;
  std::optional<Held> question_;  // The value that the host must read next.

 private:
  void answer_question();
  void offer_outputs(const graph::Plan& plan, std::span<graph::Array> results) const;
  void take_outputs(std::vector<Held> results);
  void write_registers(const Segment& segment, std::span<Held* const> inputs,
                       const std::vector<Held>& results);
  void grow_kv_caches();
  std::vector<int64_t> lengths_in(int number);

  graph::PendingChecks checks_;
  int questioned_register_ = -1;  // The one, if any, that the answer replaces.
};

}  // namespace tilewright::onnx
