// What the tiled GEMM kernels share. They compute C[M, N] = epilogue(A[M, K] B[K, N]) for each
// matrix of a batch. A convolution is an implicit GEMM: row m of A is the im2col window of output
// pixel m, which is gathered from the image as it is loaded. Packed weights are unpacked on their
// way to workgroup memory, once for each tile; their scales and zeros are the inputs after B. In an
// integer GEMM both factors stay bytes, and the input after B is the zero point of each row of A.
#pragma once

#include "gpu/kernels/common/operands.h"
#include "gpu/kernels/gemm/packed_weights.h"
#include "gpu/kernels/planner.h"
#include "gpu/kernels/window/sliding.h"

namespace tilewright::gpu {

constexpr int64_t kEachByte = 0x01010101;
// Taken from each byte of an integer GEMM's A, which leaves it signed.
constexpr int64_t kByteBias = 128;

// What one multiply-add takes of a line: as many neighbours along K as this is worth.
enum Depth : uint8_t { kScalars = 1, kPairs = 2, kQuads = 4 };

// A workgroup owns m by n of C, and takes k of the K axis at a time.
struct GemmTile {
  int m, n, k;
  int thread_m, thread_n;  // The block of C in one thread's registers, in multiples of kVec4.
  int slices = 1;          // Sliced-K: this many sets of threads each take a part of every K tile.
  int buffers = 1;         // Double buffering needs one barrier for each K tile, and not two.
  MatrixShape matrices = {};  // With these, a block belongs to a subgroup.
  Depth depth = kScalars;

  int cells() const { return k / depth; }  // In a line of the tile.
  int rows_or_columns(GemmProblem::Input input) const { return input == GemmProblem::kA ? m : n; }
  int blocks() const { return m / thread_m * (n / thread_n); }
  int threads() const { return blocks() * (matrices ? matrices.lanes : slices); }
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
  int64_t inner_k;      // Of a convolution: the channels of a group, or the taps if it is planar.
  int64_t block_shift;  // Of packed weights: from a step of K to its block.
  int64_t m_tiles, n_tiles;
  int64_t split_k, split_stride;  // A split's share of K, and the distance between partial Cs.
};

// The part of a variant that describes the problem.
struct GemmForm {
  GemmForm(const Step& step, const GemmProblem& problem, const GemmTile& tile, Packing weights,
           const Capabilities& device);

  Packing packing;
  int output_lanes;
  Signature signature;
  std::array<MatrixLayout, 2> layouts;
  int batch_rank, m_rank, window_rank;
  bool has_partial_k_tile, has_byte_dots, is_planar;

  auto operator<=>(const GemmForm&) const = default;
};

// One workgroup's tile of C, and its range of K.
class GemmWork {
 public:
  GemmWork(Builder& kernel, const GemmForm& problem, const GemmTile& tile,
           const GemmArguments& args);

  // A load from A or B. Its values count as zeros unless it is inside. Bytes of A are `padding`.
  struct Address {
    Val offset, inside, padding;
  };
  // Where `lanes` lines start, from this one of the tile. Those past the edge repeat the last ones.
  WindowPlace line(GemmProblem::Input input, Val in_tile, int lanes) const;
  std::vector<Address> addresses(GemmProblem::Input input, std::span<const WindowPlace> lines,
                                 Val k) const;

  // The same two for packed weights. `count` is a power of two, and `k` a multiple of it.
  PanelColumns packed_columns(Val in_tile) const;
  PackedRun packed_run(const PanelColumns& columns, Val k, int count) const;
  bool is_packed(GemmProblem::Input input) const {
    return input == GemmProblem::kB && form.packing.bits > 0;
  }
  // For an integer GEMM: the words of a vec4 of columns at step `k`, and one of their terms.
  Vals quads(const PanelColumns& columns, Val k) const;
  Vals terms(Val in_tile, IntegerMatmul::Term term) const;

  // A vec4 of C along N, with what its epilogue reads. A load behind a store's branch waits for all
  // before it, so a thread asks for several of these before it stores to any.
  struct Target {
    struct Part {
      Val exists;
      Operands::Offsets offsets;
      Operands::Inputs inputs;
    };
    std::vector<Part> parts;
    Val zero_rest;     // Of an integer GEMM: what the row has yet to lose of its zero point,
    Vals column_sums;  // and what that multiplies.
  };
  Target target(Val m, Val n) const;  // The place is within the tile.
  // Runs the epilogue on the sums, and stores those that exist.
  void store(const Target& target, Vals sums) const;

