// The threads of a workgroup that share a row, and how they combine their values.
#pragma once

#include "gpu/kernels/operands.h"
#include "gpu/kernels/planner.h"

namespace tilewright::gpu {

struct Team {
  int threads;  // In the workgroup.
  int size;     // In the team.
  // Whether neighbouring threads take neighbouring rows, and lanes too. Otherwise both run along
  // one.
  bool across;
  int lanes;
  bool subgroups;

  int rows_in_workgroup() const { return threads / size; }
  int row_lanes() const { return across ? lanes : 1; }
  int element_lanes() const { return across ? 1 : lanes; }
  int64_t workgroups(int64_t rows) const;
  std::string name() const;

  Val member(Builder& k) const;
  Val row_in_workgroup(Builder& k) const;

  // The access of an operand that moves along both spaces.
  Access access(const RowProblem& problem, int operand) const;

  auto operator<=>(const Team&) const = default;
};

// The most lanes, up to a vector, with which the prologue reads whole vectors.
int best_lanes(const Step& step, const RowProblem& problem);

// Folds each value over a team, in a fixed order, and gives every member the result.
class TeamFold {
 public:
  using Fold = std::function<Val(Val, Val)>;

  TeamFold(Builder& k, const Team& team) : k_(k), team_(team) {}
  Vals operator()(Vals values, const Fold& fold);

 private:
  // Each folds over the threads whose numbers differ in these bits.
  Vals shuffle(Vals values, int bit, const Fold& fold) const;
  Vals exchange(Vals values, int bit, int bits, const Fold& fold);

  Builder& k_;
  Team team_;
  std::optional<Memory> shared_;
};

}  // namespace tilewright::gpu
