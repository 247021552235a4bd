// WebAssembly, which has one thread and no files. What is not here is never linked.
#include <cstdlib>

#include "core/arithmetic.h"
#include "core/platform.h"

namespace tilewright {

void* allocate_host(int64_t bytes) {
  return bytes < INT32_MAX - 64 ? std::aligned_alloc(64, round_up(bytes, 64)) : nullptr;
}

void free_host(void* data) { std::free(data); }

int fork_count() { return 0; }

int usable_cores() { return 1; }

std::string processor_name() { return "WebAssembly"; }

}  // namespace tilewright
