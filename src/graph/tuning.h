// Measures which variant of each step is fastest on a device, and keeps the winners in a file.
//
// The file is a SealedFile of kind "tuning", version 1, whose owner describes the device. Each line
// of its contents is a step's signature, a tab, and the name of a variant.
#pragma once

#include <filesystem>

#include "graph/choices.h"
#include "graph/schedule.h"

namespace tilewright::graph {

// The stored winners. A damaged or foreign file is ignored, with a warning on standard error.
Choices load_tuning(const DeviceInfo& device);

// Adds to the stored winners, and returns the file.
std::filesystem::path store_tuning(const DeviceInfo& device,
                                   const std::map<std::string, std::string>& winners);

struct Contest {
  std::string winner;
  double default_seconds, best_seconds;
};

// The default wins unless another is clearly faster.
Contest time_variants(const Step& step, Backend& backend);

}  // namespace tilewright::graph
