// Cache-blocked GEMM, after Goto and BLIS: C[M, N] = epilogue(A[M, K] B[K, N]), for each matrix of
// a batch. A convolution is the same, with im2col as the way that A is packed, unless its rows can
// be read from the image where they lie. Quantised weights are dequantised as B is packed.
//
// A task owns a block of C. Its loops keep a slab of B in L2, a few rows of A in L1, and a tile of
// C in registers:
//
//   for each kc of K:
//     for each nc of the block's columns:
//       pack B[kc, nc] as panels of NR columns        constant weights are packed once, beforehand
//       for each MR of the block's rows:
//         pack A[MR, kc], the first time that it is met
//         for each panel:  C[MR, NR] += A B           the microkernel, in simd_gemm.cpp
//         after the last kc:  run the epilogue on those rows, while they are in cache; the
//         microkernel does that itself if it is only sums and a clamp
//
// With split-K, for a C too small to share between the threads, tasks take ranges of K, and their
// partial sums are then added in order.
#include <utility>

#include "core/text.h"
#include "cpu/kernels/common/epilogue.h"
#include "cpu/kernels/common/plain_epilogue.h"
#include "cpu/kernels/common/row_span.h"
#include "cpu/kernels/gemm/im2col.h"
#include "cpu/kernels/gemm/loops.h"
#include "cpu/kernels/reduce/loops.h"

namespace tilewright::cpu {

namespace {

using enum GemmProblem::Input;
constexpr int kMr = GemmLoops::kMr;

// MR rows of this length take a third of L1.
constexpr int64_t kKcBytes = 1536;
// Of kc by nc: under half of the smallest L2 in use.
constexpr int64_t kSlabBytes = 192 * kKiB;
// Packing costs a task in proportion to its edges, which at this size is a few percent.
constexpr int64_t kMaxTaskSide = 1056;
// About 10 microseconds.
constexpr int64_t kTaskMultiplies = 512 * kKiB;
// An A that meets this few panels, or a B whose rows are this close, is read where it lies.
constexpr int64_t kFewPanels = 32;
constexpr int64_t kNearRowBytes = 256;
constexpr int64_t kEvenTiles = 3;

struct GemmSchedule {
  Extent task;
  int64_t splits;
};

struct Range {
  int64_t begin, size;

  // The part of at most `most` that starts `done` into this one.
  Range part(int64_t done, int64_t most) const {
    return {begin + done, std::min(most, size - done)};
  }
  int64_t end() const { return begin + size; }
};

// A part of C.
struct Block {
  int64_t batch;
  Range m, n;
};

// B[kc, nc], as the microkernel reads it.
struct Slab {
  const std::byte* first_panel;
  int64_t pitch;        // Elements between its rows.
  int64_t panel_bytes;  // Between its panels.
  bool is_halves = false;
};

class BlockedGemm : public Kernel {
 public:
  BlockedGemm(const Step& step, GemmProblem problem, const GemmSchedule& schedule,
              std::optional<QuantisedProblem> packed = {})
      : problem_(std::move(problem)),
        packed_(std::move(packed)),
        task_(schedule.task),
        epilogue_(step),
        type_(compute_type(step.inputs[kA].dtype)),
        stored_(size_of(step.inputs[kA].dtype)),
        bytes_(size_of(type_)),
        loops_(gemm_loops(type_)),
        load_(load_loop(step.inputs[kA].dtype)),
        add_(reduce_loops(Op::add, type_)),
        split_k_(ceil_div(problem_.k, schedule.splits)) {
    if (problem_.window) sliding_.emplace(*problem_.window, step);
    if (schedule.splits == 1 && problem_.m.count() > 1 && problem_.n.count() % loops_.lanes == 0)
      plain_ = PlainEpilogue::of(step, problem_.m, problem_.n);
    const int64_t line = kLineBytes / bytes_;
    const int64_t even_kc = ceil_div(split_k_, ceil_div(split_k_ * bytes_, kKcBytes));
    kc_ = std::min(round_up(even_kc, line), split_k_);
    max_nc_ = std::max<int64_t>(kSlabBytes / bytes_ / kc_ / loops_.nr, 1) * loops_.nr;
    if (task_.rows == 1) max_nc_ = round_up(max_nc_, GemmLoops::kRowPanels * loops_.nr);
    reads_a_in_place_ = stored_ == bytes_ && !sliding_ && problem_.k_strides[kA] == 1 &&
                        problem_.m.rank() == 1 && task_.columns <= kFewPanels * loops_.nr;
    reads_b_in_place_ = problem_.panel == 0 && stored_ == bytes_ &&
                        problem_.n.strides[kB][0] == 1 && problem_.n.count() % loops_.nr == 0 &&
                        std::abs(problem_.k_strides[kB]) * bytes_ <= kNearRowBytes;
    // An odd number of cache lines spreads the rows over the cache's sets.
    a_pitch_ = reads_a_in_place_ ? problem_.m.strides[kA][0] : round_up(kc_, line) | line;
    c_pitch_ = round_up(task_.columns, loops_.nr) + line;
  }

