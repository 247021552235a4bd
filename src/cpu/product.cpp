// Matrix products and convolutions. A task owns a block of the output. For each stretch of the
// depth it packs its rows of the left factor, and then slabs of the right one that fit the second
// cache.
#include <cstring>
#include <utility>

#include "core/text.h"
#include "cpu/kernel.h"
#include "cpu/unfolder.h"

namespace tilewright::cpu {

namespace {

constexpr int kLeft = ProductProblem::kLeft;
constexpr int kRight = ProductProblem::kRight;
constexpr int kPanelRows = ProductLoops::kRows;

// Six rows of this depth take a third of the first cache.
constexpr int64_t kDepthBytes = 1536;
// Under half of the smallest second cache in use.
constexpr int64_t kSlabBytes = 192 * kKiB;
// Packing costs a task in proportion to its edges, which at this size is a few percent.
constexpr int64_t kMaxTaskSide = 1056;
// About 10 microseconds.
constexpr int64_t kTaskMultiplies = 512 * kKiB;
// A factor that is used this few times, or whose rows are this close, is read where it lies.
constexpr int64_t kFewPanels = 32;
constexpr int64_t kNearRowBytes = 256;

struct Schedule {
  Extent task;
  int64_t splits;
};

// The indices from `begin` up to `begin + size`.
struct Range {
  int64_t begin, size;
};

Range part_of(int64_t whole, int64_t size, int64_t number) {
  return {number * size, std::min(size, whole - number * size)};
}

class ProductKernel : public Kernel {
 public:
  ProductKernel(const Step& step, ProductProblem problem, const Schedule& schedule)
      : problem_(std::move(problem)),
        schedule_(schedule),
        epilogue_(step),
        type_(compute_type(step.inputs[0].dtype)),
        stored_(size_of(step.inputs[0].dtype)),
        bytes_(size_of(type_)),
        loops_(product_loops(type_)),
        load_(load_loop(step.inputs[0].dtype)),
        add_(fold_loops(Op::add, type_)),
        split_depth_(ceil_div(problem_.depth, schedule.splits)),
        stretch_(ceil_div(split_depth_, ceil_div(split_depth_ * bytes_, kDepthBytes))),
        pitch_(round_up(schedule.task.columns, loops_.columns) + kLineBytes / bytes_) {
    if (problem_.window) sliding_.emplace(*problem_.window, step);
    stretch_ = std::min(round_up(stretch_, kLineBytes / bytes_), split_depth_);
    slab_ = std::max<int64_t>(kSlabBytes / bytes_ / stretch_ / loops_.columns, 1) * loops_.columns;
    reads_left_ = stored_ == bytes_ && !sliding_ && problem_.depth_strides[kLeft] == 1 &&
                  problem_.rows.rank() == 1 && schedule.task.columns <= kFewPanels * loops_.columns;
    reads_right_ = problem_.panel == 0 && stored_ == bytes_ &&
                   problem_.columns.strides[kRight][0] == 1 &&
                   problem_.columns.count() % loops_.columns == 0 &&
                   std::abs(problem_.depth_strides[kRight]) * bytes_ <= kNearRowBytes;
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const int64_t row_tasks = ceil_div(problem_.rows.count(), schedule_.task.rows);
    const int64_t column_tasks = ceil_div(problem_.columns.count(), schedule_.task.columns);
    const int64_t blocks = problem_.batch.count() * row_tasks * column_tasks;
    const auto block_of = [&](int64_t number) {
      return Block{
          number / column_tasks / row_tasks,
          part_of(problem_.rows.count(), schedule_.task.rows, number / column_tasks % row_tasks),
          part_of(problem_.columns.count(), schedule_.task.columns, number % column_tasks)};
    };
    const int64_t block_bytes = schedule_.task.rows * pitch_ * bytes_;
    const int64_t splits = ceil_div(problem_.depth, split_depth_);
    if (splits == 1) {
      const int64_t together =
          std::max<int64_t>(kTaskMultiplies / (std::max<int64_t>(schedule_.task.rows, kPanelRows) *
                                               schedule_.task.columns * problem_.depth),
                            1);
      pool.run(ceil_div(blocks, together), [&](int64_t task) {
        for (int64_t number = task * together; number < std::min((task + 1) * together, blocks);
             ++number) {
          multiply(addresses, block_of(number), {0, problem_.depth},
                   thread_memory(Use::results, block_bytes), true);
        }
      });
      return;
    }
    std::byte* partials = thread_memory(Use::shared, blocks * splits * block_bytes);
    pool.run(blocks * splits, [&](int64_t task) {
      multiply(addresses, block_of(task / splits),
               part_of(problem_.depth, split_depth_, task % splits), partials + task * block_bytes,
               false);
    });
    for (int64_t number = 0; number < blocks; ++number) {
      const Block block = block_of(number);
      std::byte* sums = partials + number * splits * block_bytes;
      for (std::byte* row = sums; row < sums + block.rows.size * pitch_ * bytes_;
           row += pitch_ * bytes_) {
        add_.across({row + block_bytes, block_bytes, 1}, {splits - 1, block.columns.size}, row);
      }
      finish(addresses, block, sums);
    }
  }

