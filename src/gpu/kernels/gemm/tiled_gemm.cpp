// Tiled GEMM on scalar multiply-adds: C[M, N] = epilogue(A[M, K] B[K, N]).
//
// A workgroup owns an m by n tile of C, and each thread keeps a thread_m by thread_n block of that
// tile in registers. A value from workgroup memory thus feeds thread_m or thread_n multiply-adds,
// and a value from global memory feeds m or n.
//
//   acc = 0
//   for each K tile:
//     prefetch the next tiles of A and B into registers
//     for k in the tile:  acc += column(A_shared, k) * row(B_shared, k)
//     commit the prefetched tiles to workgroup memory; barrier
//   C = epilogue(acc)
//
// A C that is too small to fill the device is helped in two ways:
// - Sliced-K: several slices of a workgroup hold the same tile of C. Each takes a part of every K
//   tile, and they add up their accumulators through workgroup memory at the end.
// - Split-K: several workgroups each take a range of K, and write partial sums, which a second
//   launch adds in order. See reduce/split.h.
#include "core/arithmetic.h"
#include "gpu/kernels/gemm/gemm.h"

namespace tilewright::gpu {

using enum GemmProblem::Input;

namespace {

// A tile lies in workgroup memory as [k][line], where a line is a row of A or a column of B. One
// spare vec4 after each k moves the next to other banks.
int shared_pitch(int lines) { return lines + kVec4; }
int64_t buffer_elements(const GemmTile& tile) {
  return int64_t{shared_pitch(tile.m) + shared_pitch(tile.n)} * tile.k;
}

// Moves tiles of A or of B from global memory, through registers, to workgroup memory. A thread
// takes pieces of kVec4 lines by `k_run_` steps of K. It loads them along whichever axis is
// contiguous and transposes them in registers, so that every store is a whole vec4 of lines.
class TileLoader {
 public:
  TileLoader(Builder& kernel, const GemmWork& work, const GemmTile& tile, GemmProblem::Input input,
             MatrixLayout layout, DType type, const Memory& shared)
      : kernel_(kernel),
        work_(work),
        shared_(shared),
        type_(type),
        input_(input),
        tile_k_(tile.k),
        lines_(tile.rows_or_columns(input)),
        start_(input == kA ? 0 : shared_pitch(tile.m) * tile.k),
        line_lanes_(layout.is_k_major ? 1 : std::min(layout.lanes, kVec4)),
        k_run_(layout.is_k_major ? std::clamp(lines_ / kVec4 * tile_k_ / kernel.threads(), 1,
                                              std::min(layout.lanes, kVec4))
                                 : 1) {
    // Neighbouring threads take neighbouring pieces in global memory, so their loads coalesce.
    const int pieces = lines_ / kVec4 * (tile_k_ / k_run_);
    layout.is_k_major &=
        !work.is_packed(input);  // Neighbouring words belong to neighbouring lines.
    const int contiguous = layout.is_k_major ? tile_k_ / k_run_ : lines_ / kVec4;
    const Val thread = kernel.thread() % pieces;  // Spare threads repeat loads, and store nothing.
    has_piece_ = pieces < kernel.threads() ? kernel.thread() < pieces : 1;
    for (int first = 0; first < pieces; first += kernel.threads()) {
      const Val fast = thread % contiguous;
      const Val slow = thread / contiguous + first / contiguous;
      Piece piece{.first_line = (layout.is_k_major ? slow : fast) * kVec4,
                  .run = layout.is_k_major ? fast : slow};
      if (work.is_packed(input)) piece.columns = work.packed_columns(piece.first_line);
      for (int line = 0; !piece.columns && line < kVec4; line += line_lanes_)
        piece.lines.push_back(work.line(input, piece.first_line + line, line_lanes_));
      pieces_.push_back(piece);
    }
  }

  void prefetch(Val k) {
    prefetched_.clear();
    for (Piece& piece : pieces_) {
      if (piece.columns) {
        piece.packed = work_.packed_run(*piece.columns, k + piece.run * k_run_, k_run_);
        continue;
      }
      for (const auto& [offset, inside] :
           work_.addresses(input_, piece.lines, k + piece.run * k_run_)) {
        for (const Val& value : work_.operands.read(input_, offset, line_lanes_ * k_run_))
          prefetched_.emplace_back(value, inside);
      }
    }
  }

  void commit(Val buffer) const {
    kernel_.when(has_piece_, [&] {
      for (int first = 0; const Piece& piece : pieces_) {
        for (int k = 0; k < k_run_; ++k) {
          Vals values;
          for (int line = 0; line < kVec4; ++line) {
            values.push_back(piece.packed ? piece.packed->weight(line, k)
                                          : fetched(first + line * k_run_ + k));
          }
          const Val vector =
              buffer + piece.run * vector_pitch() + piece.first_line / kVec4 + vector_at(k);
          write_elements(shared_, type_, vector * kVec4, values);
        }
        first += kVec4 * k_run_;
      }
    });
  }

