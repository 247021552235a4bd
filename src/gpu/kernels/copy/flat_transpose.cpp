// The flat transpose, for any permutation and alignment whose two sides are contiguous along
// different axes.
//
// The axes along which the source is contiguous are flattened into one index s, and those of the
// target into t. That leaves a batch of matrices, whose tiles are full whatever the axes' sizes.
// Threads move units: a word, or one element if that is wider.
//
//   tables = where each of the tile's rows starts, on both sides; barrier
//   block = a unit along s from each of a unit's worth of rows, shifted to start at a word's edge
//   shared[s, t] = block, transposed in registers; barrier
//   store each row of shared, shifted back to the edges of the target's words
//
// A store of part of a sector costs a read, and one of part of a word an atomic. So each row of the
// target is cut at its own aligned places, and a tile loads a halo along t to reach back to them.
#include <cmath>

#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/copy/box_layout.h"
#include "gpu/kernels/copy/copy.h"

namespace tilewright::gpu {

namespace {

struct FlatTranspose {
  static constexpr auto kName = "transpose_flat";
  // Each pair is by kSource and kTarget.
  struct Arguments {
    SpaceArguments tiles;  // With both sides' offsets, and then the first s and t.
    std::array<SpaceArguments, 2> flattened;
    std::array<int64_t, 2> offsets;
  };

  int bytes, threads;
  int across, down;  // The units of a tile along s, and along t with the halo.
  int alignment;     // Of the target's cuts, in units. It is 0 if every row starts on one.
  bool is_source_aligned, has_whole_units;
  std::array<int, 3> ranks;  // Of the two flattened indices, and of the tiles.

  auto operator<=>(const FlatTranspose&) const = default;

  int unit() const { return unit_bytes(bytes); }
  int in_unit() const { return unit() / bytes; }
  // The threads of a warp then store to different banks.
  int pitch() const { return down + std::max(kBankBytes / unit() / across, 1); }
  int64_t tile_bytes() const {
    return round_up(int64_t{across} * in_unit() * pitch() * unit(), kVectorBytes);
  }
  int64_t table_bytes() const { return int64_t{across + down} * in_unit() * kWordBytes; }