  void run(const Addresses& given, ThreadPool& pool) const override {
    Addresses addresses = given;
    // A quantised step has A after its weights.
    if (auto* a = addresses.data() + (packed_ ? kB + 1 + packed_->has_zeros : 0); packed_)
      std::rotate(addresses.data(), a, a + 1);
    const Range m{0, problem_.m.count()};
    const Range n{0, problem_.n.count()};
    const Range k{0, problem_.k};
    const int64_t m_blocks = ceil_div(m.size, task_.rows);
    const int64_t n_blocks = ceil_div(n.size, task_.columns);
    const int64_t blocks = problem_.batch.count() * m_blocks * n_blocks;
    const auto block_of = [&](int64_t number) {
      return Block{.batch = number / n_blocks / m_blocks,
                   .m = m.part(number / n_blocks % m_blocks * task_.rows, task_.rows),
                   .n = n.part(number % n_blocks * task_.columns, task_.columns)};
    };
    const int64_t row_bytes = c_pitch_ * bytes_;
    const int64_t block_bytes = task_.rows * row_bytes;
    const int64_t splits = ceil_div(k.size, split_k_);
    if (splits == 1) {
      const int64_t multiplies = std::max<int64_t>(task_.rows, kMr) * task_.columns * k.size;
      const int64_t together = std::max<int64_t>(kTaskMultiplies / multiplies, 1);
      pool.run(ceil_div(blocks, together), [&](int64_t task) {
        for (int64_t i = task * together; i < std::min((task + 1) * together, blocks); ++i)
          multiply(addresses, block_of(i), k, thread_memory(Use::results, block_bytes));
      });
      return;
    }
    std::byte* partials = thread_memory(Use::shared, blocks * splits * block_bytes);
    pool.run(blocks * splits, [&](int64_t task) {
      multiply(addresses, block_of(task / splits), k.part(task % splits * split_k_, split_k_),
               partials + task * block_bytes);
    });
    for (int64_t number = 0; number < blocks; ++number) {
      const Block block = block_of(number);
      std::byte* c = partials + number * splits * block_bytes;
      for (std::byte* row = c; row < c + block.m.size * row_bytes; row += row_bytes)
        add_.across({row + block_bytes, block_bytes, 1}, {splits - 1, block.n.size}, row);
      run_epilogue(addresses, block, c);
    }
  }

