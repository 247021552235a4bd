// What the runs of one model share: its routine, its constants, and the segments that have been
// compiled. Several threads may use one.
#pragma once

#include "core/platform.h"
#include "graph/plan_cache.h"
#include "onnx/executor/segment.h"

namespace tilewright::onnx {

struct SizedSegment {
  std::shared_ptr<const Segment> segment;
  SizeValues sizes;
};

class Executor {
 public:
  Executor(Routine routine, Backend& device, Backend& host, graph::Choices choices,
           graph::PlanCache& plans)
      : routine(std::move(routine)),
        choices(std::move(choices)),
        device_(device),
        host_(host),
        plans_(plans),
        shared_(std::make_shared<Shared>(host)) {}
  // For a part of that one's routine, with the same constants.
  Executor(Routine part, const Executor& whole)
      : routine(std::move(part)),
        choices(whole.choices),
        device_(whole.device_),
        host_(whole.host_),
        plans_(whole.plans_),
        shared_(whole.shared_) {}
  Executor(const Executor&) = delete;
  ~Executor() { plans_.forget(this); }

  // The one that starts there, compiled the first time that no other serves these shapes.
  SizedSegment cached_segment(const Progress& progress);

  // The same afresh, with no plan yet and no part for the host. It has at most `limit` lines. If it
  // is portable, its steps suit any device.
  struct Lowered {
    std::shared_ptr<Segment> segment;
    SizeValues sizes;
    graph::Schedule schedule;  // With these sizes.
  };
  Lowered lower(const Progress& progress, int64_t limit, bool is_portable);
  void compile(Lowered& lowered);

  Held literal(std::span<const std::byte> bytes, DType dtype, Layout layout);
  // A constant whose elements stay open, where `open` says.
  Held listed(std::vector<int64_t> elements, DType dtype, const Dims& shape, uint32_t open);
  void upload(Held& held);
  // As a constant. Unless the host has it already, this waits for the device.
  Held read(const Held& held);
  // A buffer laid out as `whole`, which starts with the array. Along `zeroed_axis`, if that is one,
  // zeros follow.
  std::shared_ptr<Buffer> copy_into(const graph::Array& array, const Layout& whole,
                                    int zeroed_axis);

  // Where a run's random operators start. A run can draw 65,537 times before it meets the next's.
  uint32_t next_seed() { return shared_->runs++ * 0x10001U; }
  Backend& device() const { return device_; }

  const Routine routine;
  graph::Choices choices;
  // Later runs follow these winners. No other thread may be using the model.
  void add_tuned(const std::map<std::string, std::string>& winners);

 private:
  // The last segment to be used, of those that start at one line and read the same things. It is
  // kept whatever the budget, so that a run can be repeated, and the weights stay as it has them.
  struct Latest {
    std::string key;
    size_t answers;
    std::shared_ptr<const Segment> segment;
  };
  struct Shared {
    explicit Shared(Backend& host) : constants(host) {}
    std::atomic<uint32_t> runs = 0;
    ForkSafeMutex mutex;
    graph::ConstantStore constants;
  };

  SizedSegment make_segment(const Progress& progress);
  // In foresight.cpp.
  void compile_ahead(const std::shared_ptr<const Segment>& segment,
                     const std::vector<int64_t>& symbols);
  Opener opened(const Progress& progress, const std::vector<int>& reads) const;
  Target target(bool is_portable) const;
  graph::Schedule optimised(graph::Graph graph, bool is_portable) const;

  Backend& device_;
  Backend& host_;
  graph::PlanCache& plans_;
  const std::shared_ptr<Shared> shared_;
  ForkSafeMutex& mutex_ = shared_->mutex;  // Guards the rest, and every constant.
  graph::ConstantStore& constants_ = shared_->constants;
  std::map<size_t, std::vector<Latest>> latest_;  // By line.
};

}  // namespace tilewright::onnx
