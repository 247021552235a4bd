// What the attention kernels share. Each walks the keys a stretch at a time, and rescales its sums
// whenever a larger score turns up, so no score reaches memory.
#pragma once

#include "gpu/kernels/team.h"

namespace tilewright::gpu {

struct AttentionArguments {
  OperandArguments operands;
  SpaceArguments batch, rows, columns;
  int64_t keys, row_tiles, splits, split_keys;
};

// The part of a variant that describes the problem.
struct AttentionForm {
  AttentionForm(const Step& step, const AttentionProblem& problem, const Capabilities& device,
                bool splits);

  int quads(int input) const { return (widths[input] + 3) / 4; }

  std::array<int, 3> widths;  // Of the queries, the keys and the values.
  int output_lanes;
  Signature signature;
  int batch_rank;
  Attention::Masked masked;
  bool has_ends, subgroups, is_split;

  auto operator<=>(const AttentionForm&) const = default;
};

// When the keys are split between workgroups, each leaves a record for each query in scratch
// memory: its sums, and then a vector of its peak and its total. This kernel joins them.
struct AttentionMerge {
  static constexpr auto kName = "attention_merge";
  using Arguments = AttentionArguments;

  Signature signature;
  int width, output_lanes, batch_rank;
  Attention::Masked masked;

  void generate(Builder& k, const Arguments& arguments) const;
  auto operator<=>(const AttentionMerge&) const = default;
};

// One workgroup's queries and keys.
class AttentionPart {
 public:
  AttentionPart(Builder& k, const AttentionForm& form, int rows,
                const AttentionArguments& arguments);

  Val begin() const;
  // The key before which a row of the part stops. Rows past the last query repeat it.
  Val end_of(Val row) const;
  // Four neighbouring columns of a row of an input, with zeros past its width.
  Vals read(int input, Val row, Val quad) const;
  Vals read_query(Val row, Val quad) const;
  Val score(Val row, Val key, Val product) const;
  // Divides four neighbouring sums by their total weight, and finishes those that exist. A split
  // stores them as they are.
  void finish(Val row, Val quad, const Vals& sums, Val peak, Val total) const;

 private:
  Val query_of(Val row) const;
  Val offset(int operand, Val row, Val column) const;

  Builder& k_;
  const AttentionForm& form_;
  const AttentionArguments& arguments_;
  Operands operands_;
  Val first_row_, split_, batch_number_;
  Point batch_;
};

// A query's softmax so far, as one member of a team sees it, and its weighted sums.
class RunningSoftmax {
 public:
  RunningSoftmax(Builder& k, int sums);

  // Gives the weights of the member's scores. Those that are not `inside` count for nothing, and
  // the rest `count` times.
  Vals weigh(TeamFold& team, const Vals& scores, const Vals& inside, Val count = 1) const;
  void add(int quad, Val weight, const Vals& values) const;
  Vals sums(int quad) const;
  Val peak() const { return peak_.get(); }
  Val total(TeamFold& team) const { return team({total_.get()}, std::plus<>())[0]; }

 private:
  Builder& k_;
  Variable peak_, total_;
  std::vector<Variable> sums_;
};

}  // namespace tilewright::gpu
