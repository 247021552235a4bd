// How much work a step is, whichever way it is run.
#pragma once

#include "primitive/step.h"

namespace tilewright {

// Read and written, if each element moves once.
double bytes_of(const Step& step);
// For GEMMs and attention alone. Attention counts every key, masked or not.
double flops_of(const Step& step);
// Of any step: those, and what else it does, in the time of one.
double operations_of(const Step& step);

}  // namespace tilewright