 private:
  struct Block {
    int64_t batch;
    Range rows, columns;
  };

  void multiply(const Addresses& addresses, const Block& block, Range depth, std::byte* sums,
                bool finishes) const {
    const std::byte* left = addresses[kLeft] + problem_.batch.offset(kLeft, block.batch) * stored_;
    const std::byte* right =
        addresses[kRight] + problem_.batch.offset(kRight, block.batch) * stored_;
    const int64_t left_pitch = reads_left_
                                   ? problem_.rows.strides[kLeft][0]
                                   : round_up(stretch_, kLineBytes / bytes_) | kLineBytes / bytes_;
    // With one slab, each panel of rows is used once, straight after it is packed.
    const bool keeps_left = block.columns.size > slab_;
    std::byte* packed = reads_left_
                            ? nullptr
                            : thread_memory(Use::left, (keeps_left ? block.rows.size : kPanelRows) *
                                                           left_pitch * bytes_);
    const int64_t slab =
        round_up(ceil_div(block.columns.size, ceil_div(block.columns.size, slab_)), loops_.columns);
    const int64_t row_panels = ceil_div(block.rows.size, kPanelRows);
    const int64_t ahead_step =
        row_panels == 1 ? 0 : std::min(ceil_div(loops_.columns * bytes_, row_panels), kLineBytes);

    for (int64_t done = 0; done < depth.size; done += stretch_) {
      const Range stretch{depth.begin + done, std::min(stretch_, depth.size - done)};
      const bool is_last = finishes && done + stretch.size == depth.size;
      std::optional<Unfolder> windows;
      if (sliding_) {
        windows.emplace(*sliding_, problem_.operands[kLeft].dtype, problem_.group_channels,
                        stretch.begin, stretch.size, block.rows.begin);
      }
      for (int64_t column = 0; column < block.columns.size; column += slab) {
        const Range columns{block.columns.begin + column,
                            std::min(slab, block.columns.size - column)};
        const std::byte* panels = right + (stretch.begin * problem_.depth_strides[kRight] +
                                           problem_.columns.offset(kRight, columns.begin)) *
                                              stored_;
        int64_t panel_depth = reads_right_ ? 1 : stretch.size;
        if (problem_.panel > 0) {
          panels =
              right + (columns.begin * problem_.depth + stretch.begin * problem_.panel) * bytes_;
          panel_depth = problem_.depth;
        } else if (!reads_right_) {
          panels = pack_right(panels, {stretch.size, columns.size});
        }
        // Packed weights come from memory, so each panel of rows prefetches a part of the next
        // slab.
        int64_t next_slab = 0;
        if (problem_.panel > 0 && column + slab < block.columns.size) {
          next_slab = slab * problem_.depth * bytes_;
        } else if (problem_.panel > 0 && done + stretch.size < depth.size) {
          next_slab = (stretch.size * problem_.panel - column * problem_.depth) * bytes_;
        }
        // Rows are finished in batches large enough to repay the epilogue's setting up.
        const int64_t batch =
            round_up(ceil_div(2 * Evaluator::kCapacity, columns.size), kPanelRows);
        for (int64_t row = 0, finished = 0; row < block.rows.size; row += kPanelRows) {
          const Range rows{block.rows.begin + row,
                           std::min<int64_t>(kPanelRows, block.rows.size - row)};
          // A product of one stretch reuses the same few rows of sums.
          const auto sums_at = [&](int64_t at) {
            return sums + ((finishes && depth.size == stretch.size ? at - finished : at) * pitch_ +
                           column) *
                              bytes_;
          };
          Panel panel{nullptr,
                      panels,
                      sums_at(row),
                      left_pitch,
                      reads_right_ ? problem_.depth_strides[kRight] : loops_.columns,
                      pitch_,
                      stretch.size,
                      done > 0};
          if (next_slab != 0) {
            panel.ahead = next_slab + row / kPanelRows * ahead_step * stretch.size;
            panel.ahead_step = ahead_step;
          }
          if (reads_left_) {
            panel.left = left + (rows.begin * left_pitch + stretch.begin) * bytes_;
          } else {
            std::byte* place = packed + (keeps_left ? row * left_pitch * bytes_ : 0);
            if (column == 0 && windows) {
              windows->unfold(left, rows.size, place, left_pitch * bytes_);
            } else if (column == 0) {
              pack_left(left, rows, stretch, place, left_pitch * bytes_);
            }
            panel.left = place;
          }
          for (int64_t i = 0; i < columns.size; i += loops_.columns) {
            loops_.multiply(panel, {rows.size, columns.size - i});
            panel.right += loops_.columns * panel_depth * bytes_;
            panel.sums += loops_.columns * bytes_;
          }
          const int64_t ready = row + rows.size - finished;
          if (!is_last || (ready < batch && row + rows.size < block.rows.size)) continue;
          finish(addresses, {block.batch, {block.rows.begin + finished, ready}, columns},
                 sums_at(finished));
          finished += ready;
        }
      }
    }
  }

