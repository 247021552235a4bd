// The tiled transpose, for a copy whose source and target are contiguous along two different axes,
// both aligned to vectors.
//
// Done directly, one side of such a copy would touch a memory sector for each element. So a
// workgroup passes a square tile through workgroup memory, and both its loads and its stores are
// whole vectors, coalesced along their own contiguous axis. Of 16 by 16 blocks, the thread
// that has (x, y) does this:
//
//   block = load the square of lanes by lanes elements at (x, y) of the source's tile
//   transpose the block in registers
//   shared[x, y] = block; barrier
//   store shared[y, x] at (x, y) of the target's tile
//
// Any further axes are a batch, with a workgroup for each tile of each matrix.
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/common/operands.h"
#include "gpu/kernels/copy/copy.h"

namespace tilewright::gpu {

namespace {

constexpr int kBlocksOnSide = 16;
constexpr int kBlocks = kBlocksOnSide * kBlocksOnSide;

// The widest vector whose tile fits the 16 KiB of workgroup memory that every device has.
int lanes_for(int bytes) { return bytes == 1 ? 2 * kVec4 : std::min(kVec4, kVectorBytes / bytes); }

struct TiledTranspose {
  static constexpr auto kName = "transpose_tiles";
  // Everything counts vectors, and each pair is by kSource and kTarget.
  struct Arguments {
    SpaceArguments tiles;  // Its last two axes are those along which the two sides are contiguous.
    std::array<int64_t, 2> offsets;
    std::array<int64_t, 2> lengths;  // Of those axes.
    std::array<int64_t, 2> pitches;  // Between the rows of a tile.
  };

  int bytes, rank;

  auto operator<=>(const TiledTranspose&) const = default;

