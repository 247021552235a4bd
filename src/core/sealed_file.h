// A file in the cache folder that states its format version, whom it is for, and its checksum:
//
//   tilewright KIND VERSION
//   CHECKSUM                  of all that follows: 64-bit FNV-1a, as 16 hexadecimal digits
//   OWNER
//   CONTENTS
//
// Its name is the checksum of its owner.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tilewright {

class SealedFile {
 public:
  SealedFile(const std::string& kind, int version, std::string owner);

  const std::filesystem::path& path() const { return path_; }

  struct Reading {
    std::optional<std::string> contents = {};
    std::string fault = {};  // Why a file that exists has no contents to give.
  };
  Reading read() const;

  // Atomically.
  void write(std::string_view contents) const;

 private:
  std::string header_, owner_;
  std::filesystem::path path_;
};

}  // namespace tilewright
