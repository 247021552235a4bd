// The cache-blocked transpose, for any permutation and rank.
//
// A box is a block of the tensor that is contiguous in long runs on both sides (primitive/box.h),
// and that fits a cache. A task owns a range of boxes, and sees each as a stack of matrices.
//
//   for each box, and each strip of rows of its matrices:
//     transpose the strip in registers (simd_transpose.cpp), into the target
//
// A copy too large for the caches is bound by main memory, and is pipelined instead:
//
//   for each box, and each strip:
//     transpose the strip into a buffer in L2, while prefetching the next strip
//     write a share of the last box's buffer to the target with streaming stores
#include <hwy/cache_control.h>

#include "core/text.h"
#include "cpu/kernels/copy/loops.h"
#include "cpu/kernels/planner.h"
#include "primitive/box.h"

namespace tilewright::cpu {

namespace {

// Long runs matter more to main memory than it matters that both buffers fit L2.
constexpr int64_t kStreamedBoxBytes = 256 * kKiB;
constexpr int64_t kCachedBoxBytes = 16 * kKiB;
// The source is read in strips of about this size, each prefetched during the one before.
constexpr int64_t kStripBytes = 8 * kKiB;
// A strip's rows fill at least the widest store of a transpose.
constexpr int64_t kStoreBytes = 32;
// With more rows than a cache set has ways, a line could be evicted before it is used up. Such a
// strip is first packed into rows that are an odd number of lines apart.
constexpr int64_t kCacheWays = 8;
constexpr int64_t kWidestLane = 8;  // Bytes. Wider elements move one at a time.
constexpr int64_t kRunsAhead = 4;   // Of a buffer being streamed out, to prefetch.
constexpr int64_t kTasksPerThread = 8;
constexpr int64_t kLeastTaskBytes = 256 * kKiB;

// A part of the tensor that boxes of one size cover exactly. A box is a stack of matrices whose
// rows are contiguous in the source, and whose columns are contiguous in the target.
class Piece {
 public:
  // `space` counts bytes, and has the box's extents for its shape.
  Piece(Space space, Space boxes, std::array<int64_t, 2> offsets, int64_t bytes, bool streams)
      : boxes_(std::move(boxes)), offsets_(offsets), bytes_(bytes) {
    space = space.merged();
    if (space.strides[kSource].back() == bytes_ && space.strides[kTarget].back() == bytes_)
      bytes_ *= space.pop_axis().count();
    if (streams) add_buffer(space);
    const int written = space.operands() - 1;

    // The shorter side takes its next contiguous axis, until neither has one left.
    std::array<Dims, 2> axes;
    std::array<int64_t, 2> lengths = {bytes_, bytes_};
    Dims rest = Dims::iota(space.rank());
    const auto grow = [&](int side) {
      const auto* next = std::ranges::find(rest, lengths[side], [&](int64_t axis) {
        return space.strides[side == kSource ? kSource : written][axis];
      });
      if (next == rest.end()) return false;
      axes[side].insert(0, *next);
      lengths[side] *= space.shape[*next];
      rest.erase(static_cast<int>(next - rest.begin()));
      return true;
    };
    for (bool grew = true; grew;) {
      const int shorter = lengths[kTarget] < lengths[kSource] ? kTarget : kSource;
      grew = grow(shorter) || grow(1 - shorter);
    }
    rows_ = space.select(axes[kTarget]).offsets(kSource);
    columns_ = space.select(axes[kSource]).offsets(written);
    const Space stack = space.select(rest).sorted_by(kSource);
    matrices_ = {stack.offsets(kSource), stack.offsets(written)};

    // The positions come from axes, so every gap is at a multiple of the first.
    const auto dense_group = [](const std::vector<int64_t>& starts, int64_t length) -> int64_t {
      const auto last =
          std::ranges::adjacent_find(starts, [&](int64_t a, int64_t b) { return b - a != length; });
      return last == starts.end() ? 0 : last - starts.begin() + 1;
    };
    const Extent whole{std::ssize(rows_), std::ssize(columns_)};
    const int64_t dense_rows = dense_group(rows_, lengths[kSource]);
    has_dense_source_ = dense_rows == 0;
    // Whole vectors of rows, and a last strip that takes what is left over.
    const int64_t granule = bytes_ <= kWidestLane ? kStoreBytes / bytes_ : 1;
    strip_rows_ = std::min(round_up(ceil_div(kStripBytes, lengths[kSource]), granule), whole.rows);
    strips_ = whole.rows / strip_rows_;
    if (strips_ == 1) strip_rows_ = whole.rows;
    if (streams && !has_dense_source_ && granule > kCacheWays && lengths[kSource] >= kLineBytes) {
      for (int64_t row = 0; row <= 2 * strip_rows_; ++row)
        packed_rows_.push_back(row * (round_up(lengths[kSource], kLineBytes) | kLineBytes));
    }
    transpose_ = transpose_loop(bytes_, {strip_rows_, whole.columns},
                                {packed_rows_.empty() ? dense_rows : 1,
                                 strips_ == 1 ? dense_group(columns_, lengths[kTarget]) : 1});
  }

