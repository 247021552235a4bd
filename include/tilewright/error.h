// The exception that the library throws.
#pragma once

#include <stdexcept>

namespace tilewright {

/// The base of every error that Tilewright raises. The message names the operation, the offending
/// value and the rule that it breaks.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tilewright