  void pack_left(const std::byte* left, Range rows, Range stretch, std::byte* target,
                 int64_t pitch) const {
    const int64_t stride = problem_.depth_strides[kLeft];
    for (int64_t row = rows.begin; row < rows.begin + rows.size; ++row, target += pitch) {
      load_(left + (problem_.rows.offset(kLeft, row) + stretch.begin * stride) * stored_, stride,
            target, 1, stretch.size);
    }
  }

  const std::byte* pack_right(const std::byte* source, Extent extent) const {
    std::byte* panels =
        thread_memory(Use::right, round_up(extent.columns, loops_.columns) * extent.rows * bytes_);
    pack_panels(loops_,
                {const_cast<std::byte*>(source), problem_.depth_strides[kRight],
                 problem_.columns.strides[kRight][0]},
                problem_.operands[kRight].dtype, extent, panels);
    return panels;
  }

  void finish(const Addresses& addresses, const Block& block, std::byte* sums) const {
    for_each_stretch(problem_.rows, block.rows.begin, block.rows.begin + block.rows.size,
                     [&](const Stretch& rows) {
                       const auto offset = [&](int i) {
                         return problem_.batch.offset(i, block.batch) + rows.offset(i) +
                                problem_.columns.offset(i, block.columns.begin);
                       };
                       epilogue_.write(
                           {sums + (rows.begin - block.rows.begin) * pitch_ * bytes_, pitch_, 1},
                           {rows.length, block.columns.size}, problem_.operands, addresses,
                           problem_.rows, problem_.columns, offset);
                     });
  }

