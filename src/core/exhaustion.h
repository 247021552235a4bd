// The standard library has its own exceptions for when memory or threads run out.
#pragma once

#include <new>
#include <system_error>

#include "core/text.h"

namespace tilewright {

// Calls `work`, and turns those into an Error.
template <class Work>
auto reporting_exhaustion(const Work& work) try {
  return work();
} catch (const std::bad_alloc&) {
  fail(ErrorCode::out_of_memory, "the host is out of memory");
} catch (const std::length_error&) {
  fail(ErrorCode::out_of_memory, "the host is out of memory");
} catch (const std::system_error& error) {
  fail(ErrorCode::out_of_memory, "the host is out of resources: {}", error.what());
}

}  // namespace tilewright
