#include "onnx/executor/traced_run.h"

namespace tilewright::onnx {

// The seed is fixed, so that two devices can be compared.
TracedRun::TracedRun(Executor& executor, RegisterFile inputs, int64_t most_lines)
    : Run(executor, std::move(inputs), 0), most_lines_(most_lines) {
  for (auto& [number, values] : progress_.registers) executor.upload(values[0]);
}

Executor::Lowered TracedRun::lower(bool is_portable) {
  return executor_.lower(progress_, most_lines_ - lines, is_portable);
}

SizedSegment TracedRun::record(Executor::Lowered lowered) {
  trace.push_back({std::move(lowered.schedule)});
  lines += lowered.segment->length;
  if (lowered.segment->length > 0) last_line = lowered.segment->last;
  return {std::move(lowered.segment), std::move(lowered.sizes)};
}

SizedSegment TracedRun::next_segment() {
  Executor::Lowered lowered = lower(false);
  executor_.compile(lowered);
  return record(std::move(lowered));
}

void TracedRun::before_read() {
  if (!trace.empty()) trace.back().wait = progress_.line;
}

bool TracedRun::stop() {
  outputs.clear();
  return false;
}

}  // namespace tilewright::onnx
