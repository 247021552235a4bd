// The two attention kernels, and the choice between them.
#include "gpu/kernels/attention.h"

#include "core/arithmetic.h"
#include "core/text.h"

namespace tilewright::gpu {

namespace {

using enum AttentionProblem::Input;
constexpr DType kF32 = DType::f32;

Val add_dot(Val sum, const Vals& a, const Vals& b) {
  for (int lane = 0; lane < 4; ++lane) sum = multiply_add(a[lane], b[lane], sum);
  return sum;
}

// A workgroup to each query, for decoding. A thread scores one key, and then sums four columns over
// its share of the keys.
struct SingleKernel {
  static constexpr auto kName = "attention_single";
  using Arguments = AttentionArguments;

  AttentionForm form;

  auto operator<=>(const SingleKernel&) const = default;

  void generate(Builder& k, const Arguments& arguments) const {
    const AttentionPart part(k, form, 1, arguments);
    const Memory weights = k.shared(int64_t{kThreads} * 4);
    const Team sharers{kThreads, kThreads / static_cast<int>(power_above(form.quads(kValues))),
                       true, 4, form.subgroups};
    const Val quad = sharers.row_in_workgroup(k);
    const Val end = part.end_of(0);
    TeamFold everyone(k, {kThreads, kThreads, false, 1, form.subgroups});
    const RunningSoftmax softmax(k, 4);
    k.loop(part.begin(), end, kThreads, [&](Val first) {
      const Val key = min(first + k.thread(), end - 1);
      Val product = k.literal(0.0, kF32);
      for (int i = 0; i < form.quads(kKeys); ++i)
        product = add_dot(product, part.read_query(0, i), part.read(kKeys, key, i));
      k.barrier();
      write_elements(
          weights, kF32, k.thread(),
          softmax.weigh(everyone, {part.score(0, key, product)}, {first + k.thread() < end}));
      k.barrier();
      for (int i = 0; i < kThreads; i += sharers.size) {
        const Val own = sharers.member(k) + i;
        softmax.add(0, read_elements(weights, kF32, own, 1)[0],
                    part.read(kValues, min(first + own, end - 1), quad));
      }
    });
    k.barrier();
    const Val total = softmax.total(everyone);
    const Vals sums = TeamFold(k, sharers)(softmax.sums(0), std::plus<>());
    k.when(equal(sharers.member(k), 0), [&] { part.finish(0, quad, sums, softmax.peak(), total); });
  }
};

// Teams that each take a few queries. A member scores four keys of each stretch, and sums some of
// the columns.
struct Tiling {
  int teams, team_size, team_rows;

  int rows() const { return teams * team_rows; }
  int keys() const { return 4 * team_size; }
  auto operator<=>(const Tiling&) const = default;
};

// Rows of an input in workgroup memory. An odd pitch keeps neighbouring rows on different banks.
class StagedRows {
 public:
  static int64_t bytes(int rows, int quads) { return int64_t{rows} * (quads | 1) * kVectorBytes; }

  StagedRows(Builder& k, int rows, int quads)
      : k_(k), rows_(rows), quads_(quads), shared_(k.shared(bytes(rows, quads))) {}

  void fetch(const std::function<Vals(Val row, Val quad)>& read) {
    fetched_.clear();
    for (int first = 0; first < rows_ * quads_; first += k_.threads()) {
      const Val piece = k_.thread() + first;
      fetched_.emplace_back(piece, read(piece / quads_, piece % quads_));
    }
  }
  void store() const {
    for (const auto& [piece, values] : fetched_)
      k_.when(rows_ * quads_ % k_.threads() == 0 ? 1 : piece < rows_ * quads_,
              [&] { put(piece / quads_, piece % quads_, values); });
  }
  void put(Val row, Val quad, const Vals& values) const {
    write_elements(shared_, kF32, (row * (quads_ | 1) + quad) * 4, values);
  }
  Vals get(Val row, Val quad) const {
    return read_elements(shared_, kF32, (row * (quads_ | 1) + quad) * 4, 4);
  }

 private:
  Builder& k_;
  int rows_, quads_;
  Memory shared_;
  std::vector<std::pair<Val, Vals>> fetched_;
};

struct TiledKernel {
  static constexpr auto kName = "attention";
  using Arguments = AttentionArguments;

  AttentionForm form;
  Tiling tiling;

  auto operator<=>(const TiledKernel&) const = default;

  int64_t shared_bytes() const {
    return StagedRows::bytes(tiling.rows() + tiling.keys(), form.quads(kKeys)) +
           StagedRows::bytes(tiling.keys(), form.quads(kValues)) +
           StagedRows::bytes(tiling.rows(), tiling.team_size) +
           int64_t{4} * tiling.teams * tiling.team_size;
  }
  int member_quads() const {
    return static_cast<int>(ceil_div(form.quads(kValues), tiling.team_size));
  }

