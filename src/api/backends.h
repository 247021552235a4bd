// The kinds of device. This is the only place that knows them all.
#pragma once

#include <span>

#include "primitive/backend.h"

namespace tilewright::detail {

struct BackendKind {
  std::string_view name;
  // Best first. Throws the reason if there is none.
  std::vector<DeviceInfo> (*list)();
  std::unique_ptr<Backend> (*open)(int index, const DeviceOptions& options);
};

// In the order that "auto" prefers, so the CPU is last.
std::span<const BackendKind> backend_kinds();

}  // namespace tilewright::detail
