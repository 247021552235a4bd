// The inner loop of a recurrent layer.
#pragma once

#include "cpu/kernels/common/loops.h"

namespace tilewright::cpu {

// Some rows of the hidden state, by some gates of one panel of the weights. Pitches count elements.
template <class Real>
struct GateTile {
  const Real* hidden;
  const Real* weights;  // At the first of those gates.
  Real* sums;           // Likewise.
  int64_t rows, k, gates;
  int64_t row_pitch;  // Of the hidden state, and of each gate's sums.
  int64_t weight_pitch, gate_pitch;
};

using GateLoop = void (*)(const GateTile<float>&);
GateLoop gate_loop();

}  // namespace tilewright::cpu
