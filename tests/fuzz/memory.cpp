// A large allocation fails here as it would under a cap, where the sanitizer would end the process.
#include <cstdlib>
#include <new>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=32:alloc_dealloc_mismatch=0";
}

// NOLINTNEXTLINE(misc-new-delete-overloads)
void* operator new(size_t bytes) {
  if (void* data = std::malloc(bytes)) return data;
  throw std::bad_alloc();
}
