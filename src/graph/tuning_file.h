// Keeps a device's winning variants in a file.
//
// The file is a SealedFile of kind "tuning", version 1, whose owner describes the device. Each line
// of its contents is the signature of a step or of a class, a tab, and the name of a variant.
#pragma once

#include <filesystem>

#include "graph/choices.h"

namespace tilewright::graph {

// The stored winners. A damaged or foreign file is ignored, with a warning on standard error.
Choices load_tuning(const DeviceInfo& device);

// Adds to the stored winners, and returns the file.
std::filesystem::path store_tuning(const DeviceInfo& device,
                                   const std::map<std::string, std::string>& winners);

}  // namespace tilewright::graph