 private:
  // Leaves the sums in `c`. Given the whole of K, it also runs the epilogue.
  void multiply(const Addresses& addresses, const Block& block, Range k, std::byte* c) const {
    const std::byte* a = addresses[kA] + problem_.batch.offset(kA, block.batch) * stored_;
    const std::byte* b = addresses[kB] + problem_.batch.offset(kB, block.batch) * stored_;
    const int64_t nc =
        task_.rows == 1
            ? max_nc_
            : round_up(ceil_div(block.n.size, ceil_div(block.n.size, max_nc_)), loops_.nr);
    // With one slab, each MR rows of A are used once, straight after they are packed.
    const bool keeps_a = block.n.size > max_nc_;
    std::byte* packed_a =
        reads_a_in_place_
            ? nullptr
            : thread_memory(Use::a, (keeps_a ? block.m.size : kMr) * a_pitch_ * bytes_);
    // With one kc, the same few rows of sums serve again after each epilogue.
    const bool reuses_c = k.size == problem_.k && k.size <= kc_;
    const TileEpilogue corner =
        plain_ ? plain_->at(addresses, [&](int i) { return problem_.batch.offset(i, block.batch); })
               : TileEpilogue();
    const int64_t m_tiles = ceil_div(block.m.size, kMr);
    const int64_t ahead_step =
        m_tiles == 1 ? 0 : std::min(ceil_div(loops_.nr * bytes_, m_tiles), kLineBytes);

    for (int64_t k_done = 0; k_done < k.size; k_done += kc_) {
      const Range kc = k.part(k_done, kc_);
      const bool is_last = k.size == problem_.k && kc.end() == k.end();
      std::optional<Im2col> im2col;
      if (sliding_) {
        im2col.emplace(*sliding_, problem_.operands[kA].dtype, problem_.group_channels, kc.begin,
                       kc.size, block.m.begin);
      }
      for (int64_t n_done = 0; n_done < block.n.size; n_done += nc) {
        const Range columns = block.n.part(n_done, nc);
        const Slab slab = packed_ ? unpacked(addresses, kc, columns) : slab_of(b, kc, columns);
        // Packed weights come from main memory, so each tile prefetches a part of the next slab.
        int64_t next_slab = 0;
        const bool is_prepacked = problem_.panel > 0 && stored_ == bytes_;
        if (is_prepacked && columns.end() < block.n.end()) {
          next_slab = nc * problem_.k * bytes_;
        } else if (is_prepacked && kc.end() < k.end()) {
          next_slab = (kc.size * problem_.panel - n_done * problem_.k) * bytes_;
        }
        // Enough rows to repay the epilogue's setting up.
        const int64_t epilogue_rows =
            round_up(ceil_div(2 * Evaluator::kCapacity, columns.size), kMr);

        for (int64_t i = 0, m_done = 0, stored = 0, height = 0; i < m_tiles;
             ++i, m_done += height) {
          // The last tiles share what is left, since one of two rows takes as long as one of four.
          height = m_tiles - i > kEvenTiles ? kMr : ceil_div(block.m.size - m_done, m_tiles - i);
          const Range rows{block.m.begin + m_done, height};
          const auto c_at = [&](int64_t row) {
            return c + ((reuses_c ? row - stored : row) * c_pitch_ + n_done) * bytes_;
          };
          MicroTile tile{.a = nullptr,
                         .b = slab.first_panel,
                         .c = c_at(m_done),
                         .a_pitch = a_pitch_,
                         .b_pitch = slab.pitch,
                         .c_pitch = c_pitch_,
                         .k = kc.size,
                         .accumulates = k_done > 0};
          if (next_slab != 0) {
            tile.ahead = next_slab + i * ahead_step * kc.size;
            tile.ahead_step = ahead_step;
          }
          if (reads_a_in_place_) {
            tile.a = a + (rows.begin * a_pitch_ + kc.begin) * bytes_;
          } else {
            std::byte* place = packed_a + (keeps_a ? m_done * a_pitch_ * bytes_ : 0);
            tile.a = im2col && !keeps_a ? im2col->in_place(a, rows.size) : nullptr;
            if (tile.a) {
              tile.a_pitch = sliding_->pixel_stride();
            } else {
              if (n_done == 0 && im2col) im2col->pack(a, rows.size, place, a_pitch_ * bytes_);
              if (n_done == 0 && !im2col) pack_a(a, rows, kc, place);
              tile.a = place;
            }
          }
          if (is_last && plain_) {
            multiply_panels(tile, slab, {rows.size, columns.size},
                            moved(corner, rows.begin, columns.begin));
            stored += rows.size;
            continue;
          }
          multiply_panels(tile, slab, {rows.size, columns.size});
          const int64_t ready = m_done + rows.size - stored;
          if (!is_last || (ready < epilogue_rows && rows.end() < block.m.end())) continue;
          run_epilogue(addresses, {block.batch, block.m.part(stored, ready), columns},
                       c_at(stored));
          stored += ready;
        }
      }
    }
  }

  void multiply_panels(MicroTile tile, const Slab& slab, Extent rest,
                       std::optional<TileEpilogue> epilogue = {}) const {
    tile.panel_pitch = slab.panel_bytes / (slab.is_halves ? stored_ : bytes_);
    const auto one_row = slab.is_halves ? loops_.one_row_of_halves : loops_.one_row;
    if (epilogue) tile.epilogue = &*epilogue;
    while (rest.columns > 0) {
      const bool is_row =
          !epilogue && rest.rows == 1 && rest.columns >= GemmLoops::kRowPanels * loops_.nr;
      is_row ? one_row(tile) : loops_.multiply(tile, rest);
      const int64_t panels = is_row ? GemmLoops::kRowPanels : 1;
      tile.b += panels * slab.panel_bytes;
      tile.c += panels * loops_.nr * bytes_;
      rest.columns -= panels * loops_.nr;
      if (epilogue) *epilogue = moved(*epilogue, 0, loops_.nr);
    }
  }

