// Reads any bytes as a .npy file.
#include "npy.h"

#include "tilewright/error.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  tilewright::cli::parse_npy({reinterpret_cast<const char*>(data), size});
  return 0;
} catch (const tilewright::Error&) {
  return 0;
}
