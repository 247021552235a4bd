// Holds our declarations of the vendors' calls and numbers to their real headers.
#include <gtest/gtest.h>

#ifndef TILEWRIGHT_HAS_VENDOR_HEADERS
TEST(Declarations, MatchTheHeaders) { GTEST_SKIP() << "the CUDA and HIP headers were not found"; }
#else

#define __HIP_PLATFORM_AMD__  // NOLINT(bugprone-reserved-identifier)
#include <cuda.h>
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#include <nvrtc.h>

#include "gpu/hip/api.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace tilewright::hip {

namespace {

// How a type is passed: its size, after a star for each pointer to a scalar. So an opaque handle
// matches any other, and CUDA's device addresses, which are integers.
template <class T>
std::string shape_of() {
  using Target = std::remove_cv_t<std::remove_pointer_t<T> >;
  if constexpr (!std::is_pointer_v<T>) {
    return std::to_string(sizeof(T));
  } else if constexpr (std::is_scalar_v<Target>) {
    return "*" + shape_of<Target>();
  } else {
    return std::to_string(sizeof(void*));
  }
}

template <class Result, class... Parameters>
std::string signature(Result (*)(Parameters...)) {
  return (shape_of<Result>() + ... + (" " + shape_of<Parameters>()));
}

// HIP's header overloads this one with a template.
template <class Function>
constexpr Function* plain(Function* function) {
  return function;
}
[[maybe_unused]] constexpr auto plain(hipError_t (*function)(void**, size_t)) { return function; }

// Only the types are used, so nothing is linked.
#define TILEWRIGHT_COMPARE_CALL(member, cuda, hip, parameters)                                \
  EXPECT_EQ(signature(api.member), signature(static_cast<decltype(plain(&(cuda)))>(nullptr))) \
      << #cuda;                                                                               \
  EXPECT_EQ(signature(api.member), signature(static_cast<decltype(plain(&(hip)))>(nullptr)))  \
      << #hip;
#define TILEWRIGHT_COMPARE_OWN_CALL(member, name, parameters) \
  TILEWRIGHT_COMPARE_CALL(member, name, name, parameters)
#define TILEWRIGHT_COMPARE_NUMBER(member, cuda_name, cuda_value, hip_name, hip_value) \
  EXPECT_EQ(Driver{Vendor::cuda}.member, static_cast<int>(cuda_name));                \
  EXPECT_EQ(Driver{Vendor::hip}.member, static_cast<int>(hip_name));

TEST(Declarations, MatchTheDrivers) {
  const Driver api{Vendor::hip};
  TILEWRIGHT_DRIVER_CALLS(TILEWRIGHT_COMPARE_CALL)
  TILEWRIGHT_CUDA_CALLS(TILEWRIGHT_COMPARE_OWN_CALL)
  TILEWRIGHT_HIP_CALLS(TILEWRIGHT_COMPARE_OWN_CALL)
  TILEWRIGHT_COMPARE_OWN_CALL(hip_error_text, hipGetErrorString, ())
  TILEWRIGHT_NUMBERS(TILEWRIGHT_COMPARE_NUMBER)
}

TEST(Declarations, MatchTheCompilers) {
  const Compiler api{Vendor::hip};
  TILEWRIGHT_COMPILER_CALLS(TILEWRIGHT_COMPARE_CALL)
  TILEWRIGHT_NVRTC_CALLS(TILEWRIGHT_COMPARE_OWN_CALL)
}

}  // namespace

}  // namespace tilewright::hip
#endif