  ProductProblem problem_;
  Schedule schedule_;
  Epilogue epilogue_;
  std::optional<Sliding> sliding_;
  DType type_;
  int stored_, bytes_;
  ProductLoops loops_;
  ConvertLoop load_;
  FoldLoops add_;
  int64_t split_depth_, stretch_, pitch_, slab_ = 0;
  bool reads_left_ = false, reads_right_ = false;
};

// Cuts the longer side until the threads have equal shares. A deep product is cut along its depth,
// so that no factor is packed twice.
Schedule choose(const ProductProblem& problem, int64_t panel, int threads, bool may_split) {
  const int64_t rows = problem.rows.count();
  const int64_t columns = problem.columns.count();
  // Reading a factor takes as long as multiplying it by several rows.
  const int64_t useful =
      std::clamp<int64_t>(problem.batch.count() * std::max<int64_t>(rows, kPanelRows) * columns *
                              problem.depth / kTaskMultiplies,
                          1, threads);
  Extent cuts{ceil_div(rows, kMaxTaskSide), ceil_div(columns, kMaxTaskSide)};
  const auto task = [&] {
    return Extent{std::min(round_up(ceil_div(rows, cuts.rows), kPanelRows), rows),
                  round_up(ceil_div(columns, cuts.columns), panel)};
  };
  const auto tasks = [&] { return problem.batch.count() * cuts.rows * cuts.columns; };
  if (may_split && tasks() < useful && problem.depth >= 8 * std::max(rows, columns))
    return {task(), useful / tasks()};
  while (tasks() % useful != 0 && tasks() < 4 * useful) {
    const bool cuts_columns =
        task().columns > panel && (task().columns >= task().rows || task().rows <= kPanelRows);
    ++(cuts_columns ? cuts.columns : cuts.rows);
  }
  return {task(), 1};
}

}  // namespace

void pack_panels(const ProductLoops& loops, const Patch& matrix, DType dtype, Extent extent,
                 std::byte* panels) {
  const int stored = size_of(dtype);
  const int bytes = size_of(compute_type(dtype));
  if (stored == bytes && matrix.column_stride == 1) {
    loops.pack(matrix.data, matrix.row_stride, extent, panels);
    return;
  }
  const ConvertLoop load = load_loop(dtype);
  const int64_t width = loops.columns;
  for (int64_t first = 0; first < extent.columns; first += width) {
    const int64_t count = std::min(width, extent.columns - first);
    std::byte* panel = panels + first * extent.rows * bytes;
    if (count < width) std::memset(panel, 0, width * extent.rows * bytes);
    if (matrix.column_stride == 1) {
      for (int64_t i = 0; i < extent.rows; ++i)
        load(matrix.moved(i, first, stored).data, 1, panel + i * width * bytes, 1, count);
    } else {
      for (int64_t i = 0; i < count; ++i)
        load(matrix.moved(0, first + i, stored).data, matrix.row_stride, panel + i * bytes, width,
             extent.rows);
    }
  }
}

std::unique_ptr<Kernel> plan_product(Chooser& chooser, const Step& step, int threads) {
  const ProductProblem problem(step);
  // With a single row or column nothing is reused, and packing would only add a copy.
  if (!problem.window && problem.panel == 0 &&
      std::min(problem.rows.count(), problem.columns.count()) == 1) {
    const Step sum = matmul_as_reduce(step);
    // x times x has one operand as a reduction, which the addresses would not match.
    if (sum.input_count() == step.input_count()) {
      if (auto kernel = plan_reduce(chooser, sum, RowProblem(sum))) return kernel;
    }
  }
  const int64_t panel = product_loops(compute_type(step.inputs[0].dtype)).columns;
  for (const bool may_split : {true, false}) {
    const Schedule schedule = choose(problem, panel, threads, may_split);
    if (chooser.offer(text("block {}x{} {}", schedule.task.rows, schedule.task.columns,
                           schedule.splits > 1 ? text("splits={}", schedule.splits) : "unsplit"))) {
      return std::make_unique<ProductKernel>(step, problem, schedule);
    }
  }
  return nullptr;
}

}  // namespace tilewright::cpu
