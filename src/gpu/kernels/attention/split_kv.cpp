// The second launch of attention whose keys were split between workgroups, which fills the device
// when there are few queries and a long KV cache.
//
// Each split has left a record for each query in scratch memory: the vec4s of its accumulator, and
// then one that starts with its max and its sum. A thread owns one vec4 of one row of O, and treats
// each record as a single score, `max`, that counts `sum` times.
//
//   for each split:  weight = softmax.update(its max, its sum);  acc += weight * its accumulator
//   O = epilogue(acc / sum)
#include "core/arithmetic.h"
#include "gpu/kernels/attention/attention.h"

namespace tilewright::gpu {

void SplitKvMerge::generate(Builder& kernel, const Arguments& args) const {
  const Operands operands(kernel, signature, args.operands);
  const int64_t vec4s = ceil_div(output.head_size, kVec4);
  const Val query = kernel.global_thread() / vec4s;
  const Val vec4 = kernel.global_thread() % vec4s;
  const Val rows = kernel.argument(args.rows.count);
  kernel.when(query < kernel.argument(args.batch.count) * rows, [&] {
    const OnlineSoftmax softmax(kernel, 1);
    AllReduce alone(kernel, {.threads = kernel.threads(), .size = 1});
    const Val first = query * kernel.argument(args.splits);
    kernel.loop(first, first + kernel.argument(args.splits), 1, [&](Val record) {
      const auto read = [&](Val place) {
        return operands.read(0, (record * (vec4s + 1) + place) * kVec4, kVec4);
      };
      const Vals max_and_sum = read(vec4s);
      softmax.accumulate(0, softmax.update(alone, {max_and_sum[0]}, {1}, max_and_sum[1])[0],
                         read(vec4));
    });
    const Point batch(kernel, args.batch, batch_rank, query / rows);
    const Point row(kernel, args.rows, 1, query % rows);
    output.store(kernel, operands, vec4, softmax.acc(0), softmax.sum(alone),
                 [&](int operand, Val column) {
                   return batch.offset(operand) + row.offset(operand) +
                          Point(kernel, args.columns, 1, column).offset(operand);
                 });
  });
}

}  // namespace tilewright::gpu