  const GemmForm& form;
  const Operands operands;
  Val k_begin, k_end;

 private:
  Val quad_rows() const;  // Of a panel of an integer GEMM's weights, before its terms.

  Builder& kernel_;
  const GemmArguments& args_;
  std::array<Val, 2> first_line_;  // Of A and B: the tile's corner in C.
  Val split_;
  std::optional<Point> batch_;
  Val padding_;  // Of an image of bytes: its zero point, in each byte of a word.
};

// A few lines of A or B by a few steps of K, on their way through a thread's registers. They stay
// as they were loaded until they are asked for, so that nothing waits for a load before it must.
class Patch {
 public:
  // Both counts are powers of two, and packed weights come in kVec4 lines.
  Patch(const GemmWork& work, GemmProblem::Input input, Val first_line, int lines, int steps);

  void fetch(Val k);

  Val value(int line, int k) const;
  // Neighbours from that element on, along K or across the lines. Bytes become signed.
  Val word(int line, int k, bool is_along_k = true) const;
  Val pair(int line, int k) const;

 private:
  struct Element {
    Vals words;
    int shift;
    Val inside, padding;
  };

  const GemmWork* work_;
  GemmProblem::Input input_;
  DType dtype_;
  int lines_, steps_, line_lanes_ = 1, k_lanes_ = 1;
  std::vector<WindowPlace> places_;
  std::vector<Element> elements_;        // As [line][k].
  std::optional<PanelColumns> columns_;  // In their place, for packed weights.
  std::optional<PackedRun> packed_;
  Vals quads_;  // As [word][line].
};

// The software-pipelined main loop, in which global loads are in flight during the arithmetic:
//
//   for each K tile:
//     prefetch the next tiles of A and B into registers
//     multiply(the buffer that holds the current tiles)
//     commit the prefetched tiles to workgroup memory; barrier
//
// A buffer is given by its offset, in vectors. Unless it `fetches_first`, the first tiles come in a
// round that multiplies nothing, and the loaders' code is written only once.
template <class Loader>
void for_each_k_tile(Builder& kernel, const GemmWork& work, const GemmTile& tile, Loader& a,
                     Loader& b, int64_t buffer_vectors, bool fetches_first,
                     const std::function<void(Val buffer)>& multiply) {
  const Variable buffer(kernel.literal(int64_t{0}, DType::u32));
  if (fetches_first) {
    for (Loader* loader : {&a, &b}) loader->prefetch(work.k_begin);
    for (const Loader* loader : {&a, &b}) loader->commit(0);
    kernel.barrier();
  }
  kernel.loop(work.k_begin, work.k_end + (fetches_first ? 0 : tile.k), tile.k, [&](Val k) {
    const Val ahead = fetches_first ? k + tile.k : k;
    // The last round fetches its own tiles again, which costs less than a branch.
    const Val fetched = select(ahead < work.k_end, ahead, fetches_first ? k : k - tile.k);
    for (Loader* loader : {&a, &b}) loader->prefetch(fetched);
    const Val current = tile.buffers == 2 ? buffer.get() : 0;
    kernel.when(fetches_first ? 1 : work.k_begin < k, [&] { multiply(current); });
    const Val next = tile.buffers == 2 ? current ^ buffer_vectors : 0;
    if (tile.buffers == 2) buffer.set(next);
    if (tile.buffers == 1) kernel.barrier();
    for (const Loader* loader : {&a, &b}) loader->commit(next);
    kernel.barrier();
  });
}

// On multiply-adds of scalars, of pairs or of bytes: tiled_gemm.cpp.
struct TiledGemm {
  static constexpr auto kName = "product";
  using Arguments = GemmArguments;
  static int64_t shared_bytes(const GemmTile& tile, DType type);

  GemmForm form;
  GemmTile tile;
  bool unrolls_epilogue;  // In its hot form.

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
  bool unrolls_epilogue, fetches_first;

  void generate(Builder& kernel, const Arguments& args) const;
  auto operator<=>(const MmaGemm&) const = default;
};

// The step is a QuantisedMatmul whose prologue only reads A.
void offer_packed_gemm(Planner& planner, const Step& step);

}  // namespace tilewright::gpu
