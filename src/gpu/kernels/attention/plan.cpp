// Chooses an attention kernel, its tile, and how many ways to split the keys, by estimating the
// time of each.
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/attention/attention.h"

namespace tilewright::gpu {

namespace {

constexpr auto kAttentionTiles = std::to_array<AttentionTile>({
    {.groups = 16, .group_size = 8, .group_queries = 4},
    {.groups = 16, .group_size = 8, .group_queries = 2},
    {.groups = 16, .group_size = 16, .group_queries = 2},
    {.groups = 16, .group_size = 16, .group_queries = 1},
    {.groups = 16, .group_size = 8, .group_queries = 1},
    {.groups = 16, .group_size = 4, .group_queries = 1},
});

constexpr auto kPairAttentionTiles = std::to_array<AttentionTile>({
    {.groups = 16, .group_size = 8, .group_queries = 4, .has_pairs = true},
    {.groups = 32, .group_size = 8, .group_queries = 4, .has_pairs = true},
    {.groups = 16, .group_size = 8, .group_queries = 2, .has_pairs = true},
    {.groups = 16, .group_size = 4, .group_queries = 2, .has_pairs = true},
    {.groups = 16, .group_size = 8, .group_queries = 1, .has_pairs = true},
});

// For heads so wide that the first tile of the two lists above does not fit.
constexpr auto kSlicedAttentionTiles = std::to_array<AttentionTile>({
    {.groups = 16, .group_size = 8, .group_queries = 4, .is_sliced = true},
    {.groups = 16, .group_size = 8, .group_queries = 2, .is_sliced = true},
    {.groups = 16, .group_size = 8, .group_queries = 1, .is_sliced = true},
});

std::vector<AttentionTile> usable_attention_tiles(const AttentionProblem& problem,
                                                  const AttentionForm& form,
                                                  const Capabilities& device) {
  constexpr int kMaxAccumulatorVec4s = 16;  // More would crowd a thread's registers.
  std::vector<AttentionTile> tiles;
  if (problem.rows.count() == 1) return tiles;
  const auto add = [&](const AttentionTile& tile) {
    const FlashAttention flash{form, tile};
    if (flash.shared_bytes() <= device.shared_bytes &&
        tile.groups * tile.group_size <= device.max_threads &&
        flash.thread_vec4s() * tile.group_queries <= kMaxAccumulatorVec4s)
      tiles.push_back(tile);
  };
  const auto add_kind = [&](std::span<const AttentionTile> whole) {
    std::ranges::for_each(whole, add);
    if (FlashAttention{form, whole[0]}.shared_bytes() <= device.shared_bytes) return;
    for (AttentionTile tile : kSlicedAttentionTiles) {
      tile.has_pairs = whole[0].has_pairs;
      add(tile);
    }
  };
  add_kind(kAttentionTiles);
  if (device.pairs && form.has_halves(kVectorHalves)) add_kind(kPairAttentionTiles);
  const MatrixShape& shape = device.matrices;
  if (!shape || shape.factors != DType::f16 || shape.lanes < shape.m ||
      !form.has_halves(std::max({shape.n, shape.k, shape.lanes / shape.m * kVec4})))
    return tiles;
  constexpr int kSubgroups = 4;
  for (const int thread_keys : {32, 16}) {
    const AttentionTile tile{.groups = kSubgroups * shape.m,
                             .group_size = shape.lanes / shape.m,
                             .group_queries = 1,
                             .thread_keys = thread_keys,
                             .matrices = shape};
    if (MmaAttention{form, tile}.shared_bytes() <= device.shared_bytes &&
        kSubgroups * shape.lanes <= device.max_threads &&
        form.vec4s(AttentionProblem::kValues) / tile.group_size <= kMaxAccumulatorVec4s)
      tiles.push_back(tile);
  }
  return tiles;
}

struct AttentionCandidate {
  std::optional<AttentionTile> tile;  // Absent for flash decoding.
  int threads;                        // Of that.
  int64_t splits = 1;
  double cycles = 0;

