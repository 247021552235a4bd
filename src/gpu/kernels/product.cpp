// Chooses how to run a matmul or a convolution, by estimating the time of each way.
#include "gpu/kernels/product.h"

#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/reduce.h"

namespace tilewright::gpu {

namespace {

// With two buffers, some compilers delay the fetches of the larger tiles until they are needed.
constexpr auto kTiles = std::to_array<Tile>({
    {128, 128, 32, 8, 8, 1, 1},
    {128, 64, 16, 8, 8, 1, 1},
    {128, 64, 32, 8, 8, 2, 1},
    {64, 64, 32, 8, 8, 2, 1},
    {64, 64, 32, 8, 4, 2, 1},
    {128, 32, 16, 8, 4, 1, 2},
    {32, 64, 32, 8, 4, 4, 2},
    {32, 64, 32, 4, 4, 2, 1},
    {32, 32, 32, 4, 4, 4, 1},
    {16, 32, 64, 4, 4, 8, 1},
});

// For matrices of side 16.
constexpr auto kMatrixTiles = std::to_array<Tile>({{128, 256, 64, 64, 64, 1, 2, 16},
                                                   {128, 128, 64, 64, 64, 1, 1, 16},
                                                   {64, 64, 64, 32, 32, 1, 1, 16}});

// The estimate counts the clock cycles of a typical compute unit, and only its ratios matter. The
// figures for ordinary tiles are a fit to their times on 27 shapes, through Vulkan and CUDA on one
// GPU; those for matrices and for streaming are rough.
constexpr double kMultipliesPerCycle = 128;
constexpr double kMatrixSpeedup = 12;
// The time of taking one value from workgroup memory.
constexpr double kSharedLoadMultiplies = 0.7;
constexpr double kStagingCycles = 0.05;  // For each element.
constexpr double kBarrierCycles = 150;
constexpr double kLeastStepCycles = 260;
constexpr double kStartCycles = 1800;
constexpr double kOutputCycles = 0.075;
constexpr double kMergeCycles = 8000;  // The second launch of a split product.
constexpr double kStreamedCycles = 0.17;
constexpr int64_t kRegisters = 65536;
// Shorter splits spend more on their partial sums than they save.
constexpr int64_t kMinSplitDepth = 64;

struct Candidate {
  std::optional<Tile> tile;  // Absent to stream the factors through a reduction.
  int64_t splits;
  double cycles;
};

int64_t tile_count(const ProductProblem& problem, const Tile& tile) {
  return problem.batch.count() * ceil_div(problem.rows.count(), tile.rows) *
         ceil_div(problem.columns.count(), tile.columns);
}

int64_t output_count(const ProductProblem& problem) {
  return problem.batch.count() * problem.rows.count() * problem.columns.count();
}

bool multiplies_at_least(const ProductProblem& problem, int power_of_two) {
  return output_count(problem) >=
         (int64_t{1} << power_of_two) / std::max<int64_t>(problem.depth, 1);
}

double estimate(const ProductProblem& problem, const Tile& tile, int64_t splits,
                const Capabilities& device) {
  const auto steps = static_cast<double>(ceil_div(ceil_div(problem.depth, tile.depth), splits));
  const int64_t on_unit = ceil_div(tile_count(problem, tile) * splits, device.compute_units);
  const int sums = tile.rows * tile.columns * tile.slices / tile.threads();
  const auto resident = static_cast<double>(
      std::clamp<int64_t>(kRegisters / (int64_t{sums + 64} * tile.threads()), 1, on_unit));

  const double multiplies = tile.rows * tile.columns * tile.depth / kMultipliesPerCycle;
  const double slowdown =
      tile.matrix_side > 0
          ? 1 / kMatrixSpeedup
          : 1 + kSharedLoadMultiplies * (tile.thread_rows + tile.thread_columns) / sums;
  const double step =
      multiplies * slowdown + (tile.rows + tile.columns) * tile.depth * kStagingCycles;
  const double wave = std::max(resident * step + kBarrierCycles, kLeastStepCycles) * steps +
                      kStartCycles + resident * tile.rows * tile.columns * kOutputCycles;
  return wave * static_cast<double>(on_unit) / resident + (splits > 1 ? kMergeCycles : 0);
}

// Streaming loads a factor for every multiplication, so it suits products with little to reuse.
double estimate_streamed(const ProductProblem& problem, const Capabilities& device) {
  return kStartCycles + static_cast<double>(output_count(problem)) *
                            static_cast<double>(problem.depth) * kStreamedCycles /
                            device.compute_units;
}

std::vector<Tile> usable_tiles(DType dtype, const Capabilities& device) {
  const DType type = compute_type(dtype);
  std::vector<Tile> tiles;
  for (const Tile& tile : kTiles) {
    if (TileKernel::shared_bytes(tile, type) <= device.shared_bytes &&
        tile.thread_rows * tile.thread_columns * size_of(type) <= 256)
      tiles.push_back(tile);
  }
  if (dtype != DType::f16 || device.matrix_side == 0) return tiles;
  for (Tile tile : kMatrixTiles) {
    for (int* size :
         {&tile.rows, &tile.columns, &tile.thread_rows, &tile.thread_columns, &tile.matrix_side})
      *size = *size * device.matrix_side / 16;
    if (MatrixKernel::shared_bytes(tile) <= device.shared_bytes) tiles.push_back(tile);
  }
  return tiles;
}

// The best split of each tile that the device can hold, fastest first.
std::vector<Candidate> rank_candidates(const ProductProblem& problem, const Capabilities& device) {
  std::vector<Candidate> candidates;
  for (const Tile& tile : usable_tiles(problem.operands[0].dtype, device)) {
    const int64_t steps = ceil_div(problem.depth, tile.depth);
    Candidate best{tile, 1, estimate(problem, tile, 1, device)};
    for (const int64_t on_unit : {1, 2, 3, 4}) {
      const int64_t wanted = std::min(on_unit * device.compute_units / tile_count(problem, tile),
                                      problem.depth / kMinSplitDepth);
      if (wanted < 2) continue;
      const int64_t splits = ceil_div(steps, ceil_div(steps, wanted));
      const double cycles = estimate(problem, tile, splits, device);
      if (cycles < best.cycles) best = {tile, splits, cycles};
    }
    candidates.push_back(best);
  }
  if (!problem.window) candidates.push_back({std::nullopt, 1, estimate_streamed(problem, device)});
  std::ranges::stable_sort(candidates, {}, &Candidate::cycles);
  // On a short product, matrix units save microseconds, and cost a first run tens of milliseconds.
  if (!device.keeps_kernels && !multiplies_at_least(problem, 28)) {
    std::ranges::stable_partition(candidates, [](const Candidate& candidate) {
      return !candidate.tile || candidate.tile->matrix_side == 0;
    });
  }
  return candidates;
}

void offer_streamed(Planner& planner, const Step& step, const ProductProblem& problem) {
  const Step sum = matmul_as_reduce(step);
  // Walking along the right factor's rows reads it whole, and each left element once for many
  // lanes.
  const bool by_columns =
      problem.columns.count() >= 8 && problem.columns.strides[ProductProblem::kRight][0] == 1;
  const int right = static_cast<int>(sum.prologue.operands.size()) - 1;
  offer_reduction(planner, sum, RowProblem(sum, by_columns ? std::optional(right) : std::nullopt),
                  "streamed ");
}

Unrolling unrolling_for(const ProductProblem& problem, const ProductForm& form, const Tile& tile,
                        const Capabilities& device) {
  constexpr size_t kLongEpilogue = 8;
  if (device.keeps_kernels)
    return {tile.depth, form.signature.epilogue.size() <= kLongEpilogue, true};
  // The whole depth doubles the time to compile, and gains a few percent on long products alone.
  // Matrix kernels are slow to compile, and lose nothing by fetching in one place.
  return {multiplies_at_least(problem, 33) ? tile.depth : 4, false, tile.matrix_side == 0};
}

void offer_tiled(Planner& planner, const Step& step, const ProductProblem& whole, const Tile& tile,
                 int64_t splits) {
  const bool is_split = splits > 1 || tile.slices > 1;
  if (!planner.offer(text(
          "{} {}x{}x{} share={}x{} buffers={} {}", tile.matrix_side > 0 ? "matrices" : "tile",
          tile.rows, tile.columns, tile.depth, tile.thread_rows, tile.thread_columns, tile.buffers,
          is_split ? text("slices={} splits={}", tile.slices, splits) : "unsplit"))) {
    return;
  }
  ProductProblem problem = whole;
  std::optional<Splitting> splitting;
  if (splits > 1)
    splitting.emplace(
        Splitting(step, Op::add, splits, {&problem.batch, &problem.rows, &problem.columns}));
  const Step& first = splitting ? splitting->first() : step;
  problem.operands = operands_of(first);
  const ProductArguments arguments{
      OperandArguments(first),
      SpaceArguments(problem.batch),
      SpaceArguments(problem.rows),
      SpaceArguments(problem.columns),
      problem.window ? WindowArguments(*problem.window, step) : WindowArguments(),
      problem.depth_strides,
      problem.depth,
      problem.group_channels,
      ceil_div(problem.rows.count(), tile.rows),
      ceil_div(problem.columns.count(), tile.columns),
      round_up(ceil_div(problem.depth, splits), tile.depth),
      splitting ? splitting->stride() : 0};
  const auto launch = [&](const auto& kernel) {
    planner.launch(kernel, arguments, slots_of(problem.operands),
                   tile_count(problem, tile) * splits);
  };
  const ProductForm form(first, problem, tile);
  const Unrolling unrolling = unrolling_for(problem, form, tile, planner.device());
  if (tile.matrix_side > 0) {
    launch(MatrixKernel{form, tile, unrolling});
  } else {
    launch(TileKernel{form, tile, unrolling});
  }
  if (splitting) splitting->launch_second(planner);
}

}  // namespace

void plan_product(Planner& planner, const Step& step) {
  const ProductProblem problem(step);
  std::vector<Candidate> candidates = rank_candidates(problem, planner.device());
  for (const Candidate& candidate : candidates) {
    if (candidate.tile) {
      offer_tiled(planner, step, problem, *candidate.tile, candidate.splits);
    } else {
      offer_streamed(planner, step, problem);
    }
    if (planner.has_accepted()) return;
  }
  std::erase_if(candidates, [](const Candidate& candidate) { return !candidate.tile; });
  for (Candidate& candidate : candidates)
    candidate.cycles = estimate(problem, *candidate.tile, 1, planner.device());
  std::ranges::stable_sort(candidates, {}, &Candidate::cycles);
  for (const Candidate& candidate : candidates)
    offer_tiled(planner, step, problem, *candidate.tile, 1);
}

}  // namespace tilewright::gpu
