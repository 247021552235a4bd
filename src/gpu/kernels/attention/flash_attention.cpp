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
// A long run of keys may also be split between workgroups. See split_kv.cpp.
#include "core/arithmetic.h"
#include "gpu/kernels/attention/attention.h"

namespace tilewright::gpu {

using enum AttentionProblem::Input;

namespace {

constexpr int kThreadKeys = AttentionTile::kThreadKeys;

// Rows of f32 in workgroup memory. An odd pitch keeps neighbouring rows on different banks.
class SharedTile {
 public:
  static int64_t bytes(int rows, int vec4s) { return int64_t{rows} * (vec4s | 1) * kVectorBytes; }

  SharedTile(Builder& kernel, int rows, int vec4s)
      : kernel_(kernel), rows_(rows), vec4s_(vec4s), shared_(kernel.shared(bytes(rows, vec4s))) {}

  // The whole workgroup loads a tile into registers, and later commits it.
  void prefetch(const std::function<Vals(Val row, Val vec4)>& read) {
    prefetched_.clear();
    for (int first = 0; first < rows_ * vec4s_; first += kernel_.threads()) {
      const Val piece = kernel_.thread() + first;
      prefetched_.emplace_back(piece, read(piece / vec4s_, piece % vec4s_));
    }
  }
  void commit() const {
    const int pieces = rows_ * vec4s_;
    for (const auto& [piece, values] : prefetched_)
      kernel_.when(pieces % kernel_.threads() == 0 ? 1 : piece < pieces,
                   [&] { put(piece / vec4s_, piece % vec4s_, values); });
  }

  void put(Val row, Val vec4, const Vals& values) const {
    write_elements(shared_, DType::f32, offset(row, vec4), values);
  }
  Vals get(Val row, Val vec4) const {
    return read_elements(shared_, DType::f32, offset(row, vec4), kVec4);
  }

 private:
  Val offset(Val row, Val vec4) const { return (row * (vec4s_ | 1) + vec4) * kVec4; }

  Builder& kernel_;
  int rows_, vec4s_;
  Memory shared_;
  std::vector<std::pair<Val, Vals>> prefetched_;
};

// What one thread owns. Its keys, and its vec4s of O, are interleaved with those of its row group.
struct ThreadShare {
  Val rank;
  int group_size;
  Vals queries = {}, window_starts = {}, end_keys = {};
  std::vector<OnlineSoftmax> softmaxes = {};  // One for each query.

  Val key(int number) const { return rank + number * group_size; }
  Val vec4(int number) const { return rank + number * group_size; }
};

// Q Kᵀ, as [query][key] of the thread's share.
std::vector<Variable> multiply_q_k(Builder& kernel, const ThreadShare& own, const SharedTile& q,
                                   const SharedTile& k, int head_vec4s) {
  constexpr int kMaxUnroll = 4;
  std::vector<Variable> dots = zeroed(kernel, std::ssize(own.queries) * kThreadKeys, DType::f32);
  const int unroll = alignment_of(head_vec4s, kMaxUnroll);
  kernel.loop(0, head_vec4s, unroll, [&](Val first) {
    for (int vec4 = 0; vec4 < unroll; ++vec4) {
      std::vector<Vals> keys;
      for (int j = 0; j < kThreadKeys; ++j) keys.push_back(k.get(own.key(j), first + vec4));
      for (size_t i = 0; i < own.queries.size(); ++i) {
        const Vals query = q.get(own.queries[i], first + vec4);
        for (int j = 0; j < kThreadKeys; ++j) {
          const Variable& dot = dots[i * kThreadKeys + j];
          dot.set(add_dot(dot.get(), query, keys[j]));
        }
      }
    }
  });
  return dots;
}

// acc += P V. A vec4 of P holds the weights of the keys that one thread of the group scored.
void accumulate_p_v(Builder& kernel, const ThreadShare& own, const SharedTile& p,
                    const SharedTile& v, int thread_vec4s, int head_vec4s) {
  kernel.loop(0, own.group_size, 2, [&](Val pair) {
    for (const Val& scorer : {pair, pair + 1}) {
      std::vector<Vals> weights;
      for (const Val& query : own.queries) weights.push_back(p.get(query, scorer));
      for (int vec4 = 0; vec4 < thread_vec4s; ++vec4) {
        for (int j = 0; j < kThreadKeys; ++j) {
          const Vals value =
              v.get(scorer + j * own.group_size, min(own.vec4(vec4), head_vec4s - 1));
          for (size_t i = 0; i < own.queries.size(); ++i)
            own.softmaxes[i].accumulate(vec4, weights[i][j], value);
        }
      }
    }
  });
}

}  // namespace

int64_t FlashAttention::shared_bytes() const {
  const int64_t for_all_reduce = int64_t{tile.groups} * tile.group_size * size_of(DType::f32);
  return SharedTile::bytes(tile.queries() + tile.keys(), form.vec4s(kKeys)) +
         SharedTile::bytes(tile.keys(), form.vec4s(kValues)) +
         SharedTile::bytes(tile.queries(), tile.group_size) + for_all_reduce;
}

int FlashAttention::thread_vec4s() const {
  return static_cast<int>(ceil_div(form.vec4s(kValues), tile.group_size));
}

void FlashAttention::generate(Builder& kernel, const Arguments& args) const {
  const RowGroup group{.threads = tile.groups * tile.group_size,
                       .size = tile.group_size,
                       .subgroups = form.subgroups};
  kernel.set_threads(group.threads);
  const AttentionWork work(kernel, form, tile.queries(), args);
  SharedTile q(kernel, tile.queries(), form.vec4s(kQueries));
  SharedTile k(kernel, tile.keys(), form.vec4s(kKeys));
  SharedTile v(kernel, tile.keys(), form.vec4s(kValues));
  const SharedTile p(kernel, tile.queries(), group.size);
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

  const auto prefetch_k_v = [&](Val first) {
    k.prefetch([&](Val row, Val vec4) { return work.read(kKeys, min(first + row, last), vec4); });
    v.prefetch([&](Val row, Val vec4) { return work.read(kValues, min(first + row, last), vec4); });
  };
  const auto commit_k_v = [&] {
    k.commit();
    v.commit();
    kernel.barrier();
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
      p.put(own.queries[i], own.rank, own.softmaxes[i].update(all_reduce, scores, inside));
    }
  };

  q.prefetch([&](Val query, Val vec4) { return work.read_query(query, vec4); });
  prefetch_k_v(work.first_key());
  q.commit();
  commit_k_v();
  kernel.loop(work.first_key(), end, tile.keys(), [&](Val first) {
    prefetch_k_v(first + tile.keys());
    update_softmaxes(first, multiply_q_k(kernel, own, q, k, form.vec4s(kKeys)));
    kernel.barrier();
    accumulate_p_v(kernel, own, p, v, thread_vec4s(), form.vec4s(kValues));
    kernel.barrier();
    commit_k_v();
  });

  for (size_t i = 0; i < own.queries.size(); ++i) {
    const OnlineSoftmax& softmax = own.softmaxes[i];
    const Val sum = softmax.sum(all_reduce);
    for (int vec4 = 0; vec4 < thread_vec4s(); ++vec4)
      work.store(own.queries[i], own.vec4(vec4), softmax.acc(vec4), softmax.max(), sum);
  }
}

}  // namespace tilewright::gpu
