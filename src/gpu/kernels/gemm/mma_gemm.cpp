// Tiled GEMM on matrix units (tensor cores, or WebGPU's subgroup matrices), with f16 inputs and f32
// sums, or bytes and i32 sums: C[M, N] = epilogue(A[M, K] B[K, N]).
//
// A workgroup owns an m by n tile of C, and each subgroup (warp) keeps a thread_m by thread_n block
// of it in registers, as fragments that one MMA instruction multiplies.
//
//   acc = 0
//   for each K tile:
//     prefetch the next tiles of A and B into registers
//     for each fragment's worth of k:  acc[i][j] += fragment(A_shared, i) * fragment(B_shared, j)
//     commit the prefetched tiles to workgroup memory; barrier
//   for each fragment of acc:
//     store it to workgroup memory; barrier
//     C = epilogue(a thread's vec4s of it)
//
// A fragment can be loaded in either orientation, so the tiles keep the one that they have in
// global memory, and are copied as raw words. Which thread holds which sum is hidden, which is why
// the results pass through workgroup memory. Two bytes along K take the place of an f16.
// Where matrix units only give f32 sums of f32 factors, the tiles are widened on the way.
#include "gpu/kernels/gemm/gemm.h"

namespace tilewright::gpu {

using enum GemmProblem::Input;

namespace {

// A fragment's offsets count these: f32, or f16, or pairs of bytes.
int elements_in_vector(const GemmTile& tile) {
  return tile.depth == kScalars ? kVec4 : kVectorHalves;
}

// Room for either orientation. One spare vector after each row moves the next to other banks.
int tile_vectors(const GemmTile& tile, int lines) {
  return lines * tile.cells() / kVec4 + std::max(lines, tile.cells() * kPairs);
}
int buffer_vectors(const GemmTile& tile) {
  return tile_vectors(tile, tile.m) + tile_vectors(tile, tile.n);
}

// One fragment of sums for each subgroup.
int epilogue_vectors(const GemmTile& tile) {
  return tile.blocks() * tile.matrices.m * tile.matrices.n / kVec4;
}

// Moves tiles of A or of B from global memory, through registers, to workgroup memory. A thread
// takes pieces of one vector, or of one in each of four lines of packed weights. A line is a row of
// A or a column of B.
class FragmentLoader {
 public:
  FragmentLoader(Builder& kernel, const GemmWork& work, const GemmTile& tile,
                 GemmProblem::Input input, const Memory& shared)
      : shared_(shared),
        is_k_major_(work.form.layouts[input].is_k_major || tile.depth == kQuads),
        input_(input),
        depth_(tile.depth),
        together_(work.is_packed(input) ? kVec4 : 1),
        elements_(elements_in_vector(tile)),
        start_(input == kA ? 0 : tile_vectors(tile, tile.m)) {
    const int lines = tile.rows_or_columns(input);
    const int in_vector = kVec4 * depth_;
    const int contiguous = (is_k_major_ ? tile.k : lines) / in_vector;
    pitch_ = contiguous + 1;
    for (int first = 0; first < lines / together_ * tile.k / in_vector; first += kernel.threads()) {
      const Val fast = kernel.thread() % contiguous;
      const Val slow = (kernel.thread() / contiguous + first / contiguous) * together_;
      pieces_.push_back({.vector = slow * pitch_ + fast + start_,
                         .k = is_k_major_ ? fast * in_vector : slow,
                         .patch = is_k_major_
                                      ? Patch(work, input, slow, together_, in_vector)
                                      : Patch(work, input, fast * in_vector, in_vector, 1)});
    }
  }

  void prefetch(Val k) {
    for (Piece& piece : pieces_) piece.patch.fetch(k + piece.k);
  }

  void commit(Val buffer) const {
    for (const Piece& piece : pieces_) {
      for (int line = 0; line < together_; ++line) {
        Vals words;
        for (int i = 0; i < kVec4 * depth_; i += depth_) {
          const auto [across, k] = is_k_major_ ? std::pair(line, i) : std::pair(i, 0);
          words.push_back(depth_ == kScalars ? to_words(piece.patch.value(across, k))[0]
                                             : piece.patch.word(across, k, is_k_major_));
        }
        shared_.store(buffer + piece.vector + line * pitch_, kVectorBytes, words);
      }
    }
  }

  // The one that starts `line` lines past `first_line`, `k` elements into the tile.
  Val fragment(Val buffer, Val first_line, int line, int k) const {
    const int pitch = pitch_ * elements_;
    const int line_stride = is_k_major_ ? pitch : 1;
    const int k_stride = is_k_major_ ? 1 : pitch;
    const Val offset = buffer * elements_ + first_line * line_stride +
                       (start_ * elements_ + line * line_stride + k * k_stride);
    const bool is_column_major = is_k_major_ == (input_ == kB);
    return shared_.load_matrix(
        offset, pitch, (input_ == kB ? kRightFactor : 0) | (is_column_major ? kColumnMajor : 0));
  }