  void generate(Builder& k, const Arguments& arguments) const {
    const Team team{tiling.teams * tiling.team_size, tiling.team_size, false, 1, form.subgroups};
    k.set_threads(team.threads);
    const AttentionPart part(k, form, tiling.rows(), arguments);
    StagedRows queries(k, tiling.rows(), form.quads(kQueries));
    StagedRows keys(k, tiling.keys(), form.quads(kKeys));
    StagedRows values(k, tiling.keys(), form.quads(kValues));
    const StagedRows weights(k, tiling.rows(), team.size);
    TeamFold fold(k, team);
    const Val member = team.member(k);
    Vals rows;
    Vals ends;
    std::vector<RunningSoftmax> softmaxes;
    for (int i = 0; i < tiling.team_rows; ++i) {
      ends.push_back(part.end_of(rows.emplace_back(team.row_in_workgroup(k) + i * tiling.teams)));
      softmaxes.emplace_back(k, 4 * member_quads());
    }
    const Val end = part.end_of(tiling.rows() - 1);
    // Keys past the end repeat the last, since what lies there may not be numbers.
    const Val last = max(end, 1) - 1;
    const auto fetch = [&](Val first) {
      keys.fetch([&](Val row, Val quad) { return part.read(kKeys, min(first + row, last), quad); });
      values.fetch(
          [&](Val row, Val quad) { return part.read(kValues, min(first + row, last), quad); });
    };
    const auto store = [&] {
      keys.store();
      values.store();
      k.barrier();
    };

    queries.fetch([&](Val row, Val quad) { return part.read_query(row, quad); });
    fetch(part.begin());
    queries.store();
    store();
    k.loop(part.begin(), end, tiling.keys(), [&](Val first) {
      fetch(first + tiling.keys());
      const std::vector<Variable> products = multiply(k, queries, keys, rows, member);
      for (size_t i = 0; i < rows.size(); ++i) {
        Vals scores;
        Vals inside;
        for (int j = 0; j < 4; ++j) {
          const Val key = first + member + j * team.size;
          scores.push_back(part.score(rows[i], min(key, last), products[4 * i + j].get()));
          inside.push_back(key < ends[i]);
        }
        weights.put(rows[i], member, softmaxes[i].weigh(fold, scores, inside));
      }
      k.barrier();
      k.loop(0, team.size, 2, [&](Val pair) {
        for (const Val& other : {pair, pair + 1}) {
          std::vector<Vals> theirs;
          for (const Val& row : rows) theirs.push_back(weights.get(row, other));
          for (int j = 0; j < 4 * member_quads(); ++j) {
            const Vals value = values.get(other + j % 4 * team.size,
                                          min(member + j / 4 * team.size, form.quads(kValues) - 1));
            for (size_t i = 0; i < rows.size(); ++i)
              softmaxes[i].add(j / 4, theirs[i][j % 4], value);
          }
        }
      });
      k.barrier();
      store();
    });
    for (size_t i = 0; i < rows.size(); ++i) {
      const Val total = softmaxes[i].total(fold);
      for (int quad = 0; quad < member_quads(); ++quad)
        part.finish(rows[i], member + quad * team.size, softmaxes[i].sums(quad),
                    softmaxes[i].peak(), total);
    }
  }

  // Of each of the team's queries with each of the member's four keys.
  std::vector<Variable> multiply(Builder& k, const StagedRows& queries, const StagedRows& keys,
                                 const Vals& rows, Val member) const {
    std::vector<Variable> products;
    for (size_t i = 0; i < 4 * rows.size(); ++i) products.emplace_back(k.literal(0.0, kF32));
    const int unroll = alignment_of(form.quads(kKeys), 4);
    k.loop(0, form.quads(kKeys), unroll, [&](Val first) {
      for (int quad = 0; quad < unroll; ++quad) {
        std::vector<Vals> own;
        for (int j = 0; j < 4; ++j)
          own.push_back(keys.get(member + j * tiling.team_size, first + quad));
        for (size_t i = 0; i < rows.size(); ++i) {
          const Vals query = queries.get(rows[i], first + quad);
          for (int j = 0; j < 4; ++j)
            products[4 * i + j].set(add_dot(products[4 * i + j].get(), query, own[j]));
        }
      }
    });
    return products;
  }
};

constexpr auto kTilings = std::to_array<Tiling>(
    {{16, 8, 4}, {16, 8, 2}, {16, 16, 2}, {16, 16, 1}, {16, 8, 1}, {16, 4, 1}});

// A tiling, or a workgroup to each query.
struct AttentionWay {
  std::optional<Tiling> tiling;
  int64_t splits;
  double cycles = 0;

