// Formatting text and raising errors, without the weight of fmt's full header in every file.
#pragma once

#include <fmt/base.h>

#include <string>
#include <string_view>

#include "tilewright/dtype.h"
#include "tilewright/error.h"

namespace tilewright {

std::string format_text(fmt::string_view pattern, fmt::format_args arguments);

// Turns a value into something that fmt's light header can print. Types add their own overloads.
template <class T>
const T& printable(const T& value) {
  return value;  // NOLINT(bugprone-return-const-ref-from-parameter): used within one expression
}
inline std::string_view printable(DType dtype) { return name_of(dtype); }

template <class... Arguments>
std::string text(fmt::string_view pattern, const Arguments&... arguments) {
  return [&](const auto&... values) {
    return format_text(pattern, fmt::make_format_args(values...));
  }(printable(arguments)...);
}

// To add to the message of an error that has been caught, pass its code on.
template <class... Arguments>
[[noreturn]] void fail(ErrorCode code, fmt::string_view pattern, const Arguments&... arguments) {
  throw Error(code, text(pattern, arguments...));
}

// For an invalid argument.
template <class... Arguments>
[[noreturn]] void fail(fmt::string_view pattern, const Arguments&... arguments) {
  throw Error(text(pattern, arguments...));
}

// Calls `work`, whose invalid arguments are not the caller's, and so take another code.
template <class Work>
auto failing_as(ErrorCode code, const Work& work) try {
  return work();
} catch (const Error& error) {
  throw Error(error.code() == ErrorCode::invalid_argument ? code : error.code(), error.what());
}

// For the library's own invariants. A broken one is reported like any other error.
inline void expect(bool condition, const char* invariant) {
  if (!condition) fail(ErrorCode::internal, "internal error: expected {}", invariant);
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string joined;
  std::string_view before;
  for (const auto& item : items) {
    joined += text("{}{}", before, item);
    before = separator;
  }
  return joined;
}

}  // namespace tilewright
