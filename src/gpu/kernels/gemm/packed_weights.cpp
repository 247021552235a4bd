#include "gpu/kernels/gemm/packed_weights.h"

namespace tilewright::gpu {

// A weight is masked where it lies, into the significand of a power of two whose last place of the
// field is worth 1. That saves a shift, and a conversion, which most GPUs do at a quarter of the
// rate.
Val centred_weight(Val word, int place, int bits, const std::optional<Val>& zero) {
  constexpr int kSignificandBits = 23;
  constexpr int kExponentBias = 127;
  constexpr int kHalfWord = kWordBits / 2;
  const int64_t mask = (1 << bits) - 1;
  if (zero) return convert((word >> (place * bits)) & mask, DType::f32) - *zero;
  const int position = place * bits % kHalfWord;
  const int exponent = kSignificandBits - position;
  const Val field = (place * bits < kHalfWord ? word : word >> kHalfWord) & (mask << position);
  const Val raised = field | (int64_t{kExponentBias + exponent} << kSignificandBits);
  return from_words({&raised, 1}, DType::f32) - ((1 << exponent) + (1 << (bits - 1)));
}

Val PackedRun::weight(int column, int k) const {
  const int in_word = kWordBits / bits;
  const auto zero = zeros.empty() ? std::nullopt : std::optional(zeros[column]);
  return centred_weight(words[k / in_word * kVec4 + column] >> shift, k % in_word, bits, zero) *
         select(inside, scales[column], 0);
}

}  // namespace tilewright::gpu
