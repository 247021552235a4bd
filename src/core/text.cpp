// The one file that compiles fmt's formatter, so that the library needs no libfmt at run time.
#define FMT_HEADER_ONLY
#include "core/text.h"

#include <fmt/format.h>

namespace tilewright {

std::string format_text(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace tilewright
