// Tiled GEMM on each thread's own multiply-adds: C[M, N] = epilogue(A[M, K] B[K, N]).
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
// A cell of a tile is one element, or a word of neighbours along K, which then move and multiply as
// one:
// - Pairs of f16 are summed in f16 over one K tile, and those runs in f32. A run may overflow where
//   an f32 sum would not. The thread then finds a sum that is not finite, and does it again in f32.
// - Quads of bytes take a dot product each. With a' = a - 128, which is signed, the sum
//   Σ (a - a_zero)(b - b_zero) is Σ a' b - b_zero Σ a' + (128 - a_zero) Σ (b - b_zero).
//
// A C that is too small to fill the device is helped in two ways:
// - Sliced-K: several slices of a workgroup hold the same tile of C. Each takes a part of every K
//   tile, and they add up their accumulators through workgroup memory at the end.
// - Split-K: several workgroups each take a range of K, and write partial sums, which a second
//   launch adds in order. See reduce/split.h.
#include <numeric>

#include "core/arithmetic.h"
#include "gpu/kernels/gemm/gemm.h"

namespace tilewright::gpu {

using enum GemmProblem::Input;

namespace {

// A tile lies in workgroup memory as [cell][line], where a line is a row of A or a column of B. One
// spare vec4 after each row moves the next to other banks.
int shared_pitch(int lines) { return lines + kVec4; }
int64_t buffer_cells(const GemmTile& tile) {
  return int64_t{shared_pitch(tile.m) + shared_pitch(tile.n)} * tile.cells();
}

// Moves tiles of A or of B from global memory, through registers, to workgroup memory. A thread
// takes pieces of kVec4 lines by `k_run_` cells. It transposes them in registers, so that every
// store is a whole vec4 of lines. Here K counts cells.
class TileLoader {
 public:
  TileLoader(Builder& kernel, const GemmWork& work, const GemmTile& tile, GemmProblem::Input input,
             DType type, const Memory& shared)
      : kernel_(kernel),
        shared_(shared),
        type_(type),
        depth_(tile.depth),
        tile_k_(tile.cells()),
        lines_(tile.rows_or_columns(input)),
        start_(input == kA ? 0 : shared_pitch(tile.m) * tile_k_) {
    const MatrixLayout layout = work.form.layouts[input];
    if (layout.is_k_major) {
      k_run_ = std::clamp(lines_ / kVec4 * tile_k_ / kernel.threads(), 1,
                          std::clamp(layout.lanes / depth_, 1, kVec4));
    }
    // Neighbouring threads take neighbouring pieces in global memory, so their loads coalesce. In
    // packed weights, neighbouring words belong to neighbouring lines.
    const bool is_along_k = layout.is_k_major && !work.is_packed(input);
    const int pieces = lines_ / kVec4 * (tile_k_ / k_run_);
    const int contiguous = is_along_k ? tile_k_ / k_run_ : lines_ / kVec4;
    const Val thread = kernel.thread() % pieces;  // Spare threads repeat loads, and store nothing.
    has_piece_ = pieces < kernel.threads() ? kernel.thread() < pieces : 1;
    for (int first = 0; first < pieces; first += kernel.threads()) {
      const Val fast = thread % contiguous;
      const Val slow = thread / contiguous + first / contiguous;
      const Val first_line = (is_along_k ? slow : fast) * kVec4;
      pieces_.push_back({first_line, is_along_k ? fast : slow,
                         Patch(work, input, first_line, kVec4, k_run_ * depth_)});
    }
  }

  void prefetch(Val k) {
    for (Piece& piece : pieces_) piece.patch.fetch(k + piece.run * (int64_t{k_run_} * depth_));
  }