  // The vec4 that holds this group of lines at `first_k`, which is a multiple of kVec4.
  Val origin(Val buffer, Val first_k, Val group) const {
    return buffer + first_k / k_run_ * vector_pitch() + group;
  }

  // A thread's `count` lines, `k` steps past `origin`. They are vec4s spread evenly over the tile.
  Vals load(Val origin, int k, int count) const {
    Vals values;
    for (int group = 0; group < count / kVec4; ++group) {
      const Val vector = origin + (vector_at(k) + group * (lines_ / count));
      std::ranges::copy(read_elements(shared_, type_, vector * kVec4, kVec4),
                        std::back_inserter(values));
    }
    return values;
  }

 private:
  struct Piece {
    Val first_line, run;
    std::vector<WindowPlace> lines = {};
    std::optional<PanelColumns> columns = {};  // In their place, for packed weights.
    std::optional<PackedRun> packed = {};
  };

  Val fetched(int number) const {
    return select(prefetched_[number].second, prefetched_[number].first, 0);
  }

  int vector_pitch() const { return shared_pitch(lines_) / kVec4; }
  // Steps of K are stored by their place in a run first, so that neighbouring threads store to
  // neighbouring banks.
  int64_t vector_at(int k) const {
    return start_ / kVec4 + (k % k_run_ * (tile_k_ / k_run_) + k / k_run_) * vector_pitch();
  }

  Builder& kernel_;
  const GemmWork& work_;
  Memory shared_;
  DType type_;
  GemmProblem::Input input_;
  int tile_k_, lines_, start_, line_lanes_, k_run_;
  Val has_piece_;
  std::vector<Piece> pieces_;
  std::vector<std::pair<Val, Val>> prefetched_;  // Each value, and whether it is inside.
};

int slice_threads(const GemmTile& tile) { return tile.threads() / tile.slices; }

// Which block of the tile a thread owns. A warp covers a patch of 4 by 8 blocks, so that its
// threads share most of what they load from workgroup memory.
struct ThreadBlock {
  static constexpr int kPatchColumns = 8;

  ThreadBlock(Builder& kernel, const GemmTile& tile)
      : blocks_down(tile.m / tile.thread_m), blocks_across(tile.n / tile.thread_n) {
    const int patch = std::min(blocks_across, kPatchColumns);
    const int patches_across = blocks_across / patch;
    const Val thread = kernel.thread() % slice_threads(tile);
    x = thread % patch + thread / kWarp % patches_across * patch;
    y = thread % kWarp / patch + thread / kWarp / patches_across * (kWarp / patch);
    slice = kernel.thread() / slice_threads(tile);
  }

  // A block is interleaved with the others, kVec4 rows or columns at a time. These give the place
  // in the tile of one of its rows, and of one of its vec4s of columns.
  Val m_of(Val row) const { return (row / kVec4 * blocks_down + y) * kVec4 + row % kVec4; }
  Val n_of(Val vector) const { return (vector * blocks_across + x) * kVec4; }

  int blocks_down, blocks_across;
  Val x, y, slice;
};

// A thread's block of C, row-major, in registers.
class Accumulator {
 public:
  Accumulator(Builder& kernel, const GemmTile& tile, DType type)
      : sums_(zeroed(kernel, tile.thread_m * tile.thread_n, type)) {}

  // Adds `count` outer products. `factors` gives the column of A and the row of B for each.
  void add_outer_products(int count,
                          const std::function<std::array<Vals, 2>(int k)>& factors) const {
    Vals sums = first(std::ssize(sums_));
    for (int k = 0; k < count; ++k) {
      const auto [a, b] = factors(k);
      for (size_t i = 0; i < sums.size(); ++i)
        sums[i] = multiply_add(a[i / b.size()], b[i % b.size()], sums[i]);
    }
    for (size_t i = 0; i < sums.size(); ++i) sums_[i].set(sums[i]);
  }

  // Gives `take` the sums, a group at a time, with the number of the group's first vec4. A loop
  // cannot index registers, so it takes the first few each time and moves the others up.
  void drain(Builder& kernel, bool is_unrolled,
             const std::function<void(Val first_vector, const Vals& sums)>& take) const {
    constexpr int64_t kSumsInRound = 4 * kVec4;
    const int64_t count = std::ssize(sums_);
    const int64_t group = is_unrolled ? count : kSumsInRound;
    const auto take_group = [&](Val first_vector) {
      const Vals sums = first(group);
      for (int64_t i = group; i < count; ++i) sums_[i - group].set(sums_[i].get());
      take(first_vector, sums);
    };
    group == count ? take_group(0) : kernel.loop(0, count / kVec4, group / kVec4, take_group);
  }

