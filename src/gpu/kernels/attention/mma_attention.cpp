// Flash attention on matrix units, for f16: O = epilogue(softmax(prologue(Q Kᵀ)) V).
//
// A workgroup owns a tile of queries of one head, and each subgroup one fragment's worth of them,
// which stay in its registers. Which thread holds which sum of a fragment is hidden, so both
// products pass through workgroup memory to the row group that keeps each query's softmax.
//
//   for each tile of keys, from the first to the last that any of these queries sees:
//     prefetch the next tiles of K and V into registers
//     sums_shared = Q K_sharedᵀ; barrier
//     P_shared = softmax.update(prologue(sums_shared)); barrier
//     sums_shared = P_shared V_shared; barrier
//     acc += sums_shared
//     commit the prefetched tiles; barrier
//   O = epilogue(acc / sum)
#include "gpu/kernels/attention/attention.h"

namespace tilewright::gpu {

using enum AttentionProblem::Input;

namespace {

// Matrices want a pitch of whole vectors of f16, whatever they hold.
int pitch_of_sums(const AttentionForm& form, const AttentionTile& tile) {
  return std::max(tile.keys(), form.head_sizes[kValues]) + kVectorHalves;
}

// P takes the place of Q.
int vectors_of_p(const AttentionForm& form, const AttentionTile& tile) {
  return std::max(tile.keys(), form.head_sizes[kQueries]) / kVectorHalves;
}

Val fragment_of(const SharedTile& tile, Val row, int column, uint64_t flags) {
  const int pitch = tile.pitch * kVectorHalves;
  return tile.memory.load_matrix(row * pitch + column, pitch, flags);
}

}  // namespace

int64_t MmaAttention::shared_bytes() const {
  return SharedTile::bytes(tile.queries(), vectors_of_p(form, tile)) +
         SharedTile::bytes(tile.keys(), form.head_sizes[kKeys] / kVectorHalves) +
         SharedTile::bytes(tile.keys(), form.head_sizes[kValues] / kVectorHalves) +
         int64_t{tile.queries()} * (pitch_of_sums(form, tile) + tile.group_size) *
             size_of(DType::f32);
}

void MmaAttention::generate(Builder& kernel, const Arguments& args) const {
  const MatrixShape& shape = tile.matrices;
  kernel.set_matrices(shape);
  const RowGroup group{
      .threads = tile.groups * tile.group_size, .size = tile.group_size, .subgroups = true};
  kernel.set_threads(group.threads);
  const AttentionWork work(kernel, form, tile.queries(), args);
  const auto vectors = [&](int input) { return form.head_sizes[input] / kVectorHalves; };
  SharedTile p(kernel, tile.queries(), vectors_of_p(form, tile), DType::u32);
  SharedTile k(kernel, tile.keys(), vectors(kKeys), DType::u32);
  SharedTile v(kernel, tile.keys(), vectors(kValues), DType::u32);
  const int pitch = pitch_of_sums(form, tile);
  const Memory sums = kernel.shared(int64_t{tile.queries()} * pitch * size_of(DType::f32));
  AllReduce all_reduce(kernel, group);

  const Val query = group.row_in_workgroup(kernel);
  // A spare subgroup may load what the last one does.
  const Val first_query = min(kernel.subgroup() * shape.m, tile.queries() - shape.m);
  const Val window_start = work.window_start(query);
  const Val end_key = work.end_key(query);
  const int thread_vec4s = form.vec4s(kValues) / group.size;
  const OnlineSoftmax softmax(kernel, thread_vec4s);
  const Val end = work.end_key(tile.queries() - 1);
  // Keys past the end repeat the last, since what lies there may not be numbers.
  const Val last = max(end, 1) - 1;
  // A thread's vec4s of a row are interleaved with those of its row group.
  const auto own_vec4 = [&](int number) { return group.rank(kernel) + number * group.size; };
  const auto own_sums = [&](int number) {
    return read_elements(sums, DType::f32, query * pitch + own_vec4(number) * kVec4, kVec4);
  };

  const auto prefetch_k_v = [&](Val first) {
    for (const AttentionProblem::Input input : {kKeys, kValues}) {
      (input == kKeys ? k : v).prefetch(vectors(input), [&](Val row, Val vector) {
        return work.read_words(input, min(first + row, last), vector);
      });
    }
  };
  const auto commit_k_v = [&] {
    k.commit();
    v.commit();
    kernel.barrier();
  };
  const auto left_fragments = [&](int length) {
    Vals fragments;
    for (int i = 0; i < length; i += shape.k)
      fragments.push_back(fragment_of(p, first_query, i, 0));
    return fragments;
  };
  const auto multiply = [&](const Vals& left, int columns, const auto& right) {
    kernel.in_subgroups([&] {
      for (int column = 0; column < columns; column += shape.n) {
        Val product = kernel.zero_matrix();
        for (int i = 0; i < std::ssize(left); ++i)
          product = multiply_add(left[i], right(i * shape.k, column), product);
        sums.store_matrix(first_query * pitch + column, pitch, product);
      }
    });
    kernel.barrier();
  };
  const auto update_softmax = [&](Val first) {
    Vals scores;
    Vals inside;
    for (int number = 0; number < tile.thread_keys / kVec4; ++number) {
      for (int lane = 0; const Val& dot : own_sums(number)) {
        const Val key = first + own_vec4(number) * kVec4 + lane++;
        scores.push_back(work.score(query, min(key, last), dot));
        inside.push_back(key < end_key && (form.has_window ? window_start <= key : 1));
      }
    }
    const Vals weights = softmax.update(all_reduce, scores, inside);
    for (int number = 0; number < tile.thread_keys / kVec4; ++number) {
      write_elements(p.memory, DType::f16, (query * (2 * p.pitch) + own_vec4(number)) * kVec4,
                     part_of(weights, number * kVec4, kVec4));
    }
    kernel.barrier();
  };

  p.prefetch(vectors(kQueries),
             [&](Val row, Val vector) { return work.read_words(kQueries, row, vector); });
  prefetch_k_v(work.first_key());
  p.commit();
  commit_k_v();
  const Vals queries = left_fragments(form.head_sizes[kQueries]);
  kernel.loop(work.first_key(), end, tile.keys(), [&](Val first) {
    prefetch_k_v(first + tile.keys());
    multiply(queries, tile.keys(), [&](int feature, int key) {
      return fragment_of(k, key, feature, kRightFactor | kColumnMajor);
    });
    update_softmax(first);
    multiply(left_fragments(tile.keys()), form.head_sizes[kValues],
             [&](int key, int feature) { return fragment_of(v, key, feature, kRightFactor); });
    for (int number = 0; number < thread_vec4s; ++number) softmax.add(number, own_sums(number));
    commit_k_v();
  });

  const Val sum = softmax.sum(all_reduce);
  for (int number = 0; number < thread_vec4s; ++number)
    work.store(query, own_vec4(number), softmax.acc(number), softmax.max(), sum);
}

}  // namespace tilewright::gpu
