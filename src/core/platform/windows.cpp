// Windows.
#include <io.h>
#include <malloc.h>
#include <windows.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>

#include "core/platform.h"
#include "core/text.h"

namespace tilewright {

namespace {

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

std::string last_system_error() {
  const DWORD code = GetLastError();
  wchar_t words[512] = {};
  FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, code, 0,
                 words, static_cast<DWORD>(std::size(words)), nullptr);
  const std::string message = utf8_of(words);
  return text("{} (error {})", message.substr(0, message.find_last_not_of(". \r\n") + 1), code);
}

}  // namespace

SharedBytes map_file(const std::filesystem::path& path) {
  const Handle file(CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE,
                                nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr),
                    CloseHandle);
  LARGE_INTEGER size{};
  if (file.get() == INVALID_HANDLE_VALUE || !GetFileSizeEx(file.get(), &size))
    fail("cannot open \"{}\": {}", utf8_of(path), last_system_error());
  if (size.QuadPart == 0) return {};
  const Handle mapping(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr),
                       CloseHandle);
  void* data = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, 0) : nullptr;
  if (!data) fail("cannot read \"{}\": {}", utf8_of(path), last_system_error());
  return {{static_cast<const std::byte*>(data), static_cast<size_t>(size.QuadPart)},
          std::shared_ptr<void>(data, UnmapViewOfFile)};
}

// Unlocking pages that are not locked takes them out of the working set.
void release_mapped(std::span<const std::byte> bytes) {
  VirtualUnlock(const_cast<std::byte*>(bytes.data()), bytes.size());
}

std::filesystem::path path_in_environment(const char* variable) {
  const wchar_t* value = _wgetenv(path_of(variable).c_str());
  return value ? value : L"";
}

Library::Library(std::string title, std::span<const char* const> files) : title_(std::move(title)) {
  std::string reason;
  for (const char* file : files) {
    handle_ = LoadLibraryA(file);
    if (handle_) return;
    if (reason.empty()) reason = text("{}: {}", file, last_system_error());
  }
  fail("{} cannot be loaded: {}", title_, reason);
}

void* Library::find(const char* symbol) const {
  const FARPROC address = GetProcAddress(static_cast<HMODULE>(handle_), symbol);
  if (!address) fail("{} is too old: it has no {}", title_, symbol);
  return reinterpret_cast<void*>(address);
}

void call_before_exit(void (*handler)()) noexcept { std::atexit(handler); }

void stay_loaded() {
  static const wchar_t inside = 0;
  HMODULE own = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     &inside, &own);
}

void* allocate_host(int64_t bytes) { return _aligned_malloc(bytes, 64); }

void free_host(void* data) { _aligned_free(data); }

int fork_count() { return 0; }

void ForkSafeMutex::lock() { mutex_.lock(); }
void ForkSafeMutex::unlock() { mutex_.unlock(); }

uint32_t random_bits() { return std::random_device()(); }

bool has_terminal() { return _isatty(_fileno(stderr)) != 0; }

int usable_cores() { return static_cast<int>(std::max(1U, std::thread::hardware_concurrency())); }

std::string processor_name() {
  char name[256] = "CPU";
  DWORD size = sizeof name;
  RegGetValueA(HKEY_LOCAL_MACHINE, R"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)",
               "ProcessorNameString", RRF_RT_REG_SZ, nullptr, name, &size);
  return name;
}

}  // namespace tilewright
