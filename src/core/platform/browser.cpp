// WebAssembly, whose libraries know of one thread and no files. What is not here is never linked.
#include <cstdlib>

#include "core/arithmetic.h"
#include "core/platform.h"

namespace tilewright {

[[clang::import_module("host"), clang::import_name("random_bits")]] uint32_t host_random_bits();

void* allocate_host(int64_t bytes) {
  return bytes < INT32_MAX - 64 ? std::aligned_alloc(64, round_up(bytes, 64)) : nullptr;
}

void free_host(void* data) { std::free(data); }

int fork_count() { return 0; }

void ForkSafeMutex::lock() { mutex_.lock(); }
void ForkSafeMutex::unlock() { mutex_.unlock(); }

uint32_t random_bits() { return host_random_bits(); }

int usable_cores() { return 1; }

std::string processor_name() { return "WebAssembly"; }

}  // namespace tilewright
