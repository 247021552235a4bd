#include "handles.h"

namespace tilewright::c {

namespace {

constexpr bool same(int in_c, ErrorCode code) { return in_c == static_cast<int>(code); }
static_assert(same(TW_INVALID_ARGUMENT, ErrorCode::invalid_argument) &&
              same(TW_INVALID_MODEL, ErrorCode::invalid_model) &&
              same(TW_UNSUPPORTED, ErrorCode::unsupported) && same(TW_FILE, ErrorCode::file) &&
              same(TW_OUT_OF_MEMORY, ErrorCode::out_of_memory) &&
              same(TW_DEVICE_LOST, ErrorCode::device_lost) &&
              same(TW_NO_SUCH_DEVICE, ErrorCode::no_such_device) &&
              same(TW_CANCELLED, ErrorCode::cancelled) && same(TW_INTERNAL, ErrorCode::internal));

// For when there is no memory for an error. Its message is short enough to need none.
tw_error* last_resort() {
  static tw_error error{ErrorCode::out_of_memory, "out of memory"};
  return &error;
}

}  // namespace

tw_error* caught_error() noexcept try {
  try {
    throw;
  } catch (const Error& error) {
    return new tw_error{error.code(), error.what()};
  } catch (const std::exception& error) {
    return new tw_error{ErrorCode::internal, error.what()};
  } catch (...) {
    return new tw_error{ErrorCode::internal, "a callback threw an exception; it must not"};
  }
} catch (const std::bad_alloc&) {
  return last_resort();
}

}  // namespace tilewright::c

const char* tw_version() { return TILEWRIGHT_VERSION; }

int32_t tw_error_code(const tw_error* error) {
  return error ? static_cast<int32_t>(error->code) : 0;
}

const char* tw_error_message(const tw_error* error) { return error ? error->message.c_str() : ""; }

void tw_error_release(tw_error* error) {
  if (error != tilewright::c::last_resort()) delete error;
}
