// Attention for a single query, as in decoding: O = softmax(q Kᵀ) V over a KV cache.
//
// A workgroup owns one query of one head. Nothing is reused, so K and V are read straight from
// global memory, and only the weights pass through workgroup memory.
//
//   for each tile of as many keys as there are threads:
//     score = dot(q, K[this thread's key])
//     weights[thread] = softmax.update(score); barrier
//     for this thread's share of the keys:  acc += weights[key] * V[key, this thread's vec4]
//   O = epilogue(all_reduce(acc) / sum)
//
// A long cache is also split between workgroups. See split_kv.cpp.
#include "core/arithmetic.h"
#include "gpu/kernels/attention/attention.h"

namespace tilewright::gpu {

using enum AttentionProblem::Input;

void FlashDecoding::generate(Builder& kernel, const Arguments& args) const {
  constexpr int kEarlyValues = 16;
  const AttentionWork work(kernel, form, 1, args);
  const Memory weights = kernel.shared(int64_t{kernel.threads()} * size_of(DType::f32));
  // The threads that share a vec4 of the output.
  const RowGroup sharers{
      .threads = kernel.threads(),
      .size = kernel.threads() / static_cast<int>(power_above(form.vec4s(kValues))),
      .across = true,
      .lanes = kVec4,
      .subgroups = form.subgroups};
  const Val vec4 = sharers.row_in_workgroup(kernel);
  const Val end = work.end_key(0);
  AllReduce everyone(kernel, RowGroup::whole_workgroup(kernel.threads(), form.subgroups));
  const OnlineSoftmax softmax(kernel, 1);

  kernel.loop(work.first_key(), end, kernel.threads(), [&](Val first) {
    const Val key = min(first + kernel.thread(), end - 1);
    const auto read_value = [&](int key_in_round) {
      return work.read(kValues, min(first + sharers.rank(kernel) + key_in_round, end - 1), vec4);
    };
    // As many as fit in registers are loaded beside the keys, and so cost no second wait.
    std::vector<Vals> values;
    for (int i = 0; i < kernel.threads() && std::ssize(values) < kEarlyValues; i += sharers.size)
      values.push_back(read_value(i));
    Val dot = kernel.literal(0.0, DType::f32);
    for (int i = 0; i < form.vec4s(kKeys); ++i)
      dot = add_dot(dot, work.read_query(0, i), work.read(kKeys, key, i));
    kernel.barrier();
    write_elements(
        weights, DType::f32, kernel.thread(),
        softmax.update(everyone, {work.score(0, key, dot)}, {first + kernel.thread() < end}));
    kernel.barrier();
    for (int i = 0; i < kernel.threads(); i += sharers.size) {
      const int number = i / sharers.size;
      softmax.accumulate(0, read_elements(weights, DType::f32, sharers.rank(kernel) + i, 1)[0],
                         number < kEarlyValues ? values[number] : read_value(i));
    }
  });
  kernel.barrier();

  const Val sum = softmax.sum(everyone);
  const Vals acc = AllReduce(kernel, sharers)(softmax.acc(0), std::plus<>());
  kernel.when(equal(sharers.rank(kernel), 0),
              [&] { work.store(0, vec4, acc, softmax.max(), sum); });
}

}  // namespace tilewright::gpu