  void commit(Val buffer) const {
    const auto cell_of = [&](const Patch& patch, int line, int k) {
      if (depth_ == kScalars) return patch.value(line, k);
      return depth_ == kPairs ? patch.pair(line, k) : patch.word(line, k);
    };
    kernel_.when(has_piece_, [&] {
      for (const Piece& piece : pieces_) {
        for (int k = 0; k < k_run_; ++k) {
          Vals cells;
          for (int line = 0; line < kVec4; ++line)
            cells.push_back(cell_of(piece.patch, line, k * depth_));
          write_cells(shared_, type_,
                      buffer + piece.run * vector_pitch() + piece.first_line / kVec4 + vector_at(k),
                      cells);
        }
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
      std::ranges::copy(read_cells(shared_, type_, vector), std::back_inserter(values));
    }
    return values;
  }

 private:
  struct Piece {
    Val first_line, run;
    Patch patch;
  };

  int vector_pitch() const { return shared_pitch(lines_) / kVec4; }
  // Steps of K are stored by their place in a run first, so that neighbouring threads store to
  // neighbouring banks.
  int64_t vector_at(int k) const {
    return start_ / kVec4 + (k % k_run_ * (tile_k_ / k_run_) + k / k_run_) * vector_pitch();
  }

  Builder& kernel_;
  Memory shared_;
  DType type_;
  int depth_, tile_k_, lines_, start_, k_run_ = 1;
  Val has_piece_;
  std::vector<Piece> pieces_;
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

// The loads for the epilogue of so many vec4s are in flight together.
constexpr int kVectorsInFlight = 4;

// A thread's block of C, row-major, in registers.
class Accumulator {
 public:
  Accumulator(Builder& kernel, int count, DType type, bool has_byte_dots = false)
      : sums_(zeroed(kernel, count, type)), has_byte_dots_(has_byte_dots) {}
  explicit Accumulator(const Vals& sums) : sums_(sums.begin(), sums.end()) {}

  // Adds `count` outer products. `factors` gives the column of A and the row of B for each.
  void add_outer_products(int count,
                          const std::function<std::array<Vals, 2>(int k)>& factors) const {
    Vals sums = values();
    for (int k = 0; k < count; ++k) {
      const auto [a, b] = factors(k);
      for (size_t i = 0; i < sums.size(); ++i) {
        const Val left = a[i / b.size()];
        const Val right = b[i % b.size()];
        sums[i] = sums[i].type == DType::i32 ? dot_bytes(left, right, sums[i], has_byte_dots_)
                                             : multiply_add(left, right, sums[i]);
      }
    }
    for (size_t i = 0; i < sums.size(); ++i) sums_[i].set(sums[i]);
  }

  void add(const std::function<Val(int place)>& term) const {
    for (int place = 0; const Variable& sum : sums_) sum.set(sum.get() + term(place++));
  }
  // These become the last, and the first are dropped.
  void shift_in(const Vals& sums) const {
    const size_t kept = sums_.size() - sums.size();
    for (size_t i = 0; i < sums_.size(); ++i)
      sums_[i].set(i < kept ? sums_[i + sums.size()].get() : sums[i - kept]);
  }
  Vals values() const { return values_of(sums_); }
  Vals first(int64_t count) const { return values_of(std::span(sums_).first(count)); }

  // Gives `take` the sums, a group at a time, with the number of the group's first vec4. A loop
  // cannot index registers, so it takes the first few each time and moves the others up.
  void drain(Builder& kernel, int64_t group,
             const std::function<void(Val first_vector, const Vals& sums)>& take) const {
    const int64_t count = std::ssize(sums_);
    const auto take_group = [&](Val first_vector) {
      const Vals sums = first(group);
      for (int64_t i = group; i < count; ++i) sums_[i - group].set(sums_[i].get());
      take(first_vector, sums);
    };
    group == count ? take_group(0) : kernel.loop(0, count / kVec4, group / kVec4, take_group);
  }

 private:
  std::vector<Variable> sums_;
  bool has_byte_dots_ = false;
};

// One group of a thread's sums of pairs. A vec4 with one that is not finite is worked out again in
// f32, from global memory. That is rare, so it goes in a loop, to keep the shader short.
Vals repaired(Builder& kernel, const GemmWork& work, const GemmTile& tile, const ThreadBlock& block,
              Val first_vector, const Vals& sums) {
  const int vectors_in_row = tile.thread_n / kVec4;
  const int slice_k = tile.k / tile.slices;
  const Accumulator all(sums);
  // Finite sums of runs are far too small for their total to overflow.
  const auto overflows = [](const Vals& some) {
    return any_reaches({std::accumulate(some.begin() + 1, some.end(), some[0])});
  };
  const auto redo = [&](Val vector) {
    const Accumulator again(kernel, kVec4, DType::f32);
    Patch a(work, kA, block.m_of(vector / vectors_in_row), 1, 1);
    Patch b(work, kB, block.n_of(vector % vectors_in_row), kVec4, 1);
    kernel.loop(work.k_begin + block.slice * slice_k, work.k_end, tile.k, [&](Val first) {
      kernel.loop(first, min(first + slice_k, work.k_end), 1, [&](Val k) {
        a.fetch(k);
        b.fetch(k);
        Vals row;
        for (int line = 0; line < kVec4; ++line) row.push_back(b.value(line, 0));
        again.add_outer_products(1, [&](int) { return std::array{Vals{a.value(0, 0)}, row}; });
      });
    });
    return again.values();
  };
  kernel.when(overflows(sums), [&] {
    if (sums.size() == kVec4) return all.shift_in(redo(first_vector));
    kernel.loop(first_vector, first_vector + std::ssize(sums) / kVec4, 1, [&](Val vector) {
      const Accumulator one(all.first(kVec4));
      kernel.when(overflows(one.values()), [&] { one.shift_in(redo(vector)); });
      all.shift_in(one.values());
    });
  });
  return all.values();
}

// How many vec4s of sums each thread hands over in one round of the sliced-K reduction.
int vectors_in_round(const GemmTile& tile) {
  constexpr int kMost = 4;  // Bounds the workgroup memory that a round takes.
  return std::min(tile.slices, kMost);
}

// Adds up the slices' sums, and stores each vec4 of the result. In a round, every thread writes
// some vec4s to workgroup memory, and slice i then adds up the i-th of them.
void store_sums(Builder& kernel, const GemmWork& work, const GemmTile& tile,
                const ThreadBlock& block, const Memory& shared, Val first_vector,
                const Vals& sums) {
  const DType type = sums[0].type;
  const int threads = slice_threads(tile);
  const int in_round = vectors_in_round(tile);
  const int vectors_in_row = tile.thread_n / kVec4;
  const Val slice = tile.slices > 1 ? block.slice : 0;
  const auto vector = [&](int64_t i) { return part_of(sums, i * kVec4, kVec4); };
  std::vector<GemmWork::Target> targets;
  const int64_t vectors = std::ssize(sums) / kVec4;
  const int64_t in_flight = std::min<int64_t>(vectors, kVectorsInFlight);
  for (int64_t first = 0; first < vectors; first += in_round) {
    for (int64_t i = 0; first % in_flight == 0 && i < in_flight; i += in_round) {
      const Val number = slice + first_vector + (first + i);
      targets.push_back(
          work.target(block.m_of(number / vectors_in_row), block.n_of(number % vectors_in_row)));
    }
    const GemmWork::Target& target = targets[first / in_round];
    if (tile.slices == 1) {
      work.store(target, vector(first));
      continue;
    }
    if (!(first_vector + first).is(0)) kernel.barrier();
    for (int64_t i = 0; i < in_round; ++i)
      write_elements(shared, type, (kernel.thread() + i * tile.threads()) * kVec4,
                     vector(first + i));
    kernel.barrier();
    kernel.when(tile.slices > in_round ? slice < in_round : 1, [&] {
      Vals total(kVec4);
      for (int64_t other = 0; other < tile.slices; ++other) {
        const Val place = slice * tile.threads() + kernel.thread() % threads + other * threads;
        const Vals theirs = read_elements(shared, type, place * kVec4, kVec4);
        for (int lane = 0; lane < kVec4; ++lane) total[lane] = total[lane] + theirs[lane];
      }
      work.store(target, total);
    });
  }
}

int64_t slices_bytes(const GemmTile& tile, DType type) {
  return tile.slices > 1 ? tile.threads() * vectors_in_round(tile) * kVec4 * size_of(type) : 0;
}

}  // namespace

int64_t TiledGemm::shared_bytes(const GemmTile& tile, DType type) {
  const int64_t for_tiles = buffer_cells(tile) * tile.buffers * size_of(type);
  // Memory that holds pairs holds nothing else.
  return tile.depth == kPairs ? for_tiles + slices_bytes(tile, type)
                              : std::max(for_tiles, slices_bytes(tile, type));
}

void TiledGemm::generate(Builder& kernel, const Arguments& args) const {
  // Leaves a thread 128 registers, so that one workgroup computes while another waits.
  constexpr int kResidentThreads = 512;
  const bool has_pairs = tile.depth == kPairs;
  const DType stored = compute_type(form.signature.forms[kA].dtype);
  const DType type = tile.depth == kQuads ? DType::i32 : stored;
  const int count = tile.thread_m * tile.thread_n;
  kernel.set_threads(tile.threads());
  kernel.set_resident(type == DType::f64 || has_pairs ? 1 : kResidentThreads / tile.threads());

  const GemmWork work(kernel, form, tile, args);
  const int64_t apart = has_pairs ? slices_bytes(tile, type) : 0;
  const Memory shared = kernel.shared(shared_bytes(tile, type) - apart);
  const Memory for_slices = apart > 0 ? kernel.shared(apart) : shared;
  TileLoader a(kernel, work, tile, kA, has_pairs ? kPair : stored, shared);
  TileLoader b(kernel, work, tile, kB, has_pairs ? kPair : stored, shared);
  const ThreadBlock block(kernel, tile);
  const Accumulator acc(kernel, count, type, form.has_byte_dots);
  const bool sums_rows = form.packing.is_integer && form.packing.has_zeros;
  const Accumulator row_sums(kernel, sums_rows ? tile.thread_m : 0, type, form.has_byte_dots);

  const int slice_k = tile.cells() / tile.slices;
  const int unrolled_k =
      std::min(slice_k, std::max(kernel.loop_length(slice_k * count) / count, kVec4));
  const auto multiply_tiles = [&](Val buffer) {
    const Accumulator run(kernel, has_pairs ? count : 0, kPair);
    const auto multiply_from = [&](Val done) {
      const Val first_k = (tile.slices > 1 ? block.slice * slice_k : 0) + done;
      const Val in_a = a.origin(buffer, first_k, block.y);
      const Val in_b = b.origin(buffer, first_k, block.x);
      (has_pairs ? run : acc).add_outer_products(unrolled_k, [&](int k) {
        const Vals column = a.load(in_a, k, tile.thread_m);
        row_sums.add_outer_products(1, [&](int) { return std::array{column, Vals{kEachByte}}; });
        return std::array{column, b.load(in_b, k, tile.thread_n)};
      });
    };
    unrolled_k == slice_k ? multiply_from(0) : kernel.loop(0, slice_k, unrolled_k, multiply_from);
    if (has_pairs) acc.add([pairs = run.values()](int place) { return pair_sum(pairs[place]); });
  };
  for_each_k_tile(kernel, work, tile, a, b, buffer_cells(tile) / kVec4, kernel.unrolled(0, 1) == 1,
                  multiply_tiles);

  if (sums_rows) {
    Vals zeros;
    for (int vector = 0; vector < tile.thread_n / kVec4; ++vector)
      std::ranges::copy(work.terms(block.n_of(vector), IntegerMatmul::kZero),
                        std::back_inserter(zeros));
    acc.add([&, rows = row_sums.values()](int place) {
      return apply(Op::negate, rows[place / tile.thread_n]) * zeros[place % tile.thread_n];
    });
  }
  const int group =
      kernel.unrolled(kVec4 * vectors_in_round(tile),
                      unrolls_epilogue && !has_pairs ? count : kVec4 * kVectorsInFlight);
  acc.drain(kernel, group, [&](Val first_vector, const Vals& sums) {
    store_sums(kernel, work, tile, block, for_slices, first_vector,
               has_pairs ? repaired(kernel, work, tile, block, first_vector, sums) : sums);
  });
}

}  // namespace tilewright::gpu
