// Flash attention: O = epilogue(softmax(prologue(Q Kᵀ)) V), with no score matrix in global memory.
//
// A workgroup owns a tile of queries of one head, and keeps it in workgroup memory beside the
// current tiles of K and V. A row group owns a few of those queries. Each of its threads scores
// four keys of a tile against them, and keeps some columns of their rows of O in registers.
//
//   Q_shared = the tile of queries
//   for each tile of keys, from the first to the last that any of these queries sees:
//     prefetch the next tiles of K and V into registers
//     S = prologue(Q_shared K_sharedᵀ)         this thread's queries by its four keys
//     P_shared = softmax.update(S); barrier    rescales acc if the max has grown
//     acc += P_shared V_shared; barrier        this thread's queries by its columns
//     commit the prefetched tiles; barrier
//   O = epilogue(acc / sum)
//
// With pairs of f16, both products add short runs in f16, and those in f32. A thread does its part
// of a tile again in f32 if a run of P V overflows, or if a score is so large that f16 would lose
// what tells it from the others.
//
// Where wide heads leave no room for those tiles, they are sliced. The slices of Q and K take turns
// in workgroup memory while S is summed, and then those of V, each for one vector of every thread.
//
// A long run of keys may also be split between workgroups. See split_kv.cpp.
#include "core/arithmetic.h"
#include "gpu/kernels/attention/attention.h"

namespace tilewright::gpu {

using enum AttentionProblem::Input;

namespace {

constexpr int kThreadKeys = kVec4;

// What one thread owns. Its keys, and its vectors of O, are interleaved with those of its row
// group.
struct ThreadShare {
  Val rank;
  int group_size;
  Vals queries = {}, window_starts = {}, end_keys = {};
  std::vector<OnlineSoftmax> softmaxes = {};  // One for each query.

