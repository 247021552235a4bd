// What the tiled GEMM kernels share. They compute C[M, N] = epilogue(A[M, K] B[K, N]) for each
// matrix of a batch. A convolution is an implicit GEMM: row m of A is the im2col window of output
// pixel m, which is gathered from the image as it is loaded. Packed weights are unpacked on their
// way to workgroup memory, once for each tile; their scales and zeros are the inputs after B.
#pragma once

#include "gpu/kernels/common/operands.h"
#include "gpu/kernels/gemm/packed_weights.h"
#include "gpu/kernels/planner.h"
#include "gpu/kernels/window/sliding.h"

namespace tilewright::gpu {

// A workgroup owns m by n of C, and takes k of the K axis at a time.
struct GemmTile {
  int m, n, k;
  int thread_m, thread_n;  // The block of C in one thread's registers, in multiples of kVec4.
  int slices = 1;          // Sliced-K: this many sets of threads each take a part of every K tile.
  int buffers = 1;         // Double buffering needs one barrier for each K tile, and not two.
  // If this is not 0, a block belongs to a subgroup, which multiplies fragments of this side.
  int matrix_side = 0;

  int rows_or_columns(GemmProblem::Input input) const { return input == GemmProblem::kA ? m : n; }
  int subgroup_size() const { return matrix_side * matrix_side / Capabilities::kFragmentSums; }
  int threads() const {
    return m / thread_m * (n / thread_n) * (matrix_side > 0 ? subgroup_size() : slices);
  }
  auto operator<=>(const GemmTile&) const = default;
};

// How A or B lies in global memory. A line is a row of A or a column of B.
struct MatrixLayout {
  bool is_k_major;  // Whether neighbours in memory belong to one line.
  int lanes;        // How many neighbours one load may take.
  auto operator<=>(const MatrixLayout&) const = default;
};

struct GemmArguments {
  OperandArguments operands;
  SpaceArguments batch, m, n;
  WindowArguments window;
  int64_t k;
  std::array<int64_t, 2> k_strides;  // Of A and B.
  int64_t group_channels;
  int64_t block_shift;  // Of packed weights: from a step of K to its block.
  int64_t m_tiles, n_tiles;
  int64_t split_k, split_stride;  // A split's share of K, and the distance between partial Cs.
};

// The part of a variant that describes the problem.
struct GemmForm {
  GemmForm(const Step& step, const GemmProblem& problem, const GemmTile& tile, Packing weights);

  Packing packing;
  int output_lanes;
  Signature signature;
  std::array<MatrixLayout, 2> layouts;
  int batch_rank, m_rank, window_rank;
  bool has_partial_k_tile;

  auto operator<=>(const GemmForm&) const = default;
};

// One workgroup's tile of C, and its range of K.
class GemmWork {
 public:
  GemmWork(Builder& kernel, const GemmForm& form, const GemmTile& tile, const GemmArguments& args);

  // A load from A or B. Its values count as zeros unless it is inside.
  struct Address {
    Val offset, inside;
  };
  // Where `lanes` lines start, from this one of the tile. Those past the edge repeat the last ones.
  WindowPlace line(GemmProblem::Input input, Val in_tile, int lanes) const;
  std::vector<Address> addresses(GemmProblem::Input input, std::span<const WindowPlace> lines,
                                 Val k) const;

  // The same two for packed weights. `count` is a power of two, and `k` a multiple of it.
  PanelColumns packed_columns(Val in_tile) const;
  PackedRun packed_run(const PanelColumns& columns, Val k, int count) const;
  bool is_packed(GemmProblem::Input input) const {
    return input == GemmProblem::kB && form_.packing.bits > 0;
  }

  // Runs the epilogue on a vec4 of sums along N, and stores those that exist. The place is within
  // the tile.
  void store(Val m, Val n, const Vals& sums) const;

  const Operands operands;
  Val k_begin, k_end;

 private:
  Builder& kernel_;
  const GemmForm& form_;
  const GemmArguments& args_;
  std::array<Val, 2> first_line_;  // Of A and B: the tile's corner in C.
  Val split_;
  std::optional<Point> batch_;
};

// How much of a kernel is written out, and how much is left to loops. Where compiled kernels cannot
// be kept, every visit waits for the compiler, whose time goes by the length of the source.
struct Unrolling {
  int k;
  bool epilogue;
  bool first_fetch;  // It goes before the loop, and not in a round that multiplies nothing.
  auto operator<=>(const Unrolling&) const = default;
};

// The software-pipelined main loop, in which global loads are in flight during the arithmetic:
//
//   for each K tile:
//     prefetch the next tiles of A and B into registers
//     multiply(the buffer that holds the current tiles)
//     commit the prefetched tiles to workgroup memory; barrier
//
// A buffer is given by its offset, in vectors.
template <class Loader>
void for_each_k_tile(Builder& kernel, const GemmWork& work, const GemmTile& tile, Loader& a,
                     Loader& b, int64_t buffer_vectors, const Unrolling& unrolling,
                     const std::function<void(Val buffer)>& multiply) {
  const Variable buffer(kernel.literal(int64_t{0}, DType::u32));
  if (unrolling.first_fetch) {
    for (Loader* loader : {&a, &b}) loader->prefetch(work.k_begin);
    for (const Loader* loader : {&a, &b}) loader->commit(0);
    kernel.barrier();
  }
  const Val first = unrolling.first_fetch ? work.k_begin + tile.k : work.k_begin;
  kernel.loop(first, work.k_end + tile.k, tile.k, [&](Val k) {
    // The last round fetches its own tiles again, which costs less than a branch.
    for (Loader* loader : {&a, &b}) loader->prefetch(select(k < work.k_end, k, k - tile.k));
    const Val current = tile.buffers == 2 ? buffer.get() : 0;
    kernel.when(unrolling.first_fetch ? 1 : work.k_begin < k, [&] { multiply(current); });
    const Val next = tile.buffers == 2 ? current ^ buffer_vectors : 0;
    if (tile.buffers == 2) buffer.set(next);
    if (tile.buffers == 1) kernel.barrier();
    for (const Loader* loader : {&a, &b}) loader->commit(next);
    kernel.barrier();
  });
}

// On scalar multiply-adds: tiled_gemm.cpp.
struct TiledGemm {
  static constexpr auto kName = "product";
  using Arguments = GemmArguments;
  static int64_t shared_bytes(const GemmTile& tile, DType type);

  GemmForm form;
  GemmTile tile;
  Unrolling unrolling;

  void generate(Builder& kernel, const Arguments& args) const;
  auto operator<=>(const TiledGemm&) const = default;
};

// On matrix units: mma_gemm.cpp.
struct MmaGemm {
  static constexpr auto kName = "matrix_product";
  using Arguments = GemmArguments;
  static int64_t shared_bytes(const GemmTile& tile);

  GemmForm form;
  GemmTile tile;
  Unrolling unrolling;

  void generate(Builder& kernel, const Arguments& args) const;
  auto operator<=>(const MmaGemm&) const = default;
};

// The step is a QuantisedMatmul whose prologue only reads A.
void offer_packed_gemm(Planner& planner, const Step& step);

}  // namespace tilewright::gpu