  int rows() const { return tiling ? tiling->rows() : 1; }
  int keys() const { return tiling ? tiling->keys() : kThreads; }
};

// In cycles of a typical compute unit. A stretch of keys takes the longer of its latency and its
// share of the arithmetic.
double estimate(const AttentionProblem& problem, const AttentionWay& way,
                const Capabilities& device) {
  constexpr double kMergeCycles = 7000;
  const auto features = static_cast<double>(problem.head + problem.columns.count());
  const int share = way.tiling ? way.tiling->team_rows : 1;
  const auto on_unit = static_cast<double>(
      ceil_div(problem.batch.count() * ceil_div(problem.rows.count(), way.rows()) * way.splits,
               device.compute_units));
  const double work =
      way.rows() * way.keys() * (features + 24) / 128 * (way.tiling ? 1.2 + 3.6 / share : 24);
  const double latency = 1500 + features * (8 + 6 * share);
  const auto stretches =
      static_cast<double>(ceil_div(ceil_div(problem.keys, way.keys()), way.splits));
  return (stretches + 0.5) * std::max(latency + work * (on_unit - 1) / 2, work * on_unit) +
         (way.splits > 1 ? kMergeCycles : 0);
}

void launch(Planner& planner, const Step& step, const AttentionWay& way) {
  Step first = step;
  const AttentionProblem whole(step);
  const int width = static_cast<int>(whole.columns.count());
  const int64_t queries = whole.batch.count() * whole.rows.count();
  if (way.splits > 1) {
    first.epilogue = Formula::of_result(kF32);
    first.output = {kScratchSlot, kF32, {}};
    planner.reserve_scratch(queries * way.splits * (ceil_div(width, 4) + 1) * kVectorBytes);
  }
  AttentionProblem problem = whole;
  const int64_t tiles = ceil_div(whole.rows.count(), way.rows());
  const auto arguments_of = [&](const Step& launched) {
    return AttentionArguments{OperandArguments(launched),
                              SpaceArguments(problem.batch),
                              SpaceArguments(problem.rows),
                              SpaceArguments(problem.columns),
                              whole.keys,
                              tiles,
                              way.splits,
                              round_up(ceil_div(whole.keys, way.splits), way.keys())};
  };
  const AttentionForm form(first, whole, planner.device(), way.splits > 1);
  const int64_t workgroups = whole.batch.count() * tiles * way.splits;
  if (way.tiling) {
    planner.launch(TiledKernel{form, *way.tiling}, arguments_of(first),
                   slots_of(operands_of(first)), workgroups);
  } else {
    planner.launch(SingleKernel{form}, arguments_of(first), slots_of(operands_of(first)),
                   workgroups);
  }
  if (way.splits == 1) return;

  const Step second{.primitive = step.primitive,
                    .inputs = {first.output},
                    .epilogue = step.epilogue,
                    .output = step.output};
  const std::vector<Operand> operands = operands_of(second);
  for (Space* space : {&problem.batch, &problem.rows, &problem.columns})
    space->strides.erase(space->strides.begin() + 1,
                         space->strides.end() - std::ssize(operands) + 1);
  const int lanes = alignment_of(width, 4);
  const Signature signature(second, [&](int operand) {
    return access_for(operands[operand], operand, lanes, problem.columns,
                      {&problem.batch, &problem.rows});
  });
  planner.rename("merge");
  planner.launch(AttentionMerge{signature, width, lanes, form.batch_rank, form.masked},
                 arguments_of(second), slots_of(operands),
                 ceil_div(queries * ceil_div(width, 4), kThreads));
}

}  // namespace

void plan_attention(Planner& planner, const Step& step) {
  // A split's records must not outweigh the tensors themselves by much.
  constexpr int64_t kMaxRecords = 64 * kKiB;
  const AttentionProblem problem(step);
  const AttentionForm form(step, problem, planner.device(), false);
  std::vector<AttentionWay> candidates;
  const auto add = [&](AttentionWay way) {
    const int64_t stretches = ceil_div(problem.keys, way.keys());
    for (const int64_t wanted : {1, 2, 3, 4, 7, 16}) {
      way.splits = ceil_div(stretches, ceil_div(stretches, wanted));
      way.cycles = estimate(problem, way, planner.device());
      if (way.splits == 1 ||
          problem.batch.count() * problem.rows.count() * way.splits <= kMaxRecords)
        candidates.push_back(way);
    }
  };
  for (const Tiling& tiling : kTilings) {
    const TiledKernel kernel{form, tiling};
    if (kernel.shared_bytes() <= planner.device().shared_bytes &&
        kernel.member_quads() * tiling.team_rows <= 16 && problem.rows.count() > 1)
      add({tiling, 1});
  }
  add({std::nullopt, 1});
  std::ranges::stable_sort(candidates, {}, &AttentionWay::cycles);
  for (const AttentionWay& way : candidates) {
    const std::string kind =
        way.tiling ? text("tile {}x{} share={}", way.rows(), way.keys(), way.tiling->team_rows)
                   : "single";
    if (planner.offer(text("{} splits={}", kind, way.splits))) launch(planner, step, way);
  }
}

}  // namespace tilewright::gpu