 private:
  struct Piece {
    Val vector, k;  // Its place in a buffer, and its first step of the K tile.
    Patch patch;
  };

  Memory shared_;
  bool is_k_major_;
  GemmProblem::Input input_;
  int depth_, together_, elements_;
  int start_, pitch_ = 0;  // In vectors.
  std::vector<Piece> pieces_;
};

// The corner of the block of the tile that a subgroup owns.
struct SubgroupBlock {
  SubgroupBlock(const GemmTile& tile, Val subgroup)
      : m(subgroup / (tile.n / tile.thread_n) * tile.thread_m),
        n(subgroup % (tile.n / tile.thread_n) * tile.thread_n) {}

  Val m, n;
};

}  // namespace

int64_t MmaGemm::shared_bytes(const GemmTile& tile) {
  return int64_t{kVectorBytes} * (buffer_vectors(tile) * tile.buffers + epilogue_vectors(tile));
}

void MmaGemm::generate(Builder& kernel, const Arguments& args) const {
  const MatrixShape& shape = tile.matrices;
  kernel.set_threads(tile.threads());
  kernel.set_matrices(shape);
  const GemmWork work(kernel, form, tile, args);
  const Memory shared = kernel.shared(int64_t{kVectorBytes} * buffer_vectors(tile) * tile.buffers);
  const Memory results = kernel.shared(int64_t{kVectorBytes} * epilogue_vectors(tile));
  FragmentLoader a(kernel, work, tile, kA, shared);
  FragmentLoader b(kernel, work, tile, kB, shared);
  const SubgroupBlock block(tile, kernel.subgroup());
  const int fragments_across = tile.thread_n / shape.n;
  std::vector<Variable> acc;
  for (int i = 0; i < tile.thread_m / shape.m * fragments_across; ++i)
    acc.emplace_back(kernel.zero_matrix());

  const auto multiply_tiles = [&](Val buffer) {
    for (int k = 0; k < tile.cells() / kVec4 * elements_in_vector(tile); k += shape.k) {
      Vals of_b;
      for (int n = 0; n < tile.thread_n; n += shape.n)
        of_b.push_back(b.fragment(buffer, block.n, n, k));
      auto sums = acc.begin();
      for (int m = 0; m < tile.thread_m; m += shape.m) {
        const Val of_a = a.fragment(buffer, block.m, m, k);
        for (const Val& fragment : of_b) {
          sums->set(multiply_add(of_a, fragment, sums->get()));
          ++sums;
        }
      }
    }
  };
  for_each_k_tile(kernel, work, tile, a, b, buffer_vectors(tile), fetches_first,
                  [&](Val buffer) { kernel.in_subgroups([&] { multiply_tiles(buffer); }); });

  // Here the threads share out each fragment as if every subgroup were as wide as it may be.
  const Val owner = kernel.thread() / shape.lanes;
  const SubgroupBlock owned(tile, owner);
  const int vectors_in_row = shape.n / kVec4;
  const int vectors = shape.m * vectors_in_row;
  const auto vector_from = [&](Val first) { return kernel.thread() % shape.lanes + first; };
  const auto target_of = [&](Val number, Val first) {
    const Val vector = vector_from(first);
    return work.target(
        owned.m + number / fragments_across * shape.m + vector / vectors_in_row,
        owned.n + number % fragments_across * shape.n + vector % vectors_in_row * kVec4);
  };
  const auto share = [&](Val number, const Variable& sums) {
    if (!number.is(0)) kernel.barrier();
    kernel.in_subgroups([&] {
      results.store_matrix(kernel.subgroup() * (int64_t{vectors} * kVec4), shape.n, sums.get());
    });
    kernel.barrier();
  };
  const auto store = [&](const GemmWork::Target& target, Val first) {
    const Val vector = vector_from(first);
    kernel.when(vectors < shape.lanes ? vector < vectors : 1, [&] {
      work.store(target, read_cells(results, tile.depth == kQuads ? DType::i32 : DType::f32,
                                    owner * vectors + vector));
    });
  };
  if (unrolls_epilogue) {
    // The loads for a row of fragments are in flight together.
    for (int row = 0; row < std::ssize(acc); row += fragments_across) {
      std::vector<GemmWork::Target> targets;
      for (int i = row; i < row + fragments_across; ++i) {
        for (int first = 0; first < vectors; first += shape.lanes)
          targets.push_back(target_of(i, first));
      }
      auto target = targets.begin();
      for (int i = row; i < row + fragments_across; ++i) {
        share(i, acc[i]);
        for (int first = 0; first < vectors; first += shape.lanes) store(*target++, first);
      }
    }
    return;
  }
  // A loop cannot index registers, so it takes the first each time and moves the others up.
  kernel.loop(0, std::ssize(acc), 1, [&](Val number) {
    share(number, acc[0]);
    kernel.loop(0, vectors, shape.lanes,
                [&](Val first) { store(target_of(number, first), first); });
    for (size_t i = 1; i < acc.size(); ++i) acc[i - 1].set(acc[i].get());
  });
}

}  // namespace tilewright::gpu
