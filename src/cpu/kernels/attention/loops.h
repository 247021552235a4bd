// The inner loop of linear attention.
#pragma once

#include "cpu/kernels/common/loops.h"

namespace tilewright::cpu {

// One step of the recurrence, on a strip of columns of one head's state.
struct LinearStep {
  float* state;                      // [head, the strip's width].
  const float *query, *key, *gains;  // [head].
  const float* rate;                 // Null without the delta rule.
  float* row;                        // The strip of the value, and afterwards of the output.
  int64_t head;
};

struct LinearLoop {
  int64_t width;
  void (*step)(const LinearStep&);
};
LinearLoop linear_loop();

}  // namespace tilewright::cpu
