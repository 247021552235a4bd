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

std::shared_ptr<const Segment> TracedRun::record(Executor::Lowered lowered) {
  trace.push_back({std::move(lowered.schedule)});
  lines += lowered.segment.length;
  if (lowered.segment.length > 0) last_line = lowered.segment.last;
  return std::make_shared<Segment>(std::move(lowered.segment));
}

std::shared_ptr<const Segment> TracedRun::next_segment() {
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

graph::Array DryRun::with_capacity(const graph::Array& cache, int64_t capacity) {
  Dims shape = cache.layout.shape;
  shape[KvCache::kPositions] = capacity;
  return {nullptr, cache.dtype, Layout::row_major(shape)};
}

}  // namespace tilewright::onnx
