#include "gpu/kernels/common/row_group.h"

#include "core/arithmetic.h"
#include "core/text.h"

namespace tilewright::gpu {

int64_t RowGroup::workgroups(int64_t rows) const {
  return ceil_div(rows / row_lanes(), rows_in_workgroup());
}

std::string RowGroup::name() const {
  return text("{} vector={} team={}/{} {}", across ? "across" : "along", lanes, size, threads,
              subgroups ? "subgroups" : "shared");
}

Val RowGroup::rank(Builder& kernel) const {
  return across ? kernel.thread() / rows_in_workgroup() : kernel.thread() % size;
}

Val RowGroup::row_in_workgroup(Builder& kernel) const {
  return across ? kernel.thread() % rows_in_workgroup() : kernel.thread() / size;
}

Access RowGroup::access(const RowProblem& problem, int operand) const {
  return access_for(problem.operands[operand], operand, lanes,
                    across ? problem.kept : problem.reduced,
                    {across ? &problem.reduced : &problem.kept});
}

int best_lanes(const Step& step, const RowProblem& problem) {
  // Each lane holds a running value, and more than this would crowd the registers.
  constexpr int kMaxLanes = 8;
  const int most =
      std::min(kMaxLanes, kVectorBytes / size_of(problem.operands[problem.leader].dtype));
  const Space& contiguous = problem.across ? problem.kept : problem.reduced;
  RowGroup group{.threads = 0,
                 .size = 0,
                 .across = problem.across,
                 .lanes = alignment_of(contiguous.shape.back(), most)};
  if (size_of(step.prologue.type()) > kWordBytes) group.lanes = std::min(group.lanes, 2);
  while (group.access(problem, problem.leader) != Access::vector) group.lanes /= 2;
  return group.lanes;
}

Vals AllReduce::by_shuffle(Vals values, int bit, const Combine& combine) const {
  for (Val& value : values) value = combine(value, kernel_.shuffle_xor(value, 1 << bit));
  return values;
}

Vals AllReduce::by_shared_memory(Vals values, int bit, int bits, const Combine& combine) {
  const int count = static_cast<int>(values.size());
  const DType type = values[0].type;
  if (shared_) {
    kernel_.barrier();
  } else {
    shared_ = kernel_.shared(int64_t{group_.threads} * count * size_of(type));
  }
  write_elements(*shared_, type, kernel_.thread() * count, values);
  kernel_.barrier();
  const int64_t partners = 1 << bits;
  const Val first = kernel_.thread() & ~((partners - 1) << bit);
  for (int64_t partner = 0; partner < partners; ++partner) {
    const Vals theirs = read_elements(*shared_, type, (first + (partner << bit)) * count, count);
    for (int i = 0; i < count; ++i)
      values[i] = partner == 0 ? theirs[i] : combine(values[i], theirs[i]);
  }
  return values;
}

Vals AllReduce::operator()(Vals values, const Combine& combine) {
  // Every subgroup has at least 4 threads, and most have at least 32. The size may differ from one
  // kernel to the next, so in between the kernel asks, and the driver drops the branch not taken.
  constexpr int kSureBits = 2;
  constexpr int kLikelyBits = 5;
  // Reading eight partners costs less than the barriers of the two further rounds that it saves.
  constexpr int kBitsInRound = 3;
  int bit = group_.across ? log2_of(group_.rows_in_workgroup()) : 0;
  const int end = bit + log2_of(group_.size);
  for (; group_.subgroups && bit < std::min(end, kSureBits); ++bit)
    values = by_shuffle(values, bit, combine);
  for (; group_.subgroups && bit < std::min(end, kLikelyBits); ++bit) {
    const std::vector<Variable> results(values.begin(), values.end());
    const auto keep = [&](const Vals& combined) {
      for (size_t i = 0; i < combined.size(); ++i) results[i].set(combined[i]);
    };
    const Val reaches = (1 << bit) < kernel_.subgroup_size();
    kernel_.when(reaches, [&] { keep(by_shuffle(values, bit, combine)); });
    kernel_.when(!reaches, [&] { keep(by_shared_memory(values, bit, 1, combine)); });
    values = values_of(results);
  }
  for (; bit < end; bit += kBitsInRound)
    values = by_shared_memory(values, bit, std::min(kBitsInRound, end - bit), combine);
  return values;
}

}  // namespace tilewright::gpu