  void pack_a(const std::byte* a, Range m, Range k, std::byte* target) const {
    const int64_t stride = problem_.k_strides[kA];
    for (int64_t row = m.begin; row < m.end(); ++row, target += a_pitch_ * bytes_)
      load_(a + (problem_.m.offset(kA, row) + k.begin * stride) * stored_, stride, target, 1,
            k.size);
  }

  // B was packed beforehand, or is read where it lies, or is packed now.
  Slab slab_of(const std::byte* b, Range k, Range n) const {
    const int64_t row_bytes = loops_.nr * bytes_;
    if (problem_.panel > 0) return prepacked(b, k, n);
    const int64_t k_stride = problem_.k_strides[kB];
    const std::byte* corner = b + (k.begin * k_stride + problem_.n.offset(kB, n.begin)) * stored_;
    if (reads_b_in_place_)
      return {.first_panel = corner, .pitch = k_stride, .panel_bytes = row_bytes};
    std::byte* panels = thread_memory(Use::b, round_up(n.size, loops_.nr) * k.size * bytes_);
    pack_panels(loops_, {const_cast<std::byte*>(corner), k_stride, problem_.n.strides[kB][0]},
                problem_.operands[kB].dtype, {k.size, n.size}, panels);
    return {.first_panel = panels, .pitch = loops_.nr, .panel_bytes = k.size * row_bytes};
  }

  // Panels of f16 become floats first, unless a single row would read those only once.
  Slab prepacked(const std::byte* b, Range k, Range n) const {
    const int64_t nr = loops_.nr;
    const Slab slab{.first_panel = b + (n.begin * problem_.k + k.begin * nr) * stored_,
                    .pitch = nr,
                    .panel_bytes = problem_.k * nr * stored_,
                    .is_halves = stored_ != bytes_};
    if (!slab.is_halves || (problem_.m.count() == 1 && n.size % (GemmLoops::kRowPanels * nr) == 0))
      return slab;
    const int64_t panel_bytes = k.size * nr * bytes_;
    std::byte* panels = thread_memory(Use::b, ceil_div(n.size, nr) * panel_bytes);
    for (int64_t i = 0; i < ceil_div(n.size, nr); ++i)
      load_(slab.first_panel + i * slab.panel_bytes, 1, panels + i * panel_bytes, 1, k.size * nr);
    return {.first_panel = panels, .pitch = nr, .panel_bytes = panel_bytes};
  }

  Slab unpacked(const Addresses& addresses, Range k, Range n) const {
    constexpr int64_t kPanel = QuantisedMatmul::kPanel;
    constexpr int kWordBits = 32;
    const int64_t nr = loops_.nr;
    const int64_t padded = round_up(n.size, nr);
    std::byte* panels = thread_memory(Use::b, padded * k.size * bytes_);
    const int64_t width = std::min(nr, kPanel);
    const UnpackLoop unpack = unpack_loop(packed_->bits);
    for (int64_t done = 0; done < padded; done += width) {
      // Columns past the last panel repeat its own.
      const int64_t column = std::min(n.begin + done, packed_->panels * kPanel - width);
      const auto start = [&](int input, int64_t steps) {
        return addresses[input] +
               (column / kPanel * (problem_.k / steps) * kPanel + column % kPanel) * bytes_;
      };
      const auto floats = [&](int input) {
        return reinterpret_cast<const float*>(start(input, packed_->block));
      };
      unpack({.words = reinterpret_cast<const uint32_t*>(start(kB, kWordBits / packed_->bits)),
              .scales = floats(kB + 1),
              .zeros = packed_->has_zeros ? floats(kB + 2) : nullptr,
              .block = packed_->block},
             k.begin, {k.size, width},
             reinterpret_cast<float*>(panels) + done / nr * nr * k.size + done % nr, nr);
    }
    return {.first_panel = panels, .pitch = nr, .panel_bytes = k.size * nr * bytes_};
  }

