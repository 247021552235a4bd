// Tiled GEMM on matrix units (tensor cores, or WebGPU's subgroup matrices), with f16 inputs and f32
// sums: C[M, N] = epilogue(A[M, K] B[K, N]).
//
// A workgroup owns an m by n tile of C, and each subgroup (warp) keeps a thread_m by thread_n block
// of it in registers, as square fragments that one MMA instruction multiplies.
//
//   acc = 0
//   for each K tile:
//     prefetch the next tiles of A and B into registers
//     for each fragment's worth of k:  acc[i][j] += fragment(A_shared, i) * fragment(B_shared, j)
//     commit the prefetched tiles to workgroup memory; barrier
//   for each fragment of acc:
//     store it to workgroup memory; barrier
//     C = epilogue(a thread's two vec4s of it)
//
// A fragment can be loaded in either orientation, so the tiles keep the one that they have in
// global memory, and are copied as raw words. Which thread holds which sum is hidden, which is why
// the results pass through workgroup memory.
#include "gpu/kernels/gemm/gemm.h"

namespace tilewright::gpu {

using enum GemmProblem::Input;

namespace {

constexpr int kHalfBytes = 2;
constexpr int kHalvesInVector = kVectorBytes / kHalfBytes;

// Room for either orientation. One spare vector after each row moves the next to other banks.
int tile_halves(int lines, int k) { return lines * k + kHalvesInVector * std::max(lines, k); }
int buffer_halves(const GemmTile& tile) {
  return tile_halves(tile.m, tile.k) + tile_halves(tile.n, tile.k);
}

// One fragment of sums for each subgroup.
int64_t epilogue_bytes(const GemmTile& tile) {
  return int64_t{tile.threads()} * Capabilities::kFragmentSums * size_of(DType::f32);
}

// Moves tiles of A or of B from global memory, through registers, to workgroup memory. A thread
// takes pieces of one vector, or of one in each of four lines of packed weights. A line is a row of
// A or a column of B.
class FragmentLoader {
 public:
  FragmentLoader(Builder& kernel, const GemmWork& work, const GemmTile& tile,
                 GemmProblem::Input input, MatrixLayout layout, const Memory& shared)
      : work_(work),
        shared_(shared),
        layout_(layout),
        input_(input),
        start_(input == kA ? 0 : tile_halves(tile.m, tile.k)) {
    const int lines = tile.rows_or_columns(input);
    const int contiguous = (layout.is_k_major ? tile.k : lines) / kHalvesInVector;
    pitch_ = (contiguous + 1) * kHalvesInVector;
    const int together = work.is_packed(input) ? kVec4 : 1;
    for (int first = 0; first < lines / together * tile.k / kHalvesInVector;
         first += kernel.threads()) {
      const Val fast = kernel.thread() % contiguous;
      const Val slow = (kernel.thread() / contiguous + first / contiguous) * together;
      Piece piece{.vector = slow * (contiguous + 1) + fast + start_ / kHalvesInVector,
                  .k = layout.is_k_major ? fast * kHalvesInVector : slow};
      if (work.is_packed(input)) {
        piece.columns = work.packed_columns(slow);
      } else if (layout.is_k_major) {
        piece.lines = {work.line(input, slow, 1)};
      }
      for (int lane = 0; !layout.is_k_major && lane < kHalvesInVector; lane += layout.lanes)
        piece.lines.push_back(work.line(input, fast * kHalvesInVector + lane, layout.lanes));
      pieces_.push_back(piece);
    }
  }

  void prefetch(Val k) {
    prefetched_.clear();
    for (Piece& piece : pieces_) {
      if (piece.columns) {
        piece.packed = work_.packed_run(*piece.columns, k + piece.k, kHalvesInVector);
        continue;
      }
      for (int lane = 0; lane < (layout_.is_k_major ? kHalvesInVector : 1); lane += layout_.lanes) {
        for (const auto& [offset, inside] :
             work_.addresses(input_, piece.lines, k + piece.k + lane)) {
          for (const Val& word : work_.operands.read_words(input_, offset, layout_.lanes))
            prefetched_.emplace_back(word, inside);
        }
      }
    }
  }

  void commit(Val buffer) const {
    auto next = prefetched_.begin();
    const auto take = [&] {
      const auto& [word, inside] = *next++;
      return select(inside, word, 0);
    };
    for (const Piece& piece : pieces_) {
      if (piece.packed) {
        unpack(*piece.packed, buffer + piece.vector);
        continue;
      }
      Vals words(kVectorBytes / kWordBytes);
      for (Val& word : words) {
        word = take();
        if (layout_.lanes == 1) word = word | take() << (CHAR_BIT * kHalfBytes);
      }
      shared_.store(buffer + piece.vector, kVectorBytes, words);
    }
  }

  // The one that starts `line` lines past `first_line`, at step `k` of the tile.
  Val fragment(Val buffer, Val first_line, int line, int k) const {
    const int line_stride = layout_.is_k_major ? pitch_ : 1;
    const int k_stride = layout_.is_k_major ? 1 : pitch_;
    const Val offset = buffer * kHalvesInVector + first_line * line_stride +
                       (start_ + line * line_stride + k * k_stride);
    const bool is_column_major = layout_.is_k_major == (input_ == kB);
    return shared_.load_matrix(
        offset, pitch_, (input_ == kB ? kRightFactor : 0) | (is_column_major ? kColumnMajor : 0));
  }

