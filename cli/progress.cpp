#include "progress.h"

#include <algorithm>
#include <cstdio>

#include "core/platform.h"
#include "core/text.h"

namespace tilewright::cli {

void Progress::show(double share) {
  static const bool is_seen = has_terminal();
  const int percent = static_cast<int>(std::clamp(share, 0.0, 1.0) * 100);
  if (!is_seen || percent == percent_) return;
  percent_ = percent;
  std::fputs(text("\r{} [{:<25}] {:3}%", title_, std::string(percent / 4, '#'), percent).c_str(),
             stderr);
}

void Progress::clear() {
  if (percent_ >= 0) std::fputs("\r\x1b[K", stderr);
  percent_ = -1;
}

}  // namespace tilewright::cli