  void run_epilogue(const Addresses& addresses, const Block& block, std::byte* c) const {
    for_each_row_span(problem_.m, block.m.begin, block.m.end(), [&](const RowSpan& rows) {
      const auto offset = [&](int i) {
        return problem_.batch.offset(i, block.batch) + rows.offset(i) +
               problem_.n.offset(i, block.n.begin);
      };
      epilogue_.write({c + (rows.begin - block.m.begin) * c_pitch_ * bytes_, c_pitch_, 1},
                      {rows.length, block.n.size}, problem_.operands, addresses, problem_.m,
                      problem_.n, offset);
    });
  }

  GemmProblem problem_;
  std::optional<QuantisedProblem> packed_;
  std::optional<PlainEpilogue> plain_;
  Extent task_;
  Epilogue epilogue_;
  std::optional<Sliding> sliding_;
  DType type_;
  int stored_, bytes_;  // Of an element in the inputs, and in their compute type.
  GemmLoops loops_;
  ConvertLoop load_;
  ReduceLoops add_;
  int64_t split_k_, kc_ = 0, max_nc_ = 0, a_pitch_ = 0, c_pitch_ = 0;
  bool reads_a_in_place_ = false, reads_b_in_place_ = false;
};

// Cuts the longer side of C until the threads have equal shares. A K that is much longer than both
// is split instead, so that nothing is packed twice.
GemmSchedule choose(const GemmProblem& problem, int64_t nr, int threads, bool may_split) {
  constexpr int64_t kLongK = 8;        // Times the longer side.
  constexpr int64_t kEnoughTasks = 4;  // For each thread. Unequal shares then cost little.
  const int64_t m = problem.m.count();
  const int64_t n = problem.n.count();
  // Reading B takes as long as multiplying it by several rows.
  const int64_t useful = std::clamp<int64_t>(
      problem.batch.count() * std::max<int64_t>(m, kMr) * n * problem.k / kTaskMultiplies, 1,
      threads);
  Extent cuts{ceil_div(m, kMaxTaskSide), ceil_div(n, kMaxTaskSide)};
  const auto task = [&] {
    return Extent{std::min(round_up(ceil_div(m, cuts.rows), kMr), m),
                  round_up(ceil_div(n, cuts.columns), nr)};
  };
  const auto tasks = [&] { return problem.batch.count() * cuts.rows * cuts.columns; };
  if (may_split && tasks() < useful && problem.k >= kLongK * std::max(m, n))
    return {task(), useful / tasks()};
  while (tasks() % useful != 0 && tasks() < kEnoughTasks * useful) {
    const bool cuts_columns =
        task().columns > nr && (task().columns >= task().rows || task().rows <= kMr);
    ++(cuts_columns ? cuts.columns : cuts.rows);
  }
  return {task(), 1};
}

}  // namespace

std::unique_ptr<Kernel> plan_gemm(Chooser& chooser, const Step& step, int threads) {
  const GemmProblem problem(step);
  // A GEMV reuses nothing, and packing would only add a copy.
  if (!problem.window && problem.panel == 0 &&
      std::min(problem.m.count(), problem.n.count()) == 1) {
    const Step sum = matmul_as_reduce(step);
    // x times x has one operand as a reduction, which the addresses would not match.
    if (sum.input_count() == step.input_count()) {
      if (auto kernel = plan_reduce(chooser, sum, RowProblem(sum))) return kernel;
    }
  }
  const int64_t nr = gemm_loops(compute_type(step.inputs[kA].dtype)).nr;
  for (const bool may_split : {true, false}) {
    const GemmSchedule schedule = choose(problem, nr, threads, may_split);
    if (chooser.offer(text("block {}x{} {}", schedule.task.rows, schedule.task.columns,
                           schedule.splits > 1 ? text("splits={}", schedule.splits) : "unsplit"))) {
      return std::make_unique<BlockedGemm>(step, problem, schedule);
    }
  }
  return nullptr;
}

std::unique_ptr<Kernel> plan_packed_gemm(Chooser& chooser, const Step& step, int threads) {
  const Step product = packed_as_matmul(step);
  const GemmProblem problem(product);
  const GemmSchedule schedule = choose(problem, gemm_loops(DType::f32).nr, threads, false);
  if (!chooser.offer(text("block {}x{}", schedule.task.rows, schedule.task.columns)))
    return nullptr;
  return std::make_unique<BlockedGemm>(product, problem, schedule, QuantisedProblem(step));
}

}  // namespace tilewright::cpu