 private:
  Vals first(int64_t count) const { return values_of(std::span(sums_).first(count)); }

  std::vector<Variable> sums_;
};

// How many vec4s of sums each thread hands over in one round of the sliced-K reduction.
int vectors_in_round(const GemmTile& tile) {
  constexpr int kMost = 4;  // Bounds the workgroup memory that a round takes.
  return std::min(tile.slices, kMost);
}

// Adds up the slices' sums, and gives `store` each vec4 of the result with its number. In a round,
// every thread writes some vec4s to workgroup memory, and slice i then adds up the i-th of them.
void reduce_slices(Builder& kernel, const GemmTile& tile, const Memory& shared, Val first_vector,
                   const Vals& sums, const std::function<void(Val, const Vals&)>& store) {
  const DType type = sums[0].type;
  const int threads = slice_threads(tile);
  const int in_round = vectors_in_round(tile);
  const auto vector = [&](int64_t i) { return part_of(sums, i * kVec4, kVec4); };
  for (int64_t first = 0; first < std::ssize(sums) / kVec4; first += in_round) {
    if (tile.slices == 1) {
      store(first_vector + first, vector(first));
      continue;
    }
    if (!(first_vector + first).is(0)) kernel.barrier();
    for (int64_t i = 0; i < in_round; ++i)
      write_elements(shared, type, (kernel.thread() + i * tile.threads()) * kVec4,
                     vector(first + i));
    kernel.barrier();
    const Val slice = kernel.thread() / threads;
    kernel.when(tile.slices > in_round ? slice < in_round : 1, [&] {
      Vals total(kVec4);
      for (int64_t other = 0; other < tile.slices; ++other) {
        const Val place = slice * tile.threads() + kernel.thread() % threads + other * threads;
        const Vals theirs = read_elements(shared, type, place * kVec4, kVec4);
        for (int lane = 0; lane < kVec4; ++lane) total[lane] = total[lane] + theirs[lane];
      }
      store(slice + first_vector + first, total);
    });
  }
}

}  // namespace

int64_t TiledGemm::shared_bytes(const GemmTile& tile, DType type) {
  const int64_t for_slices = tile.slices > 1 ? tile.threads() * vectors_in_round(tile) * kVec4 : 0;
  return std::max(buffer_elements(tile) * tile.buffers, for_slices) * size_of(type);
}

void TiledGemm::generate(Builder& kernel, const Arguments& args) const {
  // Leaves a thread 128 registers, so that one workgroup computes while another waits.
  constexpr int kResidentThreads = 512;
  const DType type = compute_type(form.signature.forms[kA].dtype);
  kernel.set_threads(tile.threads());
  kernel.set_resident(type == DType::f64 ? 1 : kResidentThreads / tile.threads());

  const GemmWork work(kernel, form, tile, args);
  const Memory shared = kernel.shared(shared_bytes(tile, type));
  TileLoader a(kernel, work, tile, kA, form.layouts[kA], type, shared);
  TileLoader b(kernel, work, tile, kB, form.layouts[kB], type, shared);
  const ThreadBlock block(kernel, tile);
  const Accumulator acc(kernel, tile, type);

  const int slice_k = tile.k / tile.slices;
  const int unrolled_k = std::min(slice_k, unrolling.k);
  const auto multiply_tiles = [&](Val buffer) {
    const auto multiply_from = [&](Val done) {
      const Val first_k = (tile.slices > 1 ? block.slice * slice_k : 0) + done;
      const Val in_a = a.origin(buffer, first_k, block.y);
      const Val in_b = b.origin(buffer, first_k, block.x);
      acc.add_outer_products(unrolled_k, [&](int k) {
        return std::array{a.load(in_a, k, tile.thread_m), b.load(in_b, k, tile.thread_n)};
      });
    };
    unrolled_k == slice_k ? multiply_from(0) : kernel.loop(0, slice_k, unrolled_k, multiply_from);
  };
  for_each_k_tile(kernel, work, tile, a, b, buffer_elements(tile) / kVec4, unrolling,
                  multiply_tiles);

  const int vectors_in_row = tile.thread_n / kVec4;
  const auto store = [&](Val vector, const Vals& sums) {
    const Val row = vector / vectors_in_row;
    const Val in_row = vector % vectors_in_row;
    work.store(block.m_of(row), block.n_of(in_row), sums);
  };
  acc.drain(kernel, unrolling.epilogue, [&](Val first_vector, const Vals& sums) {
    reduce_slices(kernel, tile, shared, first_vector, sums, store);
  });
}

}  // namespace tilewright::gpu
