// Which values need no name of their own. A browser's compiler spends its time by the statement.
#pragma once

#include "gpu/builder/kernel.h"

namespace tilewright::gpu {

enum class Folding : uint8_t {
  none,
  into_reader,    // It has one reader, and depends on its arguments alone.
  into_variable,  // It is the value of a variable that does not change while it is read.
};

// For each statement.
std::vector<Folding> find_foldings(const Kernel& kernel);

}  // namespace tilewright::gpu
