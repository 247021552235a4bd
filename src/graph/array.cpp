#include "graph/array.h"

#include "graph/graph.h"

namespace tilewright::graph {

void read_checked(Backend& backend, const PendingChecks& checks, std::vector<Readback> readbacks) {
  backend.require_same_process();
  std::vector<int64_t> offenders(checks.size(), Check::kPassed);
  for (size_t i = 0; i < checks.size(); ++i) {
    if (checks[i]->passed) continue;
    readbacks.push_back(
        {checks[i]->offender.get(), 0, std::as_writable_bytes(std::span(&offenders[i], 1))});
  }
  std::erase_if(readbacks, [](const Readback& readback) { return readback.target.empty(); });
  if (!readbacks.empty()) {
    backend.read(readbacks);
    backend.waits += !backend.is_host();
  }
  for (size_t i = 0; i < checks.size(); ++i) {
    if (offenders[i] != Check::kPassed)
      fail("{}{}{}", checks[i]->before, offenders[i], checks[i]->after);
    checks[i]->passed = true;
  }
}

std::vector<std::byte> download(Backend& backend, const Array& array) {
  const int64_t start = array.layout.first() * size_of(array.dtype);
  std::vector<std::byte> bytes(array.layout.end() * size_of(array.dtype) - start);
  read_checked(backend, array.checks, {{array.buffer.get(), start, bytes}});
  return bytes;
}

}  // namespace tilewright::graph
