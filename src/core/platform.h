// Every call to the operating system: files, libraries, large allocations and cores. platform/ has
// a file for each system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tilewright {

// Bytes, and whatever keeps them alive.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

// All text is UTF-8. On Windows, a path's own conversions would use the user's code page instead.
inline std::filesystem::path path_of(std::string_view utf8) {
  return std::u8string(utf8.begin(), utf8.end());
}
inline std::string utf8_of(const std::filesystem::path& path) {
  const std::u8string utf8 = path.u8string();
  return {utf8.begin(), utf8.end()};
}

// Maps a whole file for reading.
SharedBytes map_file(const std::filesystem::path& path);

// Lets the system take back the pages of part of a mapped file. They can still be read.
void release_mapped(std::span<const std::byte> bytes);

// Readers, in this process or another, see the old file or the whole new one.
void write_file_atomically(const std::filesystem::path& path, std::string_view contents);

// Empty if the variable is not set.
std::filesystem::path path_in_environment(const char* variable);

// TILEWRIGHT_CACHE, or else a folder in the user's cache. It may not exist yet.
std::optional<std::filesystem::path> cache_folder();

// A shared library, loaded for the life of the process.
class Library {
 public:
  // Takes the first of `files` that loads, or throws the reason. `title` is for messages.
  Library(std::string title, std::span<const char* const> files);
  void* find(const char* symbol) const;

 private:
  std::string title_;
  void* handle_ = nullptr;
};

// Keeps the shared library that holds this code from being unloaded, since open devices and their
// threads last as long as the process.
void stay_loaded();

// Has `handler` called, once or more, as the process ends, as early as the system allows. It must
// be the same each time.
void call_before_exit(void (*handler)()) noexcept;

// Aligned to a cache line, on huge pages where that pays. May be null.
void* allocate_host(int64_t bytes);
void free_host(void* data);

// The cores that this process may run on, within its container's quota.
int usable_cores();

// How many forks lie between this process and the first.
int fork_count();

// A fork waits until no thread holds one, so that the child inherits none that is locked.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

// They differ from one process to the next.
uint32_t random_bits();

// Whether standard error is a terminal.
bool has_terminal();

// The processor's product name.
std::string processor_name();

}  // namespace tilewright
