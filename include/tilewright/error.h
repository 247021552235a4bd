// The exception that the library throws.
#pragma once

#include <stdexcept>
#include <string>

namespace tilewright {

/// What kind of thing went wrong. The numbers never change, and 0 is not among them.
enum class ErrorCode : int {  // NOLINT(performance-enum-size): as wide as an enum of C
  invalid_argument = 1,       ///< A value, a shape or a type breaks a rule.
  invalid_model = 2,          ///< The model is damaged, malformed, or past a limit.
  unsupported = 3,            ///< It is valid, but this library or this device cannot do it.
  file = 4,                   ///< A file cannot be opened or read.
  out_of_memory = 5,          ///< On the host or a device. Free something, and call again.
  device_lost = 6,            ///< All later work on the device fails too.
  no_such_device = 7,         ///< It is unknown, or cannot be opened on this machine.
  cancelled = 8,              ///< The caller stopped the run.
  internal = 9,               ///< A fault of the library, a driver or its compiler.
};

/// The base of every error that Tilewright raises. The message names the operation, the offending
/// value and the rule that it breaks.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_ = ErrorCode::invalid_argument;
};

}  // namespace tilewright