  Val key(int number) const { return rank + number * group_size; }
  Val vector(int number) const { return rank + number * group_size; }
};

// The cells of a vector, with each pair as two f32.
Vals widened(const Vals& cells) {
  Vals values;
  for (const Val& cell : cells) {
    for (int place = 0; place < (cell.type == kPair ? 2 : 1); ++place)
      values.push_back(cell.type == kPair ? half_of(cell, place) : cell);
  }
  return values;
}

// Adds some vectors' worth of Q Kᵀ to `dots`, which are [query][key] of the thread's share.
void add_q_k(const std::vector<Variable>& dots, const ThreadShare& own, const SharedTile& q,
             const SharedTile& k, Val first, int vectors) {
  Vals sums = values_of(dots);
  const auto as_sums = [&](const Vals& cells) {
    return sums[0].type == kPair ? cells : widened(cells);
  };
  for (int vector = 0; vector < vectors; ++vector) {
    std::vector<Vals> keys;
    for (int j = 0; j < kThreadKeys; ++j)
      keys.push_back(as_sums(k.get(own.key(j), first + vector)));
    for (size_t i = 0; i < own.queries.size(); ++i) {
      const Vals query = as_sums(q.get(own.queries[i], first + vector));
      for (int j = 0; j < kThreadKeys; ++j) {
        Val& sum = sums[i * kThreadKeys + j];
        for (size_t lane = 0; lane < query.size(); ++lane)
          sum = multiply_add(query[lane], keys[j][lane], sum);
      }
    }
  }
  for (size_t i = 0; i < dots.size(); ++i) dots[i].set(sums[i]);
}

std::vector<Variable> multiply_q_k(Builder& kernel, const ThreadShare& own, const SharedTile& q,
                                   const SharedTile& k, int vectors, bool has_pairs) {
  constexpr int kRunVectors = 4;
  constexpr float kCoarseScore = 512;
  const int64_t count = std::ssize(own.queries) * kThreadKeys;
  std::vector<Variable> dots = zeroed(kernel, count, DType::f32);
  const int run = alignment_of(vectors, kRunVectors);
  const int unroll = kernel.unrolled(1, run);
  kernel.loop(0, vectors, has_pairs ? run : unroll, [&](Val first) {
    if (!has_pairs) return add_q_k(dots, own, q, k, first, unroll);
    const std::vector<Variable> runs = zeroed(kernel, count, kPair);
    const auto add_from = [&](Val done) { add_q_k(runs, own, q, k, first + done, unroll); };
    unroll == run ? add_from(0) : kernel.loop(0, run, unroll, add_from);
    for (int64_t i = 0; i < count; ++i) dots[i].set(dots[i].get() + pair_sum(runs[i].get()));
  });
  kernel.when(has_pairs ? any_reaches(values_of(dots), kCoarseScore) : 0, [&] {
    for (const Variable& dot : dots) dot.set(0);
    kernel.loop(0, vectors, 1, [&](Val vector) { add_q_k(dots, own, q, k, vector, 1); });
  });
  return dots;
}

// Visits the terms of P V for the keys that one thread of the group scored, whose weights are one
// vector of P. It gives a query's number, that of the thread's vector, a weight and the values.
void for_each_term(const ThreadShare& own, const SharedTile& p, const SharedTile& v, Val scorer,
                   int thread_vectors, int head_vectors,
                   const std::function<void(int, int, Val, const Vals&)>& visit) {
  std::vector<Vals> weights;
  for (const Val& query : own.queries) weights.push_back(p.get(query, scorer));
  for (int vector = 0; vector < thread_vectors; ++vector) {
    for (int j = 0; j < kThreadKeys; ++j) {
      const Vals values =
          v.get(scorer + j * own.group_size, min(own.vector(vector), head_vectors - 1));
      for (int i = 0; i < std::ssize(weights); ++i) visit(i, vector, weights[i][j], values);
    }
  }
}

// acc += P V, from the thread's vector `base` on.
void accumulate_p_v(Builder& kernel, const ThreadShare& own, const SharedTile& p,
                    const SharedTile& v, int head_vectors, bool has_pairs, int base = 0) {
  const auto vectors = static_cast<int>(ceil_div(head_vectors, own.group_size));
  const auto for_all = [&](int unroll, const auto& visit) {
    kernel.loop(0, own.group_size, unroll, [&](Val first) {
      for (int i = 0; i < unroll; ++i)
        for_each_term(own, p, v, first + i, vectors, head_vectors, visit);
    });
  };
  if (!has_pairs) {
    return for_all(kernel.unrolled(1, 2),
                   [&](int query, int vector, Val weight, const Vals& values) {
                     own.softmaxes[query].accumulate(base + vector, weight, values);
                   });
  }
  const std::vector<Variable> runs =
      zeroed(kernel, std::ssize(own.queries) * vectors * kVec4, kPair);
  for_all(kernel.unrolled(1, 2), [&](int query, int vector, Val weight, const Vals& values) {
    for (int lane = 0; lane < kVec4; ++lane) {
      const Variable& run = runs[(query * vectors + vector) * kVec4 + lane];
      run.set(multiply_add(weight, values[lane], run.get()));
    }
  });
  const Vals pairs = values_of(runs);
  Val total = pairs[0];
  for (size_t i = 1; i < pairs.size(); ++i) total = multiply_add(pairs[i], 1, total);
  const Val overflows = any_reaches({pair_sum(total)});
  kernel.when(!overflows, [&] {
    const Vals sums = widened(pairs);
    for (int vec4 = 0; vec4 < std::ssize(sums) / kVec4; ++vec4)
      own.softmaxes[vec4 / (2 * vectors)].add(2 * base + vec4 % (2 * vectors),
                                              part_of(sums, vec4 * kVec4, kVec4));
  });
  kernel.when(overflows, [&] {
    for_all(1, [&](int query, int vector, Val weight, const Vals& values) {
      for (const int half : {0, 1})
        own.softmaxes[query].accumulate(2 * (base + vector) + half, half_of(weight, 0),
                                        widened(part_of(values, 2 * half, 2)));
    });
  });
}

// What both main loops work with.
struct KeyLoop {
  const ThreadShare& own;
  const SharedTile& p;
  DType cell;
  Val first_key, end;
  std::function<Vals(AttentionProblem::Input, Val row, Val vector)> read;
  std::function<void(Val first_key, const std::vector<Variable>& dots)> update_softmaxes;
};

void attend_whole(Builder& kernel, const FlashAttention& flash, const KeyLoop& loop) {
  const AttentionTile& tile = flash.tile;
  SharedTile q(kernel, tile.queries(), flash.vectors(kQueries), loop.cell);
  SharedTile k(kernel, tile.keys(), flash.vectors(kKeys), loop.cell);
  SharedTile v(kernel, tile.keys(), flash.vectors(kValues), loop.cell);
  const auto prefetch = [&](SharedTile& into, AttentionProblem::Input input, Val first) {
    into.prefetch(flash.vectors(input),
                  [&](Val row, Val vector) { return loop.read(input, first + row, vector); });
  };
  const auto prefetch_k_v = [&](Val first) {
    prefetch(k, kKeys, first);
    prefetch(v, kValues, first);
  };
  const auto commit_k_v = [&] {
    k.commit();
    v.commit();
    kernel.barrier();
  };
  prefetch(q, kQueries, 0);
  prefetch_k_v(loop.first_key);
  q.commit();
  commit_k_v();
  kernel.loop(loop.first_key, loop.end, tile.keys(), [&](Val first) {
    prefetch_k_v(first + tile.keys());
    loop.update_softmaxes(
        first, multiply_q_k(kernel, loop.own, q, k, flash.vectors(kKeys), tile.has_pairs));
    kernel.barrier();
    accumulate_p_v(kernel, loop.own, loop.p, v, flash.vectors(kValues), tile.has_pairs);
    kernel.barrier();
    commit_k_v();
  });
}

void attend_in_slices(Builder& kernel, const FlashAttention& flash, const KeyLoop& loop) {
  const AttentionTile& tile = flash.tile;
  const int width = tile.group_size;
  SharedTile q(kernel, tile.queries(), width, loop.cell);
  SharedTile k_or_v(kernel, tile.keys(), width, loop.cell);
  // Vectors past the head are zeros.
  const auto prefetch = [&](SharedTile& into, AttentionProblem::Input input, Val first, Val slice) {
    const int vectors = flash.vectors(input);
    into.prefetch(width, [&](Val row, Val vector) {
      Vals cells = loop.read(input, first + row, min(slice + vector, vectors - 1));
      for (Val& cell : cells)
        cell = select(vectors % width == 0 ? 1 : slice + vector < vectors, cell, 0);
      return cells;
    });
  };
  kernel.loop(loop.first_key, loop.end, tile.keys(), [&](Val first) {
    const std::vector<Variable> dots =
        zeroed(kernel, int64_t{tile.group_queries} * kThreadKeys, DType::f32);
    kernel.loop(0, flash.vectors(kKeys), width, [&](Val slice) {
      prefetch(q, kQueries, 0, slice);
      prefetch(k_or_v, kKeys, first, slice);
      kernel.barrier();
      q.commit();
      k_or_v.commit();
      kernel.barrier();
      const std::vector<Variable> part =
          multiply_q_k(kernel, loop.own, q, k_or_v, width, tile.has_pairs);
      for (size_t i = 0; i < dots.size(); ++i) dots[i].set(dots[i].get() + part[i].get());
    });
    prefetch(k_or_v, kValues, first, 0);
    loop.update_softmaxes(first, dots);
    for (int slice = 0; slice < flash.vectors(kValues); slice += width) {
      kernel.barrier();
      k_or_v.commit();
      kernel.barrier();
      prefetch(k_or_v, kValues, first, slice + width);
      accumulate_p_v(kernel, loop.own, loop.p, k_or_v, width, tile.has_pairs, slice / width);
    }
  });
}

}  // namespace

int FlashAttention::vectors(AttentionProblem::Input input) const {
  return form.vec4s(input) / (tile.has_pairs ? 2 : 1);
}

int64_t FlashAttention::shared_bytes() const {
  const int64_t for_all_reduce = int64_t{tile.groups} * tile.group_size * size_of(DType::f32);
  if (tile.is_sliced)
    return SharedTile::bytes(2 * tile.queries() + tile.keys(), tile.group_size) + for_all_reduce;
  return SharedTile::bytes(tile.queries() + tile.keys(), vectors(kKeys)) +
         SharedTile::bytes(tile.keys(), vectors(kValues)) +
         SharedTile::bytes(tile.queries(), tile.group_size) + for_all_reduce;
}

int FlashAttention::thread_vec4s() const {
  return static_cast<int>(ceil_div(vectors(kValues), tile.group_size)) * (tile.has_pairs ? 2 : 1);
}

void FlashAttention::generate(Builder& kernel, const Arguments& args) const {
  const RowGroup group{.threads = tile.groups * tile.group_size,
                       .size = tile.group_size,
                       .subgroups = form.subgroups};
  kernel.set_threads(group.threads);
  const AttentionWork work(kernel, form, tile.queries(), args);
  const DType cell = tile.has_pairs ? kPair : DType::f32;
  const SharedTile p(kernel, tile.queries(), group.size, cell);
  AllReduce all_reduce(kernel, group);
  ThreadShare own{.rank = group.rank(kernel), .group_size = group.size};
  for (int i = 0; i < tile.group_queries; ++i) {
    own.queries.push_back(group.row_in_workgroup(kernel) + i * tile.groups);
    own.window_starts.push_back(work.window_start(own.queries.back()));
    own.end_keys.push_back(work.end_key(own.queries.back()));
    own.softmaxes.emplace_back(kernel, thread_vec4s());
  }
  const Val end = work.end_key(tile.queries() - 1);
  // Keys past the end repeat the last, since what lies there may not be numbers.
  const Val last = max(end, 1) - 1;

  // A row is one of the workgroup's queries, or a key.
  const auto read = [&](AttentionProblem::Input input, Val row, Val vector) {
    if (input != kQueries) row = min(row, last);
    if (tile.has_pairs) return work.read_words(input, row, vector);
    return input == kQueries ? work.read_query(row, vector) : work.read(input, row, vector);
  };
  const auto update_softmaxes = [&](Val first, const std::vector<Variable>& dots) {
    for (size_t i = 0; i < own.queries.size(); ++i) {
      Vals scores;
      Vals inside;
      for (int j = 0; j < kThreadKeys; ++j) {
        const Val key = first + own.rank + j * group.size;
        scores.push_back(
            work.score(own.queries[i], min(key, last), dots[i * kThreadKeys + j].get()));
        inside.push_back(key < own.end_keys[i] &&
                         (form.has_window ? own.window_starts[i] <= key : 1));
      }
      Vals weights = own.softmaxes[i].update(all_reduce, scores, inside);
      for (Val& weight : weights) weight = tile.has_pairs ? pair_of(weight, weight) : weight;
      p.put(own.queries[i], own.rank, weights);
    }
  };

  (tile.is_sliced ? attend_in_slices : attend_whole)(
      kernel, *this, {own, p, cell, work.first_key(), end, read, update_softmaxes});

  for (size_t i = 0; i < own.queries.size(); ++i) {
    const OnlineSoftmax& softmax = own.softmaxes[i];
    const Val sum = softmax.sum(all_reduce);
    for (int vec4 = 0; vec4 < thread_vec4s(); ++vec4)
      work.store(own.queries[i],
                 tile.has_pairs ? own.vector(vec4 / 2) * 2 + vec4 % 2 : own.vector(vec4),
                 softmax.acc(vec4), softmax.max(), sum);
  }
}

}  // namespace tilewright::gpu
