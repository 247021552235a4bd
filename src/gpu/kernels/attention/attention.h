// What the attention kernels share. They compute O = epilogue(softmax(prologue(Q Kᵀ)) V) as flash
// attention does: a tile of keys at a time, with an online softmax, so no score reaches global
// memory. The prologue scales and masks the scores.
#pragma once

#include "gpu/kernels/common/row_group.h"

namespace tilewright::gpu {

struct AttentionArguments {
  OperandArguments operands;
  SpaceArguments batch, rows, columns;  // Of O. The batch includes the heads, and a row is a query.
  int64_t keys, window, query_tiles;
  int64_t splits, split_keys;
};

// The part of a variant that describes the problem.
struct AttentionForm {
  AttentionForm(const Step& step, const AttentionProblem& problem, const Capabilities& device,
                bool splits);

  int vec4s(AttentionProblem::Input input) const { return (head_sizes[input] + kVec4 - 1) / kVec4; }
  // Whether the rows of Q, K and V are f16 that can move as whole words, in runs of this many.
  bool has_halves(int run) const;

  std::array<int, 3> head_sizes;  // Of Q, K and V.
  int output_lanes;
  Signature signature;
  int batch_rank;
  Attention::Masked masked;
  bool has_ends, has_window, has_sinks, subgroups, is_split;

  auto operator<=>(const AttentionForm&) const = default;
};

// One workgroup's head, queries and range of keys.
class AttentionWork {
 public:
  AttentionWork(Builder& kernel, const AttentionForm& form, int queries,
                const AttentionArguments& args);

  Val first_key() const;
  // The first key in the sliding window of one of the workgroup's queries.
  Val window_start(Val query) const;
  // The key before which one of the workgroup's queries stops, as under a causal mask. Those past
  // the last query repeat it.
  Val end_key(Val query) const;
  // A vec4 of a row of K or V, with zeros past its head size.
  Vals read(AttentionProblem::Input input, Val row, Val vec4) const;
  Vals read_query(Val query, Val vec4) const;
  // A vector of a row of f16, as the words that hold it. A row of Q is one of the workgroup's.
  Vals read_words(AttentionProblem::Input input, Val row, Val vector) const;
  Val score(Val query, Val key, Val dot) const;
  // Divides a vec4 of a query's accumulator by its softmax's sum, and runs the epilogue. A split
  // stores its state as it is.
  void store(Val query, Val vec4, Vals acc, Val max, Val sum) const;

 private:
  Val row_of(Val query) const;
  Val stated_end(Val query) const;
  void add_sink(Val query, Vals& acc, Val& max, Val& sum) const;
  Val offset(int operand, Val row, Val column) const;

  Builder& kernel_;
  const AttentionForm& form_;
  const AttentionArguments& args_;
  Operands operands_;
  Val first_row_, split_, batch_number_;
  Point batch_;
};

// One thread's part of a query's online softmax: the largest score so far, the sum of
// exp(score - max), and some vec4s of the accumulator, which is V weighted by those terms.
class OnlineSoftmax {
 public:
  OnlineSoftmax(Builder& kernel, int vec4s);

  // Takes in the thread's scores, rescales the state to the group's new max, and gives their
  // weights. Those that are not `inside` count for nothing, and the rest `count` times.
  Vals update(AllReduce& group, const Vals& scores, const Vals& inside, Val count = 1) const;
  void accumulate(int vec4, Val weight, const Vals& values) const;
  void add(int vec4, const Vals& weighted) const;
  Vals acc(int vec4) const;
  Val max() const { return max_.get(); }
  Val sum(AllReduce& group) const { return group({sum_.get()}, std::plus<>())[0]; }

 private:
  Builder& kernel_;
  Variable max_, sum_;
  std::vector<Variable> acc_;
};

// A finite start keeps a tile of masked scores from subtracting one infinity from another.
Val least_score(Builder& kernel);

inline Val add_dot(Val sum, const Vals& a, const Vals& b) {
  for (int lane = 0; lane < kVec4; ++lane) sum = multiply_add(a[lane], b[lane], sum);
  return sum;
}

// The division by the softmax's sum, and the epilogue, for a vec4 of a row of O.
struct AttentionOutput {
  int head_size, lanes;
  Attention::Masked masked;