  void generate(Builder& kernel, const Arguments& args) const {
    kernel.set_threads(threads);
    const Memory source = kernel.input();
    const Memory target = kernel.output();
    const Memory shared = kernel.shared(tile_bytes());
    const Memory starts = kernel.shared(table_bytes());
    const Point tile(kernel, args.tiles, ranks[2], kernel.workgroup());
    const Val first_s = tile.offset(2);
    const Val first_t = tile.offset(3);
    const Val s_left = kernel.argument(args.flattened[kSource].count) - first_s;
    const Val t_count = kernel.argument(args.flattened[kTarget].count);
    const int w = in_unit();
    const int halo = alignment * w;

    // Rows past an edge repeat the nearest.
    const auto fill_table = [&](int side, int place, int rows, Val along, const auto& index_of) {
      for (int first = 0; first < rows; first += threads) {
        const Val row = kernel.thread() + first;
        kernel.when(rows < threads ? row < rows : 1, [&] {
          const Point point(kernel, args.flattened[1 - side], ranks[1 - side], index_of(row));
          starts.store(row + place, kWordBytes,
                       Vals{kernel.argument(args.offsets[side]) + tile.offset(side) +
                            point.offset(side) + along});
        });
      }
    };
    fill_table(kSource, 0, down * w, first_s,
               [&](Val row) { return min(max(first_t + row, halo) - halo, t_count - 1); });
    fill_table(kTarget, down * w, across * w, first_t,
               [&](Val row) { return first_s + min(row, s_left - 1); });
    kernel.barrier();

    const Val x = kernel.thread() % across;
    std::vector<std::vector<Vals>> blocks;
    for (int first = 0; first < down; first += threads / across) {
      blocks.emplace_back();
      for (int row = 0; row < w; ++row) {
        const Val start = starts.load((kernel.thread() / across + first) * w + row, kWordBytes)[0];
        const Val place = start + min(x * w, s_left - 1);
        Vals words = source.load(place / w, unit());
        if (!is_source_aligned) {
          const Val next = source.load((start + min(x * w + (w - 1), s_left - 1)) / w, unit())[0];
          words = {funnel(words[0], next, place % w * (CHAR_BIT * bytes))};
        }
        blocks.back().push_back(words);
      }
    }
    for (Val y = kernel.thread() / across; const std::vector<Vals>& block : blocks) {
      for (Val row = x; const Vals& words : transpose_in_registers(block, bytes)) {
        shared.store(row * pitch() + y, unit(), words);
        row = row + across;
      }
      y = y + threads / across;
    }
    kernel.barrier();

    // Here t counts from the start of the first tile's halo.
    const Val end = t_count + halo;
    // A thread stores a few units of a row, for which it works out once where that starts.
    const int row_threads = std::max({down / 4, kSectorBytes / unit(), threads / (across * w)});
    for (int first = 0; first < across * w; first += threads / row_threads) {
      const Val row = kernel.thread() / row_threads + first;
      const Val s = row % across * w + row / across;
      const Val start = starts.load(s + down * w, kWordBytes)[0];
      const Val skew = halo > 0 ? start % halo : 0;
      const Val first_u = kernel.thread() % row_threads;
      const Val in_tile = first_u * w + halo - skew;
      const Val first_place = row * pitch() + in_tile / w;
      const Val first_index = (start - skew) / w + first_u;
      const Val row_end = select(s < s_left, end, 0);
      for (int u = 0; u < down - alignment; u += row_threads) {
        const Val t = first_t + in_tile + u * w;
        const Val has_begun = u * w < halo ? halo < t + w : 1;
        const Val is_own = u + row_threads > down - alignment ? first_u < down - alignment - u : 1;
        kernel.when(is_own && has_begun && t < row_end, [&] {
          Vals words = shared.load(first_place + u, unit());
          if (w > 1 && halo > 0)
            words = {funnel(words[0], shared.load(first_place + (u + 1), unit())[0],
                            in_tile % w * (CHAR_BIT * bytes))};
          const Val is_whole = has_whole_units ? 1 : (u * w < halo ? halo <= t : 1) && t + w <= end;
          kernel.when(is_whole, [&] { target.store(first_index + u, unit(), words); });
          kernel.when(!is_whole, [&] {
            const int bits = CHAR_BIT * bytes;
            target.store_masked(first_index + u, words[0],
                                kWholeWord << (max(t, halo) - t) * bits &
                                    kWholeWord >> (max(t + w, end) - end) * bits);
          });
        });
      }
    }
  }
};

// The first few axes along which that side is contiguous, outermost first.
std::vector<Dims> contiguous_runs(const Space& space, int side) {
  std::vector<Dims> runs;
  for (Dims axes; axes.size() < space.rank();) {
    const Dims& strides = space.strides[side];
    const auto next = std::ranges::find(strides, space.shape.select(axes).product());
    if (next == strides.end()) break;
    runs.push_back(axes = Dims{next - strides.begin()} + axes);
  }
  return runs;
}

struct FlatCandidate {
  FlatTranspose kernel;
  std::array<Dims, 2> axes;
  std::array<int64_t, 2> tiles;
};

// The lowest bits in which the starts of that side's rows may differ from 0.
int64_t row_bits(const CopyProblem& problem, const Dims& axes, int side) {
  int64_t bits = problem.offsets[side];
  for (int axis = 0; axis < problem.space.rank(); ++axis)
    bits |= axes.contains(axis) ? 0 : problem.space.strides[side][axis];
  return bits;
}

// By merit, falling.
std::multimap<double, FlatCandidate, std::greater<>> rank_flat(const Planner& planner,
                                                               const Step& step,
                                                               const CopyProblem& problem,
                                                               int thread_bytes) {
  if (planner.has_accepted() || !has_narrow_indices(step)) return {};
  const int threads = planner.threads();
  const int unit = unit_bytes(problem.bytes);
  const int w = unit / problem.bytes;
  // What the ends of a run waste, in bytes.
  const double source_ends = problem.bytes == 1 ? 48 : 32;
  const double target_ends = problem.bytes == 1 ? 32 : 48;
  std::multimap<double, FlatCandidate, std::greater<>> candidates;
  for (const Dims& s_axes : contiguous_runs(problem.space, kSource)) {
    for (const Dims& t_axes : contiguous_runs(problem.space, kTarget)) {
      if (std::ranges::any_of(s_axes, [&](int64_t axis) { return t_axes.contains(axis); })) break;
      const int64_t s = problem.space.shape.select(s_axes).product();
      const int64_t t = problem.space.shape.select(t_axes).product();
      const int64_t target_bits = row_bits(problem, t_axes, kTarget);
      for (int down = 2 * kSectorBytes / unit; down <= threads; down *= 2) {
        const int across = threads * thread_bytes / (down * w * unit);
        if (across < 1 || across > threads) continue;
        // One tile takes a short row whole. For bytes, a halo costs more than parts of sectors do,
        // where rows start on words.
        const bool is_shifted = problem.bytes > 1 || target_bits % w != 0;
        int alignment = is_shifted && t > int64_t{down - 1} * w ? kSectorBytes / unit : 1;
        if (target_bits % (int64_t{alignment} * w) == 0) alignment = 0;
        const FlatTranspose kernel{problem.bytes,
                                   threads,
                                   across,
                                   down,
                                   alignment,
                                   row_bits(problem, s_axes, kSource) % w == 0,
                                   (target_bits | t) % w == 0,
                                   {s_axes.size(), t_axes.size(),
                                    problem.space.rank() - s_axes.size() - t_axes.size() + 2}};
        if (kernel.tile_bytes() + kernel.table_bytes() > planner.device().shared_bytes) continue;
        const std::array tiles = {
            ceil_div(s, across * w),
            ceil_div(t + std::max(alignment * w - 1, 0), (down - alignment) * w)};
        const auto s_bytes = static_cast<double>(s * problem.bytes) / static_cast<double>(tiles[0]);
        const auto t_bytes = static_cast<double>(t * problem.bytes) / static_cast<double>(tiles[1]);
        const double coverage = s_bytes / (across * unit) * t_bytes / (down * unit);
        candidates.insert(
            {std::sqrt(coverage) / (1 + source_ends / s_bytes + target_ends / t_bytes),
             {kernel, {s_axes, t_axes}, tiles}});
      }
    }
  }
  return candidates;
}

void offer_flat(Planner& planner, const Step& step, const CopyProblem& problem,
                const FlatCandidate& candidate) {
  const auto& [kernel, axes, counts] = candidate;
  if (!planner.offer(text("flat {}x{} align={} axes={}+{}", kernel.across, kernel.down,
                          kernel.alignment, kernel.ranks[0], kernel.ranks[1])))
    return;
  Dims batch;
  for (int axis = 0; axis < problem.space.rank(); ++axis) {
    if (!axes[kSource].contains(axis) && !axes[kTarget].contains(axis)) batch.push_back(axis);
  }
  Space tiles = problem.space.select(batch);
  tiles.strides.resize(4, Dims::filled(batch.size(), 0));
  // Neighbours both ways share sectors, and meet in the cache if the shorter way is the inner.
  const int inner = counts[kSource] < counts[kTarget] ? kSource : kTarget;
  for (const int side : {1 - inner, inner}) {
    tiles.shape.push_back(counts[side]);
    for (Dims& strides : tiles.strides) strides.push_back(0);
    tiles.strides[2 + side].back() =
        int64_t{side == kSource ? kernel.across : kernel.down - kernel.alignment} *
        kernel.in_unit();
  }
  planner.launch(kernel,
                 {SpaceArguments(tiles),
                  {SpaceArguments(problem.space.select(axes[kSource])),
                   SpaceArguments(problem.space.select(axes[kTarget]))},
                  problem.offsets},
                 {.workgroups = tiles.count(), .slots = {step.inputs[0].slot, step.output.slot}});
}

}  // namespace

void offer_good_flat(Planner& planner, const Step& step, const CopyProblem& problem) {
  constexpr double kGoodMerit = 0.25;
  // A box joins shorter rows of the target, where they follow each other.
  constexpr int64_t kLeastRowBytes = 128;
  for (const auto& [merit, candidate] : rank_flat(planner, step, problem, kUsualThreadBytes)) {
    const int64_t row = problem.space.shape.select(candidate.axes[kTarget]).product();
    if (merit >= kGoodMerit && row * problem.bytes >= kLeastRowBytes)
      return offer_flat(planner, step, problem, candidate);
  }
}

void offer_flats(Planner& planner, const Step& step, const CopyProblem& problem, int thread_bytes,
                 int count) {
  for (const auto& ranked : rank_flat(planner, step, problem, thread_bytes)) {
    if (count-- == 0) return;
    offer_flat(planner, step, problem, ranked.second);
  }
}

}  // namespace tilewright::gpu
