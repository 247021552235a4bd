// Chooses how to run a matmul or a convolution, by estimating the time of each way: each tile of
// the two GEMM kernels, with its best split-K, and a GEMV that streams both inputs through a
// reduction.
#include <cmath>

#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/gemm/gemm.h"
#include "gpu/kernels/reduce/reduce.h"
#include "gpu/kernels/reduce/split.h"

namespace tilewright::gpu {

using enum GemmProblem::Input;

namespace {

// Their K counts cells. With two buffers, some compilers delay the fetches of the larger tiles
// until they are needed.
constexpr auto kTiles = std::to_array<GemmTile>({
    {.m = 128, .n = 128, .k = 32, .thread_m = 8, .thread_n = 8},
    {.m = 128, .n = 64, .k = 16, .thread_m = 8, .thread_n = 8},
    {.m = 128, .n = 64, .k = 32, .thread_m = 8, .thread_n = 8, .slices = 2},
    {.m = 64, .n = 64, .k = 32, .thread_m = 8, .thread_n = 8, .slices = 2},
    {.m = 64, .n = 64, .k = 32, .thread_m = 8, .thread_n = 4, .slices = 2},
    {.m = 128, .n = 32, .k = 16, .thread_m = 8, .thread_n = 4, .buffers = 2},
    {.m = 32, .n = 64, .k = 32, .thread_m = 8, .thread_n = 4, .slices = 4, .buffers = 2},
    {.m = 32, .n = 64, .k = 32, .thread_m = 4, .thread_n = 4, .slices = 2},
    {.m = 32, .n = 32, .k = 32, .thread_m = 4, .thread_n = 4, .slices = 4},
    {.m = 16, .n = 32, .k = 64, .thread_m = 4, .thread_n = 4, .slices = 8},
});

// A thread holds a run beside each sum, and a block of 8 by 8 would crowd its registers.
constexpr auto kPairTiles = std::to_array<GemmTile>({
    {.m = 64, .n = 64, .k = 32, .thread_m = 8, .thread_n = 4},
    {.m = 64, .n = 64, .k = 16, .thread_m = 8, .thread_n = 4},
    {.m = 128, .n = 32, .k = 16, .thread_m = 8, .thread_n = 4, .buffers = 2},
    {.m = 64, .n = 64, .k = 32, .thread_m = 8, .thread_n = 4, .slices = 2},
    {.m = 32, .n = 64, .k = 32, .thread_m = 8, .thread_n = 4, .slices = 4, .buffers = 2},
    {.m = 32, .n = 64, .k = 32, .thread_m = 4, .thread_n = 4, .slices = 2},
    {.m = 32, .n = 32, .k = 32, .thread_m = 4, .thread_n = 4, .slices = 4},
    {.m = 16, .n = 32, .k = 64, .thread_m = 4, .thread_n = 4, .slices = 8},
});

// For fragments of this many rows. They are scaled for any other.
constexpr int kUsualSide = 16;
constexpr auto kMmaTiles = std::to_array<GemmTile>({
    {.m = 128, .n = 256, .k = 32, .thread_m = 64, .thread_n = 64, .buffers = 2},
    {.m = 128, .n = 128, .k = 32, .thread_m = 64, .thread_n = 64},
    {.m = 64, .n = 64, .k = 32, .thread_m = 32, .thread_n = 32},
});

constexpr int kOtherRegisters = 64;  // Of a thread, beside its accumulator.
constexpr int kMaxAccumulatorBytes = 256;
// Shorter splits spend more on their partial sums than they save.
constexpr int64_t kMinSplitK = 64;

struct GemmCandidate {
  std::optional<GemmTile> tile;  // Absent for GEMV.
  int64_t splits;
  double cycles;
};

int64_t tile_count(const GemmProblem& problem, const GemmTile& tile) {
  return problem.batch.count() * ceil_div(problem.m.count(), tile.m) *
         ceil_div(problem.n.count(), tile.n);
}

int64_t output_count(const GemmProblem& problem) {
  return problem.batch.count() * problem.m.count() * problem.n.count();
}

bool multiplies_at_least(const GemmProblem& problem, int64_t count) {
  return output_count(problem) >= count / std::max<int64_t>(problem.k, 1);
}

// A thread's, where a run of pairs lies beside each sum.
int accumulator_registers(const GemmTile& tile) {
  const int sums = tile.m * tile.n * tile.slices / tile.threads();
  return tile.depth == kPairs && !tile.matrices ? 2 * sums : sums;
}

// In cycles of a compute unit. A problem that stands for a class of sizes cannot count on its last
// wave being full.
double estimate(const GemmProblem& problem, const GemmTile& tile, int64_t splits,
                const Capabilities& device, bool is_typical = false) {
  const auto k_tiles = static_cast<double>(ceil_div(ceil_div(problem.k, tile.k), splits));
  constexpr double kIdleTiles = 0.75;
  constexpr double kFewTiles = 3;
  const double even =
      static_cast<double>(tile_count(problem, tile) * splits) / device.compute_units;
  const double on_unit = is_typical && even > kFewTiles ? even + kIdleTiles : std::ceil(even);
  const int sums = tile.m * tile.n * tile.slices / tile.threads();
  const bool has_runs = tile.depth == kPairs && !tile.matrices;
  const int64_t registers = accumulator_registers(tile) + kOtherRegisters;
  const int64_t room = device.unit_registers / (registers * tile.threads());
  const double resident = std::clamp(static_cast<double>(room), 1.0, on_unit);

  const Costs& costs = device.costs;
  const double multiplies = tile.m * tile.n *
                            (tile.cells() + (has_runs ? costs.run * tile.slices : 0)) /
                            Costs::kUnitMultiplies;
  double slowdown = (tile.depth == kQuads ? costs.dot : 1) +
                    costs.shared_load * (tile.thread_m + tile.thread_n) / sums;
  if (tile.matrices) slowdown = tile.depth == kScalars ? costs.float_mma : costs.mma;
  // An accumulator that leaves the rest less than half of the registers is spilled to memory.
  constexpr double kSpilled = 8;
  if (!tile.matrices && 2 * accumulator_registers(tile) > device.thread_registers)
    slowdown *= kSpilled;
  const int loads = (tile.m + tile.n) * tile.cells() * (tile.matrices ? 2 : 1);
  const double k_tile = (multiplies * slowdown + loads * costs.tile_load) * device.slowness();
  const double wave = std::max(resident * k_tile + costs.barrier, costs.least_k_tile) * k_tiles +
                      costs.gemm_start +
                      resident * tile.m * tile.n * costs.gemm_output * device.slowness();
  return wave * on_unit / resident + (splits > 1 ? costs.dispatch : 0);
}

// GEMV loads a value for every multiplication, so it suits problems with little to reuse.
double estimate_gemv(const GemmProblem& problem, const Capabilities& device) {
  return device.costs.gemm_start + static_cast<double>(output_count(problem)) *
                                       static_cast<double>(problem.k) * device.costs.gemv *
                                       device.slowness() / device.compute_units;
}

// How B is packed, if it is, and whether f16 factors may be multiplied in f16.
struct Weights {
  Packing packing;
  int64_t block = 1;
  bool is_exact = false;
};

std::vector<GemmTile> usable_tiles(DType dtype, const Weights& weights,
                                   const Capabilities& device) {
  const DType type = compute_type(dtype);
  const bool is_integer = weights.packing.is_integer;
  constexpr int kLeastCells = 16;
  std::vector<GemmTile> tiles;
  const auto add = [&](GemmTile tile, Depth depth) {
    tile.depth = depth;
    tile.k *= depth;
    const auto fits = [&] {
      return tile.threads() <= device.max_threads &&
             (tile.matrices ? MmaGemm::shared_bytes(tile) : TiledGemm::shared_bytes(tile, type)) <=
                 device.shared_bytes;
    };
    if (!tile.matrices) {
      if (tile.thread_m * tile.thread_n * size_of(type) > kMaxAccumulatorBytes) return;
      // For a small device, it does with less: fewer slices, one buffer, and a shorter K.
      if (tile.threads() > device.max_threads && tile.slices > 1) tile.slices /= 2;
      if (!fits()) tile.buffers = 1;
      if (!fits() && tile.cells() >= 2 * std::max(kLeastCells, kVec4 * tile.slices)) tile.k /= 2;
    }
    if (fits() && std::ranges::count(tiles, tile) == 0) tiles.push_back(tile);
  };
  // Dot products take so long that the largest tile saves nothing.
  for (const GemmTile& tile : std::span(kTiles).subspan(is_integer ? 1 : 0))
    add(tile, is_integer ? kQuads : kScalars);
  if (dtype == DType::f16 && device.pairs && !weights.is_exact) {
    for (const GemmTile& tile : kPairTiles) add(tile, kPairs);
  }
  // Matrix units have no room for the sums of A's rows, which weights with a zero point need.
  const bool has_matrices = is_integer ? device.byte_matrices && !weights.packing.has_zeros
                                       : dtype == DType::f16 && device.matrices;
  if (!has_matrices) return tiles;
  for (GemmTile tile : kMmaTiles) {
    tile.matrices = device.matrices;
    if (is_integer) tile.matrices.factors = DType::i8;
    for (int* size : {&tile.m, &tile.n, &tile.thread_m, &tile.thread_n})
      *size = *size * device.matrices.m / kUsualSide;
    // Two buffers leave one workgroup on a unit, which then idles while it unpacks weights.
    if (tile.buffers > 1 && weights.packing.bits > 0) continue;
    // Each thread loads at least one piece of each factor.
    if (tile.threads() <= std::min(tile.m, tile.n / kVec4) * tile.k / kVec4)
      add(tile, static_cast<Depth>(kWordBytes / size_of(tile.matrices.factors)));
  }
  return tiles;
}

// The best split of each tile that the device can hold, fastest first.
std::vector<GemmCandidate> rank_candidates(const GemmProblem& problem, const Weights& weights,
                                           const Capabilities& device, bool is_typical) {
  std::vector<GemmCandidate> candidates;
  for (const GemmTile& tile : usable_tiles(problem.operands[kA].dtype, weights, device)) {
    const int64_t k_tiles = ceil_div(problem.k, tile.k);
    GemmCandidate best{tile, 1, estimate(problem, tile, 1, device, is_typical)};
    for (const int64_t on_unit : {1, 2, 3, 4}) {
      const int64_t wanted = std::min(on_unit * device.compute_units / tile_count(problem, tile),
                                      problem.k / (kMinSplitK * (tile.matrices ? 1 : tile.depth)));
      if (wanted < 2) continue;
      const int64_t splits = ceil_div(k_tiles, ceil_div(k_tiles, wanted));
      const double cycles = estimate(problem, tile, splits, device, is_typical);
      if (cycles < best.cycles) best = {tile, splits, cycles};
    }
    candidates.push_back(best);
  }
  if (!problem.window) candidates.push_back({std::nullopt, 1, estimate_gemv(problem, device)});
  std::ranges::stable_sort(candidates, {}, &GemmCandidate::cycles);
  if (!device.keeps_kernels && !multiplies_at_least(problem, kWorthMma)) {
    std::ranges::stable_partition(candidates, [](const GemmCandidate& candidate) {
      return !candidate.tile || !candidate.tile->matrices;
    });
  }
  return candidates;
}

// The problem that stands for this one's class.
GemmProblem typical_of(GemmProblem problem, const Step& step, const Capabilities& device) {
  const bool has_open_rows =
      (step.output.open_axes & ((1 << (step.output.layout.rank() - 1)) - 1)) != 0;
  problem.batch = typical_space(problem.batch, has_open_rows && !problem.window, device);
  // On many rows a tile that leaves its last wave half empty costs more than another kernel does.
  constexpr int64_t kManyRows = 2048;
  const int64_t rows = problem.m.count();
  problem.m = typical_space(problem.m, has_open_rows, device);
  if (has_open_rows && rows > kManyRows) problem.m.shape.back() = power_above(rows);
  problem.n = typical_space(problem.n, is_open_from_end(step.output, 1), device);
  if (!problem.window && is_open_from_end(step.inputs[kA], 1)) problem.k = power_below(problem.k);
  return problem;
}

void offer_gemv(Planner& planner, const Step& step, const GemmProblem& problem) {
  // Walking along the rows of B reads it whole, and each element of A once for many lanes.
  constexpr int64_t kLeastRowLength = 8;
  const bool follows_b = problem.n.count() >= kLeastRowLength && problem.n.strides[kB][0] == 1;
  const Step sum = matmul_as_reduce(step);
  const int b = static_cast<int>(sum.prologue.operands.size()) - 1;
  offer_reduction(planner, sum, RowProblem(sum, follows_b ? std::optional(b) : std::nullopt),
                  "streamed ");
}

// WebGPU gains by it only where there is nothing to it, as in a split.
bool unrolls_epilogue(const GemmForm& form, const GemmTile& tile, const Capabilities& device) {
  constexpr size_t kLongEpilogue = 8;
  // The largest tile has no registers to spare, and would spill its sums inside the main loop.
  const bool is_crowded = !tile.matrices && tile.m * tile.n == kTiles[0].m * kTiles[0].n;
  return form.signature.epilogue.size() <=
         (is_crowded || !device.keeps_kernels ? 1 : kLongEpilogue);
}

std::string_view kind_of(const GemmTile& tile) {
  if (tile.matrices) return "matrices";
  if (tile.depth == kScalars) return "tile";
  return tile.depth == kPairs ? "pairs" : "quads";
}

void offer_tiled(Planner& planner, const Step& step, const GemmProblem& whole,
                 const GemmProblem& typical, const GemmTile& tile, int64_t splits,
                 const Weights& weights) {
  const bool is_split = splits > 1 || tile.slices > 1;
  if (!planner.offer(
          text("{} {}x{}x{} share={}x{} buffers={} {}", kind_of(tile), tile.m, tile.n, tile.k,
               tile.thread_m, tile.thread_n, tile.buffers,
               is_split ? text("slices={} splits={}", tile.slices, splits) : "unsplit"))) {
    return;
  }
  GemmProblem problem = whole;
  std::optional<Split> split_k;
  if (splits > 1) split_k = Split(step, Op::add, splits, {&problem.batch, &problem.m, &problem.n});
  const Step& gemm = split_k ? split_k->partial() : step;
  problem.operands = operands_of(gemm);
  const GemmArguments args{
      .operands = OperandArguments(gemm),
      .batch = SpaceArguments(problem.batch),
      .m = SpaceArguments(problem.m),
      .n = SpaceArguments(problem.n),
      .window = problem.window ? WindowArguments(*problem.window, step) : WindowArguments(),
      .k = problem.k,
      .k_strides = problem.k_strides,
      .inner_k = problem.is_planar ? problem.window->size.product() : problem.group_channels,
      .block_shift = log2_of(weights.block),
      .m_tiles = ceil_div(problem.m.count(), tile.m),
      .n_tiles = ceil_div(problem.n.count(), tile.n),
      .split_k = round_up(ceil_div(problem.k, splits), tile.k),
      .split_stride = split_k ? split_k->stride() : 0};
  const Grid grid{.workgroups = tile_count(problem, tile) * splits,
                  .slots = slots_of(problem.operands)};
  const GemmForm form(gemm, problem, tile, weights.packing, planner.device());
  const bool unrolls = unrolls_epilogue(form, tile, planner.device());
  if (tile.matrices) {
    // It is slow to compile, and on WebGPU loses nothing by fetching in one place.
    const bool is_kept = planner.device().keeps_kernels;
    planner.launch(MmaGemm{form, tile, unrolls && is_kept, is_kept}, args, grid);
  } else {
    planner.launch(TiledGemm{form, tile, unrolls}, args, grid);
  }
  if (split_k) split_k->launch_merge(planner, output_count(typical));
}

void offer_all(Planner& planner, const Step& step, const Weights& weights) {
  const GemmProblem problem(step);
  const GemmProblem typical = typical_of(problem, step, planner.device());
  std::vector<GemmCandidate> candidates =
      rank_candidates(typical, weights, planner.device(), step.output.open_axes != 0);
  for (const GemmCandidate& candidate : candidates) {
    if (candidate.tile) {
      offer_tiled(planner, step, problem, typical, *candidate.tile, candidate.splits, weights);
    } else if (weights.packing.bits == 0) {
      offer_gemv(planner, step, problem);
    }
    if (planner.has_accepted()) return;
  }
  std::erase_if(candidates, [](const GemmCandidate& candidate) { return !candidate.tile; });
  for (GemmCandidate& candidate : candidates)
    candidate.cycles = estimate(problem, *candidate.tile, 1, planner.device());
  std::ranges::stable_sort(candidates, {}, &GemmCandidate::cycles);
  for (const GemmCandidate& candidate : candidates)
    offer_tiled(planner, step, problem, typical, *candidate.tile, 1, weights);
}

}  // namespace

void plan_gemm(Planner& planner, const Step& step) {
  const auto* matmul = std::get_if<Matmul>(&step.primitive);
  offer_all(planner, step, {.packing = {}, .is_exact = matmul && matmul->is_exact});
}

// As a matmul or a convolution whose B has no strides, since the kernel finds its own way in it.
void plan_integer(Planner& planner, const Step& step) {
  const IntegerProblem problem(step);
  Step product = step;
  product.primitive = problem.window.rank() > 0 ? Primitive(Conv{problem.window}) : Matmul{};
  std::swap(product.inputs[IntegerProblem::kRowZeros], product.inputs[IntegerProblem::kPanels]);
  Layout& panels = product.inputs[kB].layout;
  panels = {{problem.k, problem.n.count()}, {0, 0}, panels.offset};
  Layout& zeros = product.inputs.back().layout;
  zeros = {step.output.layout.shape, zeros.strides + Sizes{0}, zeros.offset};
  offer_all(planner, product,
            {{.bits = CHAR_BIT, .has_zeros = !problem.is_centred, .is_integer = true}});
}

void offer_packed_gemm(Planner& planner, const Step& step) {
  const QuantisedProblem problem(step);
  offer_all(planner, packed_as_matmul(step), {{problem.bits, problem.has_zeros}, problem.block});
}

}  // namespace tilewright::gpu