  // `offset` takes an operand and a column.
  void store(Builder& kernel, const Operands& operands, Val vec4, Vals acc, Val sum,
             const std::function<Val(int, Val)>& offset) const;
  auto operator<=>(const AttentionOutput&) const = default;
};

// A workgroup has `groups` row groups, each with a few queries. A thread scores `thread_keys` keys
// of each tile.
struct AttentionTile {
  int groups, group_size, group_queries;
  int thread_keys = kVec4;
  bool has_pairs = false;  // Of f16, which stay so in workgroup memory and multiply as they are.
  MatrixShape matrices = {};
  bool is_sliced = false;  // Workgroup memory holds only a slice of the head at a time.

  int queries() const { return groups * group_queries; }
  int keys() const { return thread_keys * group_size; }
  auto operator<=>(const AttentionTile&) const = default;
};

// Rows of vectors in workgroup memory. An odd pitch keeps neighbouring rows on different banks.
class SharedTile {
 public:
  static int64_t bytes(int rows, int vectors) {
    return int64_t{rows} * (vectors | 1) * kVectorBytes;
  }

  // A vector is four cells of `type`: f32, pairs, or the words of a matrix of f16.
  SharedTile(Builder& kernel, int rows, int vectors, DType type)
      : memory(kernel.shared(bytes(rows, vectors))),
        pitch(vectors | 1),
        kernel_(kernel),
        rows_(rows),
        type_(type) {}

  // The whole workgroup loads the first vectors of each row into registers, and later commits them.
  void prefetch(int vectors, const std::function<Vals(Val row, Val vector)>& read);
  void commit() const;

  void put(Val row, Val vector, const Vals& cells) const {
    write_cells(memory, type_, row * pitch + vector, cells);
  }
  Vals get(Val row, Val vector) const { return read_cells(memory, type_, row * pitch + vector); }

  const Memory memory;
  const int pitch;  // In vectors.

 private:
  Builder& kernel_;
  int rows_, vectors_ = 0;
  DType type_;
  std::vector<std::pair<Val, Vals>> prefetched_;
};

// For many queries: flash_attention.cpp.
struct FlashAttention {
  static constexpr auto kName = "attention";
  using Arguments = AttentionArguments;

  AttentionForm form;
  AttentionTile tile;

  int64_t shared_bytes() const;
  int vectors(AttentionProblem::Input input) const;  // In a row of Q, K or V.
  int thread_vec4s() const;                          // Of the accumulator of each of its queries.
  void generate(Builder& kernel, const Arguments& args) const;
  auto operator<=>(const FlashAttention&) const = default;
};

// The same on matrix units: mma_attention.cpp.
struct MmaAttention {
  static constexpr auto kName = "matrix_attention";
  using Arguments = AttentionArguments;

  AttentionForm form;
  AttentionTile tile;

  int64_t shared_bytes() const;
  void generate(Builder& kernel, const Arguments& args) const;
  auto operator<=>(const MmaAttention&) const = default;
};

// For one query: flash_decoding.cpp.
struct FlashDecoding {
  static constexpr auto kName = "attention_single";
  using Arguments = AttentionArguments;

  AttentionForm form;

  void generate(Builder& kernel, const Arguments& args) const;
  auto operator<=>(const FlashDecoding&) const = default;
};

// Joins the splits of either: split_kv.cpp.
struct SplitKvMerge {
  static constexpr auto kName = "attention_merge";
  using Arguments = AttentionArguments;

  Signature signature;
  AttentionOutput output;
  int batch_rank;

  void generate(Builder& kernel, const Arguments& args) const;
  auto operator<=>(const SplitKvMerge&) const = default;
};

}  // namespace tilewright::gpu
