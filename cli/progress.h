// A bar on standard error for long work, if that is a terminal.
#pragma once

#include <string_view>

namespace tilewright::cli {

class Progress {
 public:
  explicit Progress(std::string_view title) : title_(title) {}
  Progress(const Progress&) = delete;
  ~Progress() { clear(); }

  // `share` is from 0 to 1.
  void show(double share);
  // Before anything else is printed.
  void clear();

 private:
  std::string_view title_;
  int percent_ = -1;  // On the screen.
};

}  // namespace tilewright::cli
