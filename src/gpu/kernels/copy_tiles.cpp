// Each thread of a 16 by 16 workgroup reads a square of vectors, turns it in registers, and trades
// it through workgroup memory for the mirrored one. Every access is a whole vector.
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/copy.h"
#include "gpu/kernels/operands.h"

namespace tilewright::gpu {

namespace {

constexpr int kSide = 16;

// The widest vector whose tile fits the 16 KiB that every device has.
int lanes_for(int bytes) { return bytes == 1 ? 8 : std::min(4, kVectorBytes / bytes); }

// Transposes a square of elements, given as the words of each row.
std::vector<Vals> turn(std::vector<Vals> rows, int bytes) {
  const int lanes = static_cast<int>(rows.size());
  const int in_word = std::max(4 / bytes, 1);
  // First within each square of one word's width: halves trade places, then quarters.
  for (int distance = in_word / 2; distance > 0; distance /= 2) {
    const int bits = 8 * bytes * distance;
    const int64_t low = bits == 16 ? 0x0000FFFF : 0x00FF00FF;
    for (int row = 0; row < lanes; ++row) {
      for (size_t word = 0; (row & distance) == 0 && word < rows[row].size(); ++word) {
        const Val a = rows[row][word];
        const Val b = rows[row + distance][word];
        rows[row][word] = (a & low) | ((b << bits) & (low << bits));
        rows[row + distance][word] = ((a >> bits) & low) | (b & (low << bits));
      }
    }
  }
  const int words = std::max(bytes / 4, 1);
  std::vector<Vals> turned(lanes);
  for (int row = 0; row < lanes; ++row) {
    for (int from = row % in_word; from < lanes; from += in_word) {
      for (int word = 0; word < words; ++word)
        turned[row].push_back(rows[from][row / in_word * words + word]);
    }
  }
  return turned;
}

struct TurnKernel {
  static constexpr auto kName = "transpose_tiles";
  // Everything counts vectors. The last two axes of `tiles` are the source's and the target's.
  struct Arguments {
    SpaceArguments tiles;
    std::array<int64_t, 2> offsets, lengths, pitches;
  };

  int bytes, rank;

  auto operator<=>(const TurnKernel&) const = default;

  void generate(Builder& k, const Arguments& arguments) const {
    const int lanes = lanes_for(bytes);
    const int vector_bytes = lanes * bytes;
    const Memory source = k.input();
    const Memory target = k.output();
    const Memory tile = k.shared(int64_t{kThreads} * lanes * vector_bytes);
    const Point point(k, arguments.tiles, rank, k.workgroup());
    const Val x = k.thread() % kSide;
    const Val y = k.thread() / kSide;

    // On either side, x runs along the contiguous axis, and y down the other.
    const auto on_side = [&](int side, const std::function<void(const Vals& rows)>& body) {
      const auto inside = [&](int along, Val place) {
        return point.coordinate(rank - 2 + along) * kSide + place <
               k.argument(arguments.lengths[along]);
      };
      k.when(inside(side, x) && inside(1 - side, y), [&] {
        const Val pitch = k.argument(arguments.pitches[side]);
        Vals rows = {k.argument(arguments.offsets[side]) + point.offset(side) + y * lanes * pitch +
                     x};
        while (std::ssize(rows) < lanes) rows.push_back(rows.back() + pitch);
        body(rows);
      });
    };
    // The exclusive or puts the vectors of neighbouring threads in different banks, both ways.
    on_side(kSource, [&](const Vals& places) {
      std::vector<Vals> rows;
      for (const Val& place : places) rows.push_back(source.load(place, vector_bytes));
      rows = turn(rows, bytes);
      for (int row = 0; row < lanes; ++row)
        tile.store((x * lanes + row) * kSide + (x ^ y), vector_bytes, rows[row]);
    });
    k.barrier();
    on_side(kTarget, [&](const Vals& places) {
      for (int row = 0; row < lanes; ++row)
        target.store(places[row], vector_bytes,
                     tile.load((y * lanes + row) * kSide + (x ^ y), vector_bytes));
    });
  }
};

}  // namespace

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
                static_cast<double>(round_up(space.shape[unit], int64_t{kSide} * lanes));
  }
  return coverage;
}

void offer_tiles(Planner& planner, const Step& step, const CopyProblem& problem) {
  const int lanes = lanes_for(problem.bytes);
  const int side_length = kSide * lanes;
  if (!planner.offer(text("tile {0}x{0} vector={1}", side_length, lanes))) return;
  const Dims units = {problem.unit_axis(kSource), problem.unit_axis(kTarget)};
  Dims order;
  for (int axis = 0; axis < problem.space.rank(); ++axis) {
    if (!units.contains(axis)) order.push_back(axis);
  }
  Space tiles = problem.space.select(order + units);
  TurnKernel::Arguments arguments{};
  for (const int side : {kSource, kTarget}) {
    const int axis = order.size() + side;
    arguments.offsets[side] = problem.offsets[side] / lanes;
    arguments.lengths[side] = tiles.shape[axis] / lanes;
    arguments.pitches[side] = problem.space.strides[side][units[1 - side]] / lanes;
    tiles.shape[axis] = ceil_div(tiles.shape[axis], side_length);
    for (Dims& strides : tiles.strides) strides[axis] *= side_length;
  }
  for (Dims& strides : tiles.strides) {
    for (int64_t& stride : strides) stride /= lanes;
  }
  arguments.tiles = SpaceArguments(tiles);
  planner.launch(TurnKernel{problem.bytes, tiles.rank()}, arguments,
                 {step.inputs[0].slot, step.output.slot}, tiles.count());
}

}  // namespace tilewright::gpu