  void generate(Builder& kernel, const Arguments& args) const {
    const int lanes = lanes_for(bytes);
    const int vector_bytes = lanes * bytes;
    const Memory source = kernel.input();
    const Memory target = kernel.output();
    const Memory shared = kernel.shared(int64_t{kBlocks} * lanes * vector_bytes);
    const Point tile(kernel, args.tiles, rank, kernel.workgroup());
    const Val x = kernel.thread() % kBlocksOnSide;

    // Gives `move` the offset of each row of the thread's block, unless that lies past the edge. On
    // either side, x runs along the contiguous axis, and y down the other.
    const auto with_block = [&](int side, const std::function<void(Val y, const Vals&)>& move) {
      const auto is_inside = [&](int along, Val place) {
        return tile.coordinate(rank - 2 + along) * kBlocksOnSide + place <
               kernel.argument(args.lengths[along]);
      };
      for (int first = 0; first < kBlocks; first += kernel.threads()) {
        const Val y = (kernel.thread() + first) / kBlocksOnSide;
        kernel.when(is_inside(side, x) && is_inside(1 - side, y), [&] {
          const Val pitch = kernel.argument(args.pitches[side]);
          Vals rows = {kernel.argument(args.offsets[side]) + tile.offset(side) + y * lanes * pitch +
                       x};
          while (std::ssize(rows) < lanes) rows.push_back(rows.back() + pitch);
          move(y, rows);
        });
      }
    };
    // The exclusive or is a swizzle: neighbouring threads meet different banks, both ways.
    const auto in_shared = [&](Val block_row, int row, Val y) {
      return (block_row * lanes + row) * kBlocksOnSide + (x ^ y);
    };

    with_block(kSource, [&](Val y, const Vals& offsets) {
      std::vector<Vals> block;
      for (const Val& offset : offsets) block.push_back(source.load(offset, vector_bytes));
      block = transpose_in_registers(block, bytes);
      for (int row = 0; row < lanes; ++row)
        shared.store(in_shared(x, row, y), vector_bytes, block[row]);
    });
    kernel.barrier();
    with_block(kTarget, [&](Val y, const Vals& offsets) {
      for (int row = 0; row < lanes; ++row)
        target.store(offsets[row], vector_bytes, shared.load(in_shared(y, row, y), vector_bytes));
    });
  }
};

}  // namespace

std::vector<Vals> transpose_in_registers(std::vector<Vals> rows, int bytes) {
  const int lanes = static_cast<int>(rows.size());
  const int in_word = std::max(kWordBytes / bytes, 1);
  // First within each square of one word's width: halves trade places, and then bytes.
  for (int distance = in_word / 2; distance > 0; distance /= 2) {
    const int bits = CHAR_BIT * bytes * distance;
    const int64_t low = bits == CHAR_BIT ? 0x00FF00FF : 0x0000FFFF;
    for (int row = 0; row < lanes; ++row) {
      for (size_t word = 0; (row & distance) == 0 && word < rows[row].size(); ++word) {
        const Val a = rows[row][word];
        const Val b = rows[row + distance][word];
        rows[row][word] = (a & low) | ((b << bits) & (low << bits));
        rows[row + distance][word] = ((a >> bits) & low) | (b & (low << bits));
      }
    }
  }
  // Then whole words, which costs nothing: they are only named in another order.
  const int element_words = std::max(bytes / kWordBytes, 1);
  std::vector<Vals> transposed(lanes);
  for (int row = 0; row < lanes; ++row) {
    for (int from = row % in_word; from < lanes; from += in_word) {
      for (int word = 0; word < element_words; ++word)
        transposed[row].push_back(rows[from][row / in_word * element_words + word]);
    }
  }
  return transposed;
}

double tile_coverage(const CopyProblem& problem) {
  const Space& space = problem.space;
  if (problem.unit_axis(kSource) == problem.unit_axis(kTarget)) return 0;
  const int lanes = lanes_for(problem.bytes);
  double coverage = 1;
  for (const int side : {kSource, kTarget}) {
    const int unit = problem.unit_axis(side);
    int64_t bits = problem.offsets[side] | space.shape[unit];
    for (int axis = 0; axis < space.rank(); ++axis)
      bits |= axis == unit ? 0 : space.strides[side][axis];
    if (bits % lanes != 0) return 0;
    coverage *= static_cast<double>(space.shape[unit]) /
                static_cast<double>(round_up(space.shape[unit], int64_t{kBlocksOnSide} * lanes));
  }
  return coverage;
}

void offer_tiles(Planner& planner, const Step& step, const CopyProblem& problem) {
  const int lanes = lanes_for(problem.bytes);
  const int side_length = kBlocksOnSide * lanes;
  if (!planner.offer(text("tile {0}x{0} vector={1}", side_length, lanes))) return;
  const Dims contiguous = {problem.unit_axis(kSource), problem.unit_axis(kTarget)};
  Dims batch;
  for (int axis = 0; axis < problem.space.rank(); ++axis) {
    if (!contiguous.contains(axis)) batch.push_back(axis);
  }
  Space tiles = problem.space.select(batch + contiguous);
  TiledTranspose::Arguments args{};
  for (const int side : {kSource, kTarget}) {
    const int axis = batch.size() + side;
    args.offsets[side] = problem.offsets[side] / lanes;
    args.lengths[side] = tiles.shape[axis] / lanes;
    args.pitches[side] = problem.space.strides[side][contiguous[1 - side]] / lanes;
    tiles.shape[axis] = ceil_div(tiles.shape[axis], side_length);
    for (Dims& strides : tiles.strides) strides[axis] *= side_length;
  }
  for (Dims& strides : tiles.strides) {
    for (int64_t& stride : strides) stride /= lanes;
  }
  args.tiles = SpaceArguments(tiles);
  planner.launch(TiledTranspose{.bytes = problem.bytes, .rank = tiles.rank()}, args,
                 {.workgroups = tiles.count(), .slots = {step.inputs[0].slot, step.output.slot}});
}

}  // namespace tilewright::gpu