  int queries() const { return tile ? tile->queries() : 1; }
  int keys() const { return tile ? tile->keys() : threads; }
  // The most keys that a workgroup's queries see between them.
  int64_t reach(const AttentionProblem& problem) const {
    return problem.window > 0 ? std::min(problem.keys, problem.window + queries() - 1)
                              : problem.keys;
  }
};

// A thread's accumulator and scores, with the runs beside them if it has pairs, and its share of
// the tiles that are in flight.
int registers_of(const FlashAttention& flash) {
  const AttentionTile& tile = flash.tile;
  const int width = tile.is_sliced ? tile.group_size : flash.vectors(AttentionProblem::kValues);
  const int runs = tile.has_pairs ? static_cast<int>(ceil_div(width, tile.group_size)) : 0;
  constexpr int kOthers = 12;
  return kOthers + kVec4 * (tile.group_queries * (flash.thread_vec4s() + 1 + runs) +
                            2 * kVec4 * width / tile.groups);
}

// In cycles of a compute unit. A tile of keys takes the longer of its latency and its share of the
// arithmetic.
double estimate(const AttentionProblem& problem, const AttentionForm& form,
                const AttentionCandidate& candidate, const Capabilities& device) {
  const Costs& costs = device.costs;
  // A tile of f16 costs as much again as this many more keys and queries would, for its barriers
  // and its loads.
  constexpr double kTileKeys = 8;
  constexpr double kTileQueries = 24;
  constexpr double kSliced = 1.3;  // Q is loaded again for each tile, and the barriers are more.
  constexpr double kSpilled = 8;
  auto features = static_cast<double>(problem.head + problem.columns.count());
  const bool has_matrices = candidate.tile && candidate.tile->matrices;
  const bool is_narrow = has_matrices || (candidate.tile && candidate.tile->has_pairs);
  if (has_matrices) features *= costs.mma_attention;
  if (candidate.tile && candidate.tile->has_pairs) {
    // A row group that is wider than a row of V has idle threads.
    const int64_t width = int64_t{kVectorHalves} * candidate.tile->group_size;
    features = static_cast<double>(problem.head + round_up(problem.columns.count(), width)) *
               costs.pair_attention;
  }
  const int reuse = has_matrices ? 8 : (candidate.tile ? candidate.tile->group_queries : 1);
  const int64_t workgroups = problem.batch.count() * candidate.splits *
                             ceil_div(problem.rows.count(), candidate.queries());
  const auto on_unit = static_cast<double>(ceil_div(workgroups, device.compute_units));
  double slowdown = candidate.tile ? 1.2 + 3.6 / reuse : costs.decoding;
  if (candidate.tile && !has_matrices) {
    if (candidate.tile->is_sliced) slowdown *= kSliced;
    if (registers_of({form, *candidate.tile}) > device.thread_registers) slowdown *= kSpilled;
  }
  const double scores = (candidate.queries() + (is_narrow ? kTileQueries : 0)) *
                        (candidate.keys() + (is_narrow ? kTileKeys : 0));
  const double work = scores * (features + costs.score) / device.unit_multiplies * slowdown;
  const double latency = costs.key_tile_latency + features * (8 + 6 * reuse);
  const auto key_tiles = static_cast<double>(
      ceil_div(ceil_div(candidate.reach(problem), candidate.keys()), candidate.splits));
  return (key_tiles + 0.5) * std::max(latency + work * (on_unit - 1) / 2, work * on_unit) +
         (candidate.splits > 1 ? costs.attention_merge : 0);
}

AttentionArguments arguments_of(const Step& step, const AttentionProblem& problem,
                                const AttentionCandidate& candidate) {
  return {.operands = OperandArguments(step),
          .batch = SpaceArguments(problem.batch),
          .rows = SpaceArguments(problem.rows),
          .columns = SpaceArguments(problem.columns),
          .keys = problem.keys,
          .window = problem.window,
          .query_tiles = ceil_div(problem.rows.count(), candidate.queries()),
          .splits = candidate.splits,
          .split_keys =
              round_up(ceil_div(candidate.reach(problem), candidate.splits), candidate.keys())};
}

// It reads the splits' records, and takes over the step's epilogue.
void launch_merge(Planner& planner, const Step& step, const Operand& records,
                  AttentionProblem problem, const AttentionCandidate& candidate) {
  const int head_size = static_cast<int>(problem.columns.count());
  const int64_t queries = problem.batch.count() * problem.rows.count();
  const int64_t vec4s = ceil_div(head_size, kVec4);
  planner.reserve_scratch(queries * candidate.splits * (vec4s + 1) * kVectorBytes);
  const Step merge{.primitive = step.primitive,
                   .inputs = {records},
                   .epilogue = step.epilogue,
                   .output = step.output};
  const std::vector<Operand> operands = operands_of(merge);
  for (Space* space : {&problem.batch, &problem.rows, &problem.columns})
    space->strides.erase(space->strides.begin() + 1,
                         space->strides.end() - std::ssize(operands) + 1);
  const int lanes = alignment_of(head_size, kVec4);
  const Signature signature(merge, [&](int operand) {
    return access_for(operands[operand], operand, lanes, problem.columns,
                      {&problem.batch, &problem.rows});
  });
  planner.rename("merge");
  planner.launch(
      SplitKvMerge{.signature = signature,
                   .output = {.head_size = head_size,
                              .lanes = lanes,
                              .masked = std::get<Attention>(step.primitive).masked},
                   .batch_rank = problem.batch.rank()},
      arguments_of(merge, problem, candidate),
      {.workgroups = ceil_div(queries * vec4s, planner.threads()), .slots = slots_of(operands)});
}

void launch_attention(Planner& planner, const Step& step, const AttentionProblem& problem,
                      const AttentionCandidate& candidate) {
  const bool is_split = candidate.splits > 1;
  Step first = step;
  if (is_split) {
    first.epilogue = Formula::of_result(DType::f32);
    first.output = {kScratchSlot, DType::f32, {}};
  }
  const AttentionForm form(first, problem, planner.device(), is_split);
  const AttentionArguments args = arguments_of(first, problem, candidate);
  const Grid grid{.workgroups = problem.batch.count() * args.query_tiles * candidate.splits,
                  .slots = slots_of(operands_of(first))};
  if (candidate.tile && candidate.tile->matrices) {
    planner.launch(MmaAttention{form, *candidate.tile}, args, grid);
  } else if (candidate.tile) {
    planner.launch(FlashAttention{form, *candidate.tile}, args, grid);
  } else {
    planner.launch(FlashDecoding{form}, args, grid);
  }
  if (is_split) launch_merge(planner, step, first.output, problem, candidate);
}

std::vector<AttentionCandidate> rank_attention(const AttentionProblem& problem,
                                               const AttentionForm& form,
                                               const Capabilities& device) {
  // The splits' records must not outweigh the tensors themselves by much.
  constexpr int64_t kMaxRecords = 64 * kKiB;
  std::vector<AttentionCandidate> candidates;
  const auto add_splits_of = [&](AttentionCandidate candidate) {
    const int64_t key_tiles = ceil_div(candidate.reach(problem), candidate.keys());
    for (const int64_t wanted : {1, 2, 3, 4, 7, 16}) {
      candidate.splits = ceil_div(key_tiles, ceil_div(key_tiles, wanted));
      candidate.cycles = estimate(problem, form, candidate, device);
      if (candidate.splits == 1 ||
          problem.batch.count() * problem.rows.count() * candidate.splits <= kMaxRecords)
        candidates.push_back(candidate);
    }
  };
  for (const AttentionTile& tile : usable_attention_tiles(problem, form, device))
    add_splits_of({tile, device.threads()});
  add_splits_of({std::nullopt, device.threads()});
  std::ranges::stable_sort(candidates, {}, &AttentionCandidate::cycles);
  const int64_t scores = problem.batch.count() * problem.rows.count() * problem.keys;
  if (!device.keeps_kernels && scores < kWorthMma / (problem.head + problem.columns.count())) {
    std::ranges::stable_partition(candidates, [](const AttentionCandidate& candidate) {
      return !candidate.tile || !candidate.tile->matrices;
    });
  }
  return candidates;
}

std::string name_of(const AttentionTile& tile) {
  const char* kind = tile.has_pairs ? "pairs" : "tile";
  return text("{}{} {}x{} share={}", tile.is_sliced ? "sliced " : "",
              tile.matrices ? "matrices" : kind, tile.queries(), tile.keys(), tile.group_queries);
}

}  // namespace

void plan_attention(Planner& planner, const Step& step) {
  const Capabilities& device = planner.device();
  const AttentionProblem problem(step);
  const AttentionForm form(step, problem, device, false);
  std::vector<AttentionCandidate> candidates = rank_attention(problem, form, device);
  // The class of open sizes decides the kernels, and the sizes themselves the number of splits.
  const Operand& keys = step.inputs[AttentionProblem::kKeys];
  if ((step.output.open_axes | keys.open_axes) != 0) {
    AttentionProblem typical = problem;
    typical.batch = typical_space(
        problem.batch, (step.output.open_axes & ((1 << (step.output.layout.rank() - 2)) - 1)) != 0,
        device);
    typical.rows = typical_space(problem.rows, is_open_from_end(step.output, 2), device);
    if (is_open_from_end(keys, 2))
      typical.keys = typical_size(std::max<int64_t>(problem.keys, kWarp), device);
    const AttentionCandidate usual = rank_attention(typical, form, device).front();
    candidates.push_back(usual);
    std::ranges::stable_partition(candidates, [&](const AttentionCandidate& candidate) {
      return candidate.tile == usual.tile && (candidate.splits > 1) == (usual.splits > 1);
    });
  }
  for (const AttentionCandidate& candidate : candidates) {
    const std::string kind = candidate.tile ? name_of(*candidate.tile) : "single";
    if (planner.offer(text("{} splits={}", kind, candidate.splits)))
      return launch_attention(planner, step, problem, candidate);
  }
}

}  // namespace tilewright::gpu
