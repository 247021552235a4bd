// What the standard library can do on any system that has files.
#include <cerrno>
#include <fstream>
#include <random>

#include "core/platform.h"
#include "core/text.h"

namespace tilewright {

void write_file_atomically(const std::filesystem::path& path, std::string_view contents) {
  const auto draft = path.parent_path() / text(".{:08x}.part", std::random_device()());
  std::ofstream file(draft, std::ios::binary);
  file.write(contents.data(), static_cast<std::streamsize>(contents.size()));
  file.close();
  std::error_code error(file ? 0 : errno, std::generic_category());
  if (file) std::filesystem::rename(draft, path, error);
  if (file && !error) return;
  const std::string reason = error.message();
  std::filesystem::remove(draft, error);
  fail("cannot write \"{}\": {}", utf8_of(path), reason);
}

std::optional<std::filesystem::path> cache_folder() {
  for (const auto& [variable, below] : {std::pair("TILEWRIGHT_CACHE", ""),
                                        {"XDG_CACHE_HOME", "tilewright"},
                                        {"LOCALAPPDATA", "tilewright"},
                                        {"HOME", ".cache/tilewright"}}) {
    if (const auto folder = path_in_environment(variable); !folder.empty()) return folder / below;
  }
  return std::nullopt;
}

}  // namespace tilewright
