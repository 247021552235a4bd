#include "gpu/kernels/team.h"

#include "core/arithmetic.h"
#include "core/text.h"

namespace tilewright::gpu {

int64_t Team::workgroups(int64_t rows) const {
  return ceil_div(rows / row_lanes(), rows_in_workgroup());
}

std::string Team::name() const {
  return text("{} vector={} team={}/{} {}", across ? "across" : "along", lanes, size, threads,
              subgroups ? "subgroups" : "shared");
}

Val Team::member(Builder& k) const {
  return across ? k.thread() / rows_in_workgroup() : k.thread() % size;
}

Val Team::row_in_workgroup(Builder& k) const {
  return across ? k.thread() % rows_in_workgroup() : k.thread() / size;
}

Access Team::access(const RowProblem& problem, int operand) const {
  return access_for(problem.operands[operand], operand, lanes,
                    across ? problem.kept : problem.folded,
                    {across ? &problem.folded : &problem.kept});
}

int best_lanes(const Step& step, const RowProblem& problem) {
  // Each lane holds a running value, and more than this would crowd the registers.
  constexpr int kMaxLanes = 8;
  const int most =
      std::min(kMaxLanes, kVectorBytes / size_of(problem.operands[problem.leader].dtype));
  Team team{0, 0, problem.across,
            alignment_of((problem.across ? problem.kept : problem.folded).shape.back(), most),
            false};
  if (size_of(step.prologue.type()) == 8) team.lanes = std::min(team.lanes, 2);
  while (team.access(problem, problem.leader) != Access::vector) team.lanes /= 2;
  return team.lanes;
}

Vals TeamFold::shuffle(Vals values, int bit, const Fold& fold) const {
  for (Val& value : values) value = fold(value, k_.shuffle_xor(value, 1 << bit));
  return values;
}

Vals TeamFold::exchange(Vals values, int bit, int bits, const Fold& fold) {
  const int count = static_cast<int>(values.size());
  const DType type = values[0].type;
  if (shared_) {
    k_.barrier();
  } else {
    shared_ = k_.shared(int64_t{team_.threads} * count * size_of(type));
  }
  write_elements(*shared_, type, k_.thread() * count, values);
  k_.barrier();
  const int64_t partners = 1 << bits;
  const Val first = k_.thread() & ~((partners - 1) << bit);
  for (int64_t partner = 0; partner < partners; ++partner) {
    const Vals theirs = read_elements(*shared_, type, (first + (partner << bit)) * count, count);
    for (int i = 0; i < count; ++i)
      values[i] = partner == 0 ? theirs[i] : fold(values[i], theirs[i]);
  }
  return values;
}

Vals TeamFold::operator()(Vals values, const Fold& fold) {
  // Every subgroup has at least 4 threads, and most have at least 32. The size may differ from one
  // kernel to the next, so in between the kernel asks, and the driver drops the branch not taken.
  constexpr int kSureBits = 2;
  constexpr int kLikelyBits = 5;
  // Reading eight partners costs less than the barriers of the two further rounds that it saves.
  constexpr int kBitsInRound = 3;
  int bit = team_.across ? log2_of(team_.rows_in_workgroup()) : 0;
  const int end = bit + log2_of(team_.size);
  for (; team_.subgroups && bit < std::min(end, kSureBits); ++bit)
    values = shuffle(values, bit, fold);
  for (; team_.subgroups && bit < std::min(end, kLikelyBits); ++bit) {
    const std::vector<Variable> results(values.begin(), values.end());
    const auto keep = [&](const Vals& folded) {
      for (size_t i = 0; i < folded.size(); ++i) results[i].set(folded[i]);
    };
    const Val reaches = (1 << bit) < k_.subgroup_size();
    k_.when(reaches, [&] { keep(shuffle(values, bit, fold)); });
    k_.when(!reaches, [&] { keep(exchange(values, bit, 1, fold)); });
    std::ranges::transform(results, values.begin(), &Variable::get);
  }
  for (; bit < end; bit += kBitsInRound)
    values = exchange(values, bit, std::min(kBitsInRound, end - bit), fold);
  return values;
}

}  // namespace tilewright::gpu
