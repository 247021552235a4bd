// Elementwise operations with broadcasting: a binary operation, or a whole fused formula.
//
// A task owns some whole rows, or a part of one. The evaluator runs the formula over patches of
// them that stay in L1, with a vectorised loop for each instruction (simd_arithmetic.cpp). An
// output too large for the caches is written with streaming stores.
//
// Short rows would be mostly tails and setting up, so many are joined into one long row:
//
//   for each stretch of the output:
//     lay out in L1 each operand that is broadcast along it, or has gaps, unless it is there
//     already run the formula on that one row
#include "cpu/kernels/common/epilogue.h"
#include "cpu/kernels/common/row_span.h"
#include "cpu/kernels/planner.h"

namespace tilewright::cpu {

namespace {

class MapKernel : public Kernel {
 public:
  MapKernel(const Step& step, MapProblem problem, bool streams)
      : problem_(std::move(problem)),
        epilogue_(step),
        columns_(problem_.space.pop_axis()),
        rows_(problem_.space.merged()),
        streams_(streams) {
    column_tasks_ = ceil_div(columns_.count(), kTaskElements);
    task_ = {std::max<int64_t>(kTaskElements / columns_.count(), 1),
             round_up(ceil_div(columns_.count(), column_tasks_), kLineBytes)};
    tasks_ = ceil_div(rows_.count(), task_.rows) * column_tasks_;
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    pool.run(tasks_, [&](int64_t task) {
      const int64_t first = task / column_tasks_ * task_.rows;
      const int64_t column = task % column_tasks_ * task_.columns;
      const int64_t width = std::min(task_.columns, columns_.count() - column);
      for_each_row_span(
          rows_, first, std::min(first + task_.rows, rows_.count()), [&](const RowSpan& rows) {
            epilogue_.write(
                {}, {rows.length, width}, problem_.operands, addresses, rows_, columns_,
                [&](int i) { return rows.offset(i) + columns_.offset(i, column); }, streams_);
          });
      if (streams_) finish_streaming();
    });
  }

 private:
  MapProblem problem_;
  Epilogue epilogue_;
  Space columns_, rows_;
  bool streams_;
  Extent task_{};
  int64_t column_tasks_ = 0, tasks_ = 0;
};

class JoinedMapKernel : public Kernel {
 public:
  static bool suits(const Space& space) {
    constexpr int64_t kShortRow = 64;
    if (space.rank() < 2 || space.count() < kStretch) return false;
    const int64_t row = space.shape.back();
    return (row < kShortRow || row * space.shape[space.rank() - 2] < kStretch / 2) &&
           Space{space.shape, {space.strides.back()}}.merged().rank() == 1;
  }

  JoinedMapKernel(const Step& step, const MapProblem& problem, bool streams)
      : evaluator_(step.epilogue, step.output.dtype), blocks_(problem.space), streams_(streams) {
    // A block is as many of the last axes as fit a stretch, which is some blocks along the next.
    int axis = blocks_.rank() - 1;
    for (block_ = blocks_.shape[axis--]; axis > 0 && block_ * blocks_.shape[axis] <= kStretch / 2;)
      block_ *= blocks_.shape[axis--];
    Space stretch = blocks_.select(Dims::iota(blocks_.rank()).slice(axis, blocks_.rank()));
    in_stretch_ = ceil_div(stretch.shape[0], ceil_div(stretch.shape[0], kStretch / block_));
    stretch.shape[0] = in_stretch_;
    blocks_ = blocks_.select(Dims::iota(axis + 1));
    for (int i = 0; i < stretch.operands(); ++i) {
      Space own = Space{stretch.shape, {stretch.strides[i]}}.merged();
      Reading& reading = readings_.emplace_back(size_of(problem.operands[i].dtype));
      reading.stride = own.strides[0].back();
      if (own.rank() == 1) continue;
      if (reading.stride == 0 || reading.stride == 1) reading.run = own.pop_axis().count();
      reading.lay_out = run_loop(reading.bytes, reading.stride == 0);
      reading.starts = own.offsets(0);
    }
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const int64_t in_task = round_up(kTaskElements / block_, in_stretch_);
    pool.run(ceil_div(blocks_.count(), in_task), [&](int64_t task) {
      std::byte* memory = thread_memory(Use::a, kMaxInputs * kPlaceBytes);
      std::array<std::pair<const std::byte*, int64_t>, kMaxInputs + 1> laid_out{};
      const auto write = [&](const RowSpan& span, int64_t first) {
        const int64_t count = std::min(in_stretch_, span.length - first) * block_;
        Patches patches;
        for (int i = 0; const Reading& reading : readings_) {
          std::byte* start = addresses[i] + span.offset(i, first) * reading.bytes;
          patches[i] = {start, count * reading.stride, reading.stride};
          if (reading.lay_out) {
            patches[i] = {memory + i * kPlaceBytes, 0, 1};
            if (laid_out[i].first != start || laid_out[i].second < count) {
              reading.lay_out(start, std::span(reading.starts).first(count / reading.run),
                              reading.run, patches[i].data);
              laid_out[i] = {start, count};
            }
          }
          ++i;
        }
        evaluator_.write(patches, patches[readings_.size() - 1], {1, count}, streams_);
      };
      for_each_row_span(blocks_, task * in_task, std::min((task + 1) * in_task, blocks_.count()),
                        [&](const RowSpan& span) {
                          for (int64_t i = 0; i < span.length; i += in_stretch_) write(span, i);
                        });
      if (streams_) finish_streaming();
    });
  }

 private:
  static constexpr int64_t kStretch = Evaluator::kCapacity;
  static constexpr int64_t kPlaceBytes = kStretch * sizeof(double) + 3 * kLineBytes;

  // An operand over a stretch: evenly spaced, or else in runs that are laid out.
  struct Reading {
    explicit Reading(int element_bytes) : bytes(element_bytes) {}

    int bytes;
    int64_t stride = 0, run = 1;
    RunLoop lay_out = nullptr;
    std::vector<int64_t> starts;
  };

  Evaluator evaluator_;
  Space blocks_;
  std::vector<Reading> readings_;  // The output's is last.
  int64_t block_ = 0, in_stretch_ = 0;
  bool streams_;
};

}  // namespace

std::unique_ptr<Kernel> plan_map(Chooser& chooser, const Step& step) {
  const bool is_large = step.output.layout.count() * size_of(step.output.dtype) >= kStreamingBytes;
  for (const bool streams : {is_large, !is_large}) {
    if (!chooser.offer(streams ? "direct streaming" : "direct cached")) continue;
    MapProblem problem(step);
    if (JoinedMapKernel::suits(problem.space))
      return std::make_unique<JoinedMapKernel>(step, problem, streams);
    return std::make_unique<MapKernel>(step, std::move(problem), streams);
  }
  return nullptr;
}

}  // namespace tilewright::cpu
