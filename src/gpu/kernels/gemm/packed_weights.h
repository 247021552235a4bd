// Reads and unpacks the 2-, 4- and 8-bit weights of a QuantisedMatmul.
#pragma once

#include "gpu/kernels/common/operands.h"

namespace tilewright::gpu {

struct Packing {
  int bits = 0;  // 0 if the weights are not packed.
  bool has_zeros = false;
  bool is_integer = false;  // The weights are those of an IntegerMatmul, and stay bytes.

  int weights_in_word() const { return kWordBits / bits; }
  auto operator<=>(const Packing&) const = default;
};

// A thread's vec4 of columns in the weights, the scales and the zeros, which are [panel, k,
// kPanel].
struct PanelColumns {
  Val panel, n;

  Val offset(Val k, Val k_size) const {
    return (panel * k_size + k) * QuantisedMatmul::kPanel + n % QuantisedMatmul::kPanel;
  }
};

// The weight at `place` in the word, less its zero point, which is otherwise half of its range.
Val centred_weight(Val word, int place, int bits, const std::optional<Val>& zero);

// A few steps of K by a vec4 of columns, which stay packed until they are asked for.
struct PackedRun {
  Val weight(int column, int k) const;

  int bits;
  Vals words;  // As [word][column].
  Val shift;   // To the first step.
  Vals scales, zeros;
  Val inside;  // Otherwise the weights count as zeros.
};

}  // namespace tilewright::gpu
