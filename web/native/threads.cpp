// The CPU's workers, which share the module's memory. web/src/threads.ts starts them.
//
// The module is linked with the C library for one thread, which is smaller and needs no JavaScript.
// A worker only runs kernels, so all that it shares of that library is the heap.
#include <atomic>
#include <cstdlib>

#include "cpu/thread_pool.h"

namespace {

std::atomic<bool> is_heap_taken = false;

struct HeapLock {
  HeapLock() {
    while (is_heap_taken.exchange(true, std::memory_order_acquire)) {
    }
  }
  ~HeapLock() { is_heap_taken.store(false, std::memory_order_release); }
};

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-identifier-naming):
// the linker's names
#define TILEWRIGHT_GUARDED(Result, name, parameters, arguments) \
  extern "C" Result __real_##name parameters;                   \
  extern "C" Result __wrap_##name parameters {                  \
    const HeapLock lock;                                        \
    return __real_##name arguments;                             \
  }

TILEWRIGHT_GUARDED(void*, malloc, (size_t bytes), (bytes))
TILEWRIGHT_GUARDED(void*, calloc, (size_t count, size_t bytes), (count, bytes))
TILEWRIGHT_GUARDED(void*, realloc, (void* data, size_t bytes), (data, bytes))
TILEWRIGHT_GUARDED(void*, memalign, (size_t alignment, size_t bytes), (alignment, bytes))
TILEWRIGHT_GUARDED(int, posix_memalign, (void** data, size_t alignment, size_t bytes),
                   (data, alignment, bytes))
TILEWRIGHT_GUARDED(void, free, (void* data), (data))

extern "C" void __wasm_init_tls(void* memory);
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-identifier-naming)

// `memory` is the worker's own: its stack grows down from the end, and its thread-locals are at the
// start. JavaScript has moved the stack there.
[[clang::export_name("work")]] void work(tilewright::cpu::ThreadPool* pool, int worker,
                                         void* memory) {
  __wasm_init_tls(memory);
  pool->work(worker);
}
