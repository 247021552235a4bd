#include "core/sealed_file.h"

#include "core/platform.h"
#include "core/text.h"

namespace tilewright {

namespace {

constexpr size_t kChecksumLine = 17;

std::string checksum_of(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return text("{:016x}", hash);
}

}  // namespace

SealedFile::SealedFile(const std::string& kind, int version, std::string owner)
    : header_(text("tilewright {} {}\n", kind, version)), owner_(std::move(owner) + "\n") {
  if (const auto folder = cache_folder()) path_ = *folder / kind / checksum_of(owner_);
}

SealedFile::Reading SealedFile::read() const {
  if (std::error_code error; !std::filesystem::exists(path_, error)) return {};
  try {
    const SharedBytes mapped = map_file(path_);
    std::string_view rest(reinterpret_cast<const char*>(mapped.bytes.data()), mapped.bytes.size());
    if (!rest.starts_with(header_))
      fail("it does not start with \"{}\"", header_.substr(0, header_.size() - 1));
    rest.remove_prefix(header_.size());
    if (rest.size() < kChecksumLine || !rest.starts_with(checksum_of(rest.substr(kChecksumLine))))
      fail("it is damaged");
    rest.remove_prefix(kChecksumLine);
    if (!rest.starts_with(owner_)) fail("it was made for another device");
    return {.contents = std::string(rest.substr(owner_.size()))};
  } catch (const Error& error) {
    return {.fault = error.what()};
  }
}

void SealedFile::write(std::string_view contents) const {
  if (path_.empty()) fail("there is no cache folder; set TILEWRIGHT_CACHE or HOME");
  std::error_code ignored;  // The write reports a missing folder.
  std::filesystem::create_directories(path_.parent_path(), ignored);
  const std::string sealed = owner_ + std::string(contents);
  write_file_atomically(path_, header_ + checksum_of(sealed) + "\n" + sealed);
}

}  // namespace tilewright
