// Linux and macOS.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif
#ifdef __APPLE__
#include <sys/sysctl.h>
#else
#include <sys/syscall.h>
#endif

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <random>
#include <system_error>
#include <thread>

#include "core/arithmetic.h"
#include "core/platform.h"
#include "core/text.h"

namespace tilewright {

namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

// Of ForkSafeMutexes, or -1 during a fork.
std::atomic<int> locks_held = 0;

// Waits until the count is one that `next` changes.
void change_locks_held(int (*next)(int)) {
  for (int seen = locks_held;; seen = locks_held) {
    if (next(seen) != seen && locks_held.compare_exchange_strong(seen, next(seen))) return;
    if (next(seen) == seen) std::this_thread::yield();
  }
}

#ifdef __linux__
// The least quota of the process's control group and of those above it, in either version.
int64_t quota_cores() {
  std::filesystem::path group;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::/")) group = line.substr(4);
  }
  int64_t cores = INT32_MAX;
  const auto limit = [&](std::istream& quota_file, std::istream& period_file) {
    int64_t quota = 0;
    int64_t period = 0;
    if (quota_file >> quota && period_file >> period && quota > 0 && period > 0)
      cores = std::min(cores, ceil_div(quota, period));
  };
  std::ifstream quota("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  std::ifstream period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  limit(quota, period);
  for (;; group = group.parent_path()) {
    std::ifstream both("/sys/fs/cgroup" / group / "cpu.max");
    limit(both, both);
    if (!group.has_relative_path()) return cores;
  }
}
#endif

}  // namespace

SharedBytes map_file(const std::filesystem::path& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) fail("cannot open \"{}\": {}", path.string(), last_system_error());
  struct stat status{};
  const bool regular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
  const size_t size = regular ? static_cast<size_t>(status.st_size) : 0;
  void* data = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : nullptr;
  const std::string reason = regular ? last_system_error() : "it is not a regular file";
  close(file);
  if (!regular || data == MAP_FAILED) fail("cannot read \"{}\": {}", path.string(), reason);
  if (size == 0) return {};
  return {{static_cast<const std::byte*>(data), size},
          std::shared_ptr<void>(data, [size](void* start) { munmap(start, size); })};
}

void release_mapped(std::span<const std::byte> bytes) {
  const size_t before = reinterpret_cast<uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(bytes.data()) - before, before + bytes.size(), MADV_DONTNEED);
}

std::filesystem::path path_in_environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value ? value : "";
}

Library::Library(std::string title, std::span<const char* const> files) : title_(std::move(title)) {
  std::string reason;
  for (const char* file : files) {
    handle_ = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (handle_) return;
    if (reason.empty()) reason = dlerror();
  }
  fail("{} cannot be loaded: {}", title_, reason);
}

void* Library::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (!address) fail("{} is too old: it has no {}", title_, symbol);
  return address;
}

// The main thread's locals go before every global, even one that is made after this call.
void call_before_exit(void (*handler)()) noexcept {
  std::atexit(handler);
#ifdef __APPLE__
  if (pthread_main_np() == 0) return;
#else
  if (syscall(SYS_gettid) != getpid()) return;
#endif
  thread_local const std::shared_ptr<void> ending(nullptr, [handler](void*) { handler(); });
}

void stay_loaded() {
  if (Dl_info own{}; dladdr(&locks_held, &own) != 0)
    dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

void* allocate_host(int64_t bytes) {
  // A transpose touches a new 4 KiB page on every row, which huge pages spare the TLB.
  constexpr int64_t kHugePage = 2 * kMiB;
  const int64_t alignment = bytes >= 2 * kHugePage ? kHugePage : 64;
  void* data = std::aligned_alloc(alignment, round_up(bytes, alignment));
#ifdef MADV_HUGEPAGE
  if (data && alignment == kHugePage) madvise(data, bytes, MADV_HUGEPAGE);
#endif
  return data;
}

void free_host(void* data) {
#ifdef __GLIBC__
  // Its heap would keep the pages of a hole, and buffers whose sizes keep changing leave many.
  const size_t page = sysconf(_SC_PAGESIZE);
  size_t bytes = malloc_usable_size(data);
  if (void* start = data; bytes >= 256 * kKiB && std::align(page, page, start, bytes))
    madvise(start, bytes / page * page, MADV_DONTNEED);
#endif
  std::free(data);
}

int fork_count() {
  static int forks = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

void ForkSafeMutex::lock() {
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { change_locks_held([](int held) { return held == 0 ? -1 : held; }); },
                     [] { locks_held = 0; }, [] { locks_held = 0; });
  change_locks_held([](int held) { return held < 0 ? held : held + 1; });
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  --locks_held;
}

uint32_t random_bits() { return std::random_device()(); }

bool has_terminal() { return isatty(STDERR_FILENO) != 0; }

int usable_cores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0)
    return static_cast<int>(std::min<int64_t>(CPU_COUNT(&cores), quota_cores()));
#endif
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

std::string processor_name() {
#ifdef __APPLE__
  char name[256] = {};
  size_t size = sizeof name - 1;
  if (sysctlbyname("machdep.cpu.brand_string", name, &size, nullptr, 0) == 0) return name;
#endif
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name"))
      return line.substr(std::min(line.find(':') + 2, line.size()));
  }
  return "CPU";
}

}  // namespace tilewright