  int64_t count() const { return boxes_.count(); }

  void run(const Addresses& addresses, const std::byte* source_end, int64_t first,
           int64_t end) const {
    const auto corner = [&](int side, int64_t box) {
      return addresses[side] + offsets_[side] + boxes_.offset(side, box);
    };
    const bool streams = !runs_.empty();
    std::byte* buffers =
        streams ? thread_memory(Use::results, 2 * run_pitch_ * std::ssize(runs_)) : nullptr;
    const auto buffer = [&](int64_t box) {
      return buffers + box % 2 * run_pitch_ * std::ssize(runs_);
    };
    const int64_t strips = strips_ * std::ssize(matrices_[kSource]);
    const int64_t box_bytes = std::ssize(runs_) * run_bytes_;

    for (int64_t box = first; box < end; ++box) {
      const std::byte* source = corner(kSource, box);
      std::byte* target = streams ? buffer(box) : corner(kTarget, box);
      Drain drain{buffer(box + 1), streams && box > first ? corner(kTarget, box - 1) : nullptr};
      for (int64_t number = 0; number < strips; ++number) {
        Prefetcher ahead;
        if (streams && number + 1 < strips) {
          ahead = lines_of(strip(number + 1, source, source_end, target));
        } else if (streams && box + 1 < end) {
          ahead = lines_of(strip(0, corner(kSource, box + 1), source_end, target));
        }
        transpose_(packed(strip(number, source, source_end, target)), ahead);
        if (drain.target) advance(drain, box_bytes * (number + 1) / strips);
      }
    }
    if (!streams) return;
    Drain drain{buffer(end - 1), corner(kTarget, end - 1)};
    advance(drain, box_bytes);
    finish_streaming();
  }

 private:
  // How far a buffer has been streamed out.
  struct Drain {
    const std::byte* buffer;
    std::byte* target;
    int64_t run = 0, done = 0;
  };

  // Adds the buffer as a third operand: the target's runs, an odd number of lines apart.
  void add_buffer(Space& space) {
    Dims strides = space.strides[kTarget];
    int starts = space.rank();
    run_bytes_ = bytes_;
    while (starts > 0 && strides[starts - 1] == run_bytes_) run_bytes_ *= space.shape[--starts];
    stream_ = stream_loop(run_bytes_);
    run_pitch_ = round_up(run_bytes_, kLineBytes) | kLineBytes;
    runs_ = space.select(Dims::iota(starts)).offsets(kTarget);
    for (int64_t stride = run_pitch_; starts > 0; stride *= space.shape[starts])
      strides[--starts] = stride;
    space.strides.push_back(strides);
  }

