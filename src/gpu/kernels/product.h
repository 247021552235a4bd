// Tiled matrix products and convolutions: what their kernels share.
#pragma once

#include "gpu/kernels/operands.h"
#include "gpu/kernels/planner.h"
#include "gpu/kernels/sliding.h"

namespace tilewright::gpu {

// The part of the output that a workgroup computes, and the depth that it stages at a time.
struct Tile {
  int rows, columns, depth;
  int thread_rows, thread_columns;  // Each thread's share, in multiples of 4.
  int slices = 1;                   // Teams that share the depth, and add up their sums at the end.
  int buffers = 1;                  // With two, a step needs one barrier and not two.
  // If this is not 0, the shares are those of subgroups, which multiply matrices of this side.
  int matrix_side = 0;

  int subgroup_size() const { return matrix_side * matrix_side / 8; }
  int threads() const {
    return rows / thread_rows * (columns / thread_columns) *
           (matrix_side > 0 ? subgroup_size() : slices);
  }
  auto operator<=>(const Tile&) const = default;
};

// How a factor lies in memory. Its lines are the left factor's rows, or the right's columns.
struct FactorForm {
  bool along_depth;  // Whether neighbours in memory belong to one line.
  int lanes;         // How many of them one load may take.
  auto operator<=>(const FactorForm&) const = default;
};

struct ProductArguments {
  OperandArguments operands;
  SpaceArguments batch, rows, columns;
  WindowArguments window;
  std::array<int64_t, 2> depth_strides;
  int64_t depth, group_channels, row_tiles, column_tiles, split_depth, split_stride;
};

// The part of a variant that describes the problem.
struct ProductForm {
  ProductForm(const Step& step, const ProductProblem& problem, const Tile& tile);

  int output_lanes;
  Signature signature;
  std::array<FactorForm, 2> factors;
  int batch_rank, row_rank, window_rank;
  bool ragged_depth;  // The last step is not full.

  auto operator<=>(const ProductForm&) const = default;
};

// One workgroup's part of a product.
class ProductPart {
 public:
  ProductPart(Builder& k, const ProductForm& form, const Tile& tile,
              const ProductArguments& arguments);

  // A load from a factor. Its values count as zeros unless it is inside.
  struct Address {
    Val offset, inside;
  };
  // For `lanes` lines from this one of the tile. Lines past the edge repeat the last ones.
  WindowPlace line(int factor, Val in_tile, int lanes) const;
  std::vector<Address> addresses(int factor, std::span<const WindowPlace> lines, Val depth) const;

  // Finishes four neighbouring columns, as far as they exist. The place is within the tile.
  void finish(Val row, Val column, const Vals& sums) const;

  const Operands operands;
  Val begin, end;  // Of the depth.

 private:
  Builder& k_;
  const ProductForm& form_;
  const ProductArguments& arguments_;
  std::array<Val, 2> corner_;
  Val split_;
  std::optional<Point> batch_;
};

// How much of a kernel is written out, and how much is left to loops. Where compiled kernels cannot
// be kept, every visit waits for the compiler, whose time goes by the length of the source.
struct Unrolling {
  int depth;
  bool epilogue;
  bool first_fetch;  // It goes before the loop, and not in a round that multiplies nothing.
  auto operator<=>(const Unrolling&) const = default;
};

// Walks the part's depth a tile at a time. `multiply` gets the buffer, in vectors, that holds the
// current stretch of both stages, while the next is fetched.
template <class Stage>
void for_each_stretch(Builder& k, const ProductPart& part, const Tile& tile,
                      std::array<Stage, 2>& stages, int64_t buffer_vectors,
                      const Unrolling& unrolling, const std::function<void(Val buffer)>& multiply) {
  const Variable buffer(k.literal(int64_t{0}, DType::u32));
  if (unrolling.first_fetch) {
    for (Stage& stage : stages) stage.fetch(part.begin);
    for (const Stage& stage : stages) stage.store(0);
    k.barrier();
  }
  const Val first = unrolling.first_fetch ? part.begin + tile.depth : part.begin;
  k.loop(first, part.end + tile.depth, tile.depth, [&](Val depth) {
    // The last step fetches its own stretch again, which costs less than a branch.
    for (Stage& stage : stages) stage.fetch(select(depth < part.end, depth, depth - tile.depth));
    const Val now = tile.buffers == 2 ? buffer.get() : 0;
    k.when(unrolling.first_fetch ? 1 : part.begin < depth, [&] { multiply(now); });
    const Val next = tile.buffers == 2 ? now ^ buffer_vectors : 0;
    if (tile.buffers == 2) buffer.set(next);
    if (tile.buffers == 1) k.barrier();
    for (const Stage& stage : stages) stage.store(next);
    k.barrier();
  });
}

// The two kernels.
struct TileKernel {
  static constexpr auto kName = "product";
  using Arguments = ProductArguments;
  static int64_t shared_bytes(const Tile& tile, DType type);

  ProductForm form;
  Tile tile;
  Unrolling unrolling;

  void generate(Builder& k, const Arguments& arguments) const;
  auto operator<=>(const TileKernel&) const = default;
};

struct MatrixKernel {
  static constexpr auto kName = "matrix_product";
  using Arguments = ProductArguments;
  static int64_t shared_bytes(const Tile& tile);

  ProductForm form;
  Tile tile;
  Unrolling unrolling;

  void generate(Builder& k, const Arguments& arguments) const;
  auto operator<=>(const MatrixKernel&) const = default;
};

}  // namespace tilewright::gpu
