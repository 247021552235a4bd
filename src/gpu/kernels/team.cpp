#include "gpu/kernels/team.h"

#include <utility>

#include "core/arithmetic.h"
#include "core/text.h"

namespace tilewright::gpu {

int64_t Team::workgroups(int64_t rows) const { return ceil_div(rows / row_lanes(), rows_in_workgroup()); }

std::string Team::name() const {
  return text("{} vector={} team={}/{} subgroups={}", across ? "across" : "along", lanes, size, threads, subgroup_size);
}

Val Team::member(Builder& k) const { return across ? k.thread() / rows_in_workgroup() : k.thread() % size; }

Val Team::row_in_workgroup(Builder& k) const { return across ? k.thread() % rows_in_workgroup() : k.thread() / size; }

Access Team::access(const RowProblem& problem, int operand) const {
  return access_for(problem.operands[operand], operand, lanes, across ? problem.kept : problem.folded, {across ? &problem.folded : &problem.kept});
}

int best_lanes(const Step& step, const RowProblem& problem) {
  // Each lane holds a running value, and more than this would crowd the registers.
  constexpr int kMaxLanes = 8;
  const int most = std::min(kMaxLanes, kVectorBytes / size_of(problem.operands[problem.leader].dtype));
  Team team{0, 0, problem.across, alignment_of((problem.across ? problem.kept : problem.folded).shape.back(), most), 0};
  if (size_of(step.prologue.type()) == 8) team.lanes = std::min(team.lanes, 2);
  while (team.access(problem, problem.leader) != Access::vector) team.lanes /= 2;
  return team.lanes;
}

TeamFold::TeamFold(Builder& k, const Team& team, DType type)
    : k_(k), first_bit_(team.across ? log2_of(team.rows_in_workgroup()) : 0), end_bit_(first_bit_ + log2_of(team.size)) {
  shared_bit_ = std::clamp(log2_of(power_below(team.subgroup_size)), first_bit_, end_bit_);
  if (shared_bit_ < end_bit_) exchange_ = k.shared(int64_t{team.threads} * team.row_lanes() * size_of(type));
}

Vals TeamFold::operator()(Vals values, const std::function<Val(Val, Val)>& fold) {
  for (int bit = first_bit_; bit < shared_bit_; ++bit) {
    for (Val& value : values) value = fold(value, k_.shuffle_xor(value, 1 << bit));
  }
  // Reading eight partners costs less than the barriers of the two further rounds that it saves.
  constexpr int kBitsInRound = 3;
  const int count = static_cast<int>(values.size());
  const DType type = values[0].type;
  for (int bit = shared_bit_; exchange_ && bit < end_bit_; bit += kBitsInRound) {
    const int64_t partners = 1 << std::min(kBitsInRound, end_bit_ - bit);
    if (std::exchange(is_used_, true)) k_.barrier();
    write_elements(*exchange_, type, k_.thread() * count, values);
    k_.barrier();
    const Val first = k_.thread() & ~((partners - 1) << bit);
    for (int64_t partner = 0; partner < partners; ++partner) {
      const Vals theirs = read_elements(*exchange_, type, (first + (partner << bit)) * count, count);
      for (int i = 0; i < count; ++i) values[i] = partner == 0 ? theirs[i] : fold(values[i], theirs[i]);
    }
  }
  return values;
}

}  // namespace tilewright::gpu