  Transposition strip(int64_t number, const std::byte* source, const std::byte* source_end,
                      std::byte* target) const {
    const int64_t matrix = number / strips_;
    const int64_t row = number % strips_ * strip_rows_;
    const int64_t rows = number % strips_ == strips_ - 1 ? std::ssize(rows_) - row : strip_rows_;
    return {.source = source + matrices_[kSource][matrix],
            .source_end = source_end,
            .target = target + matrices_[kTarget][matrix] + row * bytes_,
            .row_offsets = &rows_[row],
            .column_offsets = columns_.data(),
            .extent = {rows, std::ssize(columns_)},
            .bytes = bytes_};
  }

  Prefetcher lines_of(const Transposition& matrix) const {
    const int64_t together = has_dense_source_ ? matrix.extent.rows : 1;
    return {matrix.source, matrix.row_offsets, matrix.extent.rows / together,
            together * matrix.extent.columns * bytes_};
  }

  Transposition packed(Transposition matrix) const {
    if (packed_rows_.empty()) return matrix;
    std::byte* copy = thread_memory(Use::a, packed_rows_.back());
    for (int64_t row = 0; row < matrix.extent.rows; ++row)
      copy_lines_(matrix.source + matrix.row_offsets[row], copy + packed_rows_[row],
                  matrix.extent.columns * bytes_);
    matrix.source = copy;
    matrix.source_end = copy + packed_rows_.back();
    matrix.row_offsets = packed_rows_.data();
    return matrix;
  }

  // Streams up to about byte `goal` of the box, stopping within a run only at the edge of a line.
  void advance(Drain& drain, int64_t goal) const {
    for (; drain.run < std::ssize(runs_); ++drain.run, drain.done = 0) {
      std::byte* target = drain.target + runs_[drain.run];
      int64_t stop = goal - drain.run * run_bytes_;
      stop = stop >= run_bytes_
                 ? run_bytes_
                 : stop - static_cast<int64_t>((reinterpret_cast<uintptr_t>(target) + stop) %
                                               kLineBytes);
      if (stop <= drain.done) return;
      if (drain.done == 0 && drain.run + kRunsAhead < std::ssize(runs_)) {
        // The lines that a run shares with its neighbours must be read first.
        const std::byte* later = drain.target + runs_[drain.run + kRunsAhead];
        if (reinterpret_cast<uintptr_t>(later) % kLineBytes != 0) hwy::Prefetch(later);
        if (reinterpret_cast<uintptr_t>(later + run_bytes_) % kLineBytes != 0)
          hwy::Prefetch(later + run_bytes_);
      }
      stream_(drain.buffer + drain.run * run_pitch_ + drain.done, target + drain.done,
              stop - drain.done, {});
      drain.done = stop;
      if (stop < run_bytes_) return;
    }
  }

