// The online softmax, which needs no second pass over the scores. For each new tile of them:
//
//   new_max = max(max, the scores)
//   sum = sum * exp(max - new_max) + Σ exp(score - new_max)
//   acc = acc * exp(max - new_max) + Σ exp(score - new_max) * V[key]
//
// At the end, acc / sum is softmax(scores) V.
#include <limits>

#include "gpu/kernels/attention/attention.h"

namespace tilewright::gpu {

Val least_score(Builder& kernel) {
  return kernel.literal(double{std::numeric_limits<float>::lowest()}, DType::f32);
}

OnlineSoftmax::OnlineSoftmax(Builder& kernel, int vec4s)
    : kernel_(kernel),
      max_(least_score(kernel)),
      sum_(kernel.literal(0.0, DType::f32)),
      acc_(zeroed(kernel, vec4s * kVec4, DType::f32)) {}

Vals OnlineSoftmax::update(AllReduce& group, const Vals& scores, const Vals& inside,
                           Val count) const {
  Val new_max = max_.get();
  for (size_t i = 0; i < scores.size(); ++i)
    new_max = larger(new_max, select(inside[i], scores[i], least_score(kernel_)));
  new_max = group({new_max}, larger)[0];
  const Val rescale = apply(Op::exp, max_.get() - new_max);
  max_.set(new_max);
  for (const Variable& value : acc_) value.set(value.get() * rescale);
  Vals weights;
  Val sum = sum_.get() * rescale;
  for (size_t i = 0; i < scores.size(); ++i) {
    weights.push_back(select(inside[i], apply(Op::exp, scores[i] - new_max), 0));
    sum = sum + weights.back() * count;
  }
  sum_.set(sum);
  return weights;
}

void OnlineSoftmax::accumulate(int vec4, Val weight, const Vals& values) const {
  for (int lane = 0; lane < kVec4; ++lane) {
    const Variable& value = acc_[vec4 * kVec4 + lane];
    value.set(multiply_add(weight, values[lane], value.get()));
  }
}

void OnlineSoftmax::add(int vec4, const Vals& weighted) const {
  for (int lane = 0; lane < kVec4; ++lane) {
    const Variable& value = acc_[vec4 * kVec4 + lane];
    value.set(value.get() + weighted[lane]);
  }
}

Vals OnlineSoftmax::acc(int vec4) const {
  return values_of(std::span(acc_).subspan(vec4 * kVec4, kVec4));
}

}  // namespace tilewright::gpu