 private:
  struct Piece {
    Val vector, k;  // Its place in a buffer, and its first step of the K tile.
    std::vector<WindowPlace> lines = {};
    std::optional<PanelColumns> columns = {};  // In their place, for packed weights.
    std::optional<PackedRun> packed = {};
  };

  void unpack(const PackedRun& run, Val vector) const {
    for (int line = 0; line < kVec4; ++line) {
      Vals words;
      for (int k = 0; k < kHalvesInVector; k += 2)
        words.push_back(to_half(run.weight(line, k)) | to_half(run.weight(line, k + 1))
                                                           << (CHAR_BIT * kHalfBytes));
      shared_.store(vector + line * (pitch_ / kHalvesInVector), kVectorBytes, words);
    }
  }

  const GemmWork& work_;
  Memory shared_;
  MatrixLayout layout_;
  GemmProblem::Input input_;
  int start_, pitch_ = 0;
  std::vector<Piece> pieces_;
  std::vector<std::pair<Val, Val>> prefetched_;  // Each word, and whether it is inside.
};

// The block of the tile that a subgroup owns.
struct SubgroupBlock {
  SubgroupBlock(Builder& kernel, const GemmTile& tile)
      : subgroup(kernel.thread() / tile.subgroup_size()),
        m(subgroup / (tile.n / tile.thread_n) * tile.thread_m),
        n(subgroup % (tile.n / tile.thread_n) * tile.thread_n),
        fragments_down(tile.thread_m / tile.matrix_side),
        fragments_across(tile.thread_n / tile.matrix_side) {}

  Val subgroup, m, n;
  int fragments_down, fragments_across;
};

}  // namespace

int64_t MmaGemm::shared_bytes(const GemmTile& tile) {
  return int64_t{kHalfBytes} * buffer_halves(tile) * tile.buffers + epilogue_bytes(tile);
}

void MmaGemm::generate(Builder& kernel, const Arguments& args) const {
  kernel.set_threads(tile.threads());
  const int side = tile.matrix_side;
  const GemmWork work(kernel, form, tile, args);
  const Memory shared = kernel.shared(shared_bytes(tile) - epilogue_bytes(tile));
  const Memory results = kernel.shared(epilogue_bytes(tile));
  FragmentLoader a(kernel, work, tile, kA, form.layouts[kA], shared);
  FragmentLoader b(kernel, work, tile, kB, form.layouts[kB], shared);
  const SubgroupBlock block(kernel, tile);
  std::vector<Variable> acc;
  for (int i = 0; i < block.fragments_down * block.fragments_across; ++i)
    acc.emplace_back(kernel.zero_matrix(side));

  const auto multiply_tiles = [&](Val buffer) {
    for (int k = 0; k < tile.k; k += side) {
      Vals of_b;
      for (int n = 0; n < tile.thread_n; n += side)
        of_b.push_back(b.fragment(buffer, block.n, n, k));
      auto sums = acc.begin();
      for (int m = 0; m < tile.thread_m; m += side) {
        const Val of_a = a.fragment(buffer, block.m, m, k);
        for (const Val& fragment : of_b) {
          sums->set(multiply_add(of_a, fragment, sums->get()));
          ++sums;
        }
      }
    }
  };
  for_each_k_tile(kernel, work, tile, a, b, buffer_halves(tile) / kHalvesInVector, unrolling,
                  multiply_tiles);

  const Val own_results = block.subgroup * (int64_t{side} * side);
  const int vectors_in_row = side / kVec4;
  const auto store_fragment = [&](Val number, const Variable& sums) {
    if (!number.is(0)) kernel.barrier();
    results.store_matrix(own_results, side, sums.get());
    kernel.barrier();
    const auto store_vector = [&](Val first) {
      const Val vector = kernel.thread() % tile.subgroup_size() + first;
      work.store(block.m + number / block.fragments_across * side + vector / vectors_in_row,
                 block.n + number % block.fragments_across * side + vector % vectors_in_row * kVec4,
                 read_elements(results, DType::f32, own_results + vector * kVec4, kVec4));
    };
    const int vectors = side * vectors_in_row;
    if (!unrolling.epilogue) return kernel.loop(0, vectors, tile.subgroup_size(), store_vector);
    for (int first = 0; first < vectors; first += tile.subgroup_size()) store_vector(first);
  };
  if (unrolling.epilogue) {
    for (int64_t i = 0; i < std::ssize(acc); ++i) store_fragment(i, acc[i]);
    return;
  }
  // A loop cannot index registers, so it takes the first each time and moves the others up.
  kernel.loop(0, std::ssize(acc), 1, [&](Val number) {
    store_fragment(number, acc[0]);
    for (size_t i = 1; i < acc.size(); ++i) acc[i - 1].set(acc[i].get());
  });
}

}  // namespace tilewright::gpu