  Space boxes_;
  std::array<int64_t, 2> offsets_;
  int64_t bytes_;  // Of an element of the matrices.
  std::vector<int64_t> rows_, columns_, runs_, packed_rows_;
  std::array<std::vector<int64_t>, 2> matrices_;
  int64_t strip_rows_ = 0, strips_ = 0, run_bytes_ = 0, run_pitch_ = 0;
  bool has_dense_source_ = false;
  TransposeLoop transpose_ = nullptr;
  LineCopyLoop copy_lines_ = line_copy_loop();
  StreamLoop stream_ = nullptr;
};

class BoxKernel : public Kernel {
 public:
  BoxKernel(const Step& step, const CopyProblem& problem, const Box& box, bool streams, int threads)
      : source_bytes_((step.inputs[0].layout.end() - step.inputs[0].layout.offset) *
                      size_of(step.output.dtype)) {
    Space space = problem.space;
    for (Dims& strides : space.strides) {
      for (int64_t& stride : strides) stride *= problem.bytes;
    }
    // Tasks are long, since each ends by draining its buffer with nothing to overlap.
    const int64_t elements = space.count();
    const int64_t task_elements =
        std::max(elements / (int64_t{threads} * kTasksPerThread), kLeastTaskBytes / problem.bytes);
    is_small_ = elements <= task_elements;
    cut(space, box.extents, 0, {0, 0},
        [&](const Space& part, const Dims& extents, std::array<int64_t, 2> offsets) {
          Space boxes = part;
          for (int axis = 0; axis < part.rank(); ++axis) {
            boxes.shape[axis] /= extents[axis];
            for (Dims& strides : boxes.strides) strides[axis] *= extents[axis];
          }
          pieces_.emplace_back(Space{extents, part.strides}, boxes.sorted_by(kSource).merged(),
                               offsets, problem.bytes, streams);
          const int64_t in_task = ceil_div(task_elements, extents.product());
          for (int64_t first = 0; first < boxes.count(); first += in_task)
            tasks_.push_back({pieces_.size() - 1, first, std::min(first + in_task, boxes.count())});
        });
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const auto run_task = [&](int64_t number) {
      const Task& task = tasks_[number];
      pieces_[task.piece].run(addresses, addresses[kSource] + source_bytes_, task.first, task.end);
    };
    for (int64_t i = 0; is_small_ && i < std::ssize(tasks_); ++i) run_task(i);
    if (!is_small_) pool.run(std::ssize(tasks_), run_task);
  }

 private:
  struct Task {
    size_t piece;
    int64_t first, end;
  };

  // Divides each axis from `axis` on into its whole boxes and the remainder.
  template <class Visitor>
  static void cut(Space space, Dims extents, int axis, std::array<int64_t, 2> offsets,
                  const Visitor& visit) {
    if (axis == space.rank()) {
      visit(space, extents, offsets);
      return;
    }
    const int64_t remainder = space.shape[axis] % extents[axis];
    space.shape[axis] -= remainder;
    cut(space, extents, axis + 1, offsets, visit);
    if (remainder == 0) return;
    for (const int side : {kSource, kTarget})
      offsets[side] += space.shape[axis] * space.strides[side][axis];
    space.shape[axis] = extents[axis] = remainder;
    cut(space, extents, axis + 1, offsets, visit);
  }

  int64_t source_bytes_;
  bool is_small_ = false;
  std::vector<Piece> pieces_;
  std::vector<Task> tasks_;
};

}  // namespace

std::unique_ptr<Kernel> plan_copy(Chooser& chooser, const Step& step, int threads) {
  const CopyProblem problem(step, size_of(step.output.dtype));
  const int source_axis = problem.unit_axis(kSource);
  const int target_axis = problem.unit_axis(kTarget);
  if (source_axis < 0 || target_axis < 0) return plan_map(chooser, copy_as_map(step));
  const auto box_of = [&](bool streams) {
    return choose_box(problem.space,
                      {(streams ? kStreamedBoxBytes : kCachedBoxBytes) / problem.bytes,
                       kLineBytes / problem.bytes});
  };
  bool prefers_streaming = problem.space.count() * problem.bytes >= kStreamingBytes;
  if (prefers_streaming && is_streaming_slow()) {
    // The processor's own prefetchers follow runs this long, in the mean of the two sides.
    constexpr int64_t kLongRunBytes = 1200;
    const auto runs = box_of(false).runs;
    prefers_streaming =
        runs[kSource].length * runs[kTarget].length * problem.bytes * problem.bytes <
        kLongRunBytes * kLongRunBytes;
  }
  for (const bool streams : {prefers_streaming, !prefers_streaming}) {
    const Box box = box_of(streams);
    if (chooser.offer(text("box {}x{} {}", box.runs[kSource].length, box.runs[kTarget].length,
                           streams ? "streaming" : "cached"))) {
      return std::make_unique<BoxKernel>(step, problem, box, streams, threads);
    }
  }
  return plan_map(chooser, copy_as_map(step));
}

}  // namespace tilewright::cpu
