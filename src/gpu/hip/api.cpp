#include "gpu/hip/api.h"

#include <array>
#include <memory>

#include "core/platform.h"
#include "core/text.h"

namespace tilewright::hip {

namespace {

#ifdef _WIN32
constexpr std::array kCudaFiles = {"nvcuda.dll"};
constexpr std::array kNvrtcFiles = {"nvrtc64_130_0.dll", "nvrtc64_120_0.dll"};
constexpr std::array kHipFiles = {"amdhip64_7.dll", "amdhip64_6.dll"};
constexpr std::array kHiprtcFiles = {"hiprtc0702.dll", "hiprtc0701.dll", "hiprtc0700.dll",
                                     "hiprtc0604.dll", "hiprtc0603.dll", "hiprtc0602.dll",
                                     "hiprtc0601.dll", "hiprtc.dll"};
#else
constexpr std::array kCudaFiles = {"libcuda.so.1"};
constexpr std::array kNvrtcFiles = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};
constexpr std::array kHipFiles = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"};
constexpr std::array kHiprtcFiles = {"libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"};
#endif

#define TILEWRIGHT_FIND_CALL(member, cuda_name, hip_name, parameters) \
  api.member = reinterpret_cast<decltype(api.member)>(                \
      library.find(vendor == Vendor::cuda ? #cuda_name : #hip_name));
#define TILEWRIGHT_FIND_OWN_CALL(member, name, parameters) \
  api.member = reinterpret_cast<decltype(api.member)>(library.find(#name));

Driver load_driver(Vendor vendor) {
  const Library library = vendor == Vendor::cuda ? Library("the NVIDIA driver", kCudaFiles)
                                                 : Library("ROCm's HIP", kHipFiles);
  Driver api{vendor};
  TILEWRIGHT_DRIVER_CALLS(TILEWRIGHT_FIND_CALL)
  if (vendor == Vendor::cuda) {
    TILEWRIGHT_CUDA_CALLS(TILEWRIGHT_FIND_OWN_CALL)
  } else {
    TILEWRIGHT_HIP_CALLS(TILEWRIGHT_FIND_OWN_CALL)
    TILEWRIGHT_FIND_OWN_CALL(hip_error_text, hipGetErrorString, ())
  }
  api.check(api.init(0), "start");
  return api;
}

Compiler load_compiler(Vendor vendor) {
  const Library library =
      vendor == Vendor::cuda ? Library("NVRTC", kNvrtcFiles) : Library("hipRTC", kHiprtcFiles);
  Compiler api{vendor};
  TILEWRIGHT_COMPILER_CALLS(TILEWRIGHT_FIND_CALL)
  if (vendor == Vendor::cuda) {
    TILEWRIGHT_NVRTC_CALLS(TILEWRIGHT_FIND_OWN_CALL)
  }
  return api;
}

template <auto kLoad, Vendor kVendor>
const auto& loaded_once() {
  static const auto api = kLoad(kVendor);
  return api;
}

}  // namespace

const Driver& Driver::of(Vendor vendor) {
  return vendor == Vendor::cuda ? loaded_once<load_driver, Vendor::cuda>()
                                : loaded_once<load_driver, Vendor::hip>();
}

const Compiler& Compiler::of(Vendor vendor) {
  return vendor == Vendor::cuda ? loaded_once<load_compiler, Vendor::cuda>()
                                : loaded_once<load_compiler, Vendor::hip>();
}

void Driver::check(int status, std::string_view action) const {
  if (handled(status) == 0) return;
  const char* reason = hip_error_text ? hip_error_text(status) : nullptr;
  if (cuda_error_text) cuda_error_text(status, &reason);
  // After these, which both vendors number alike, the context fails every call: a memory fault, an
  // illegal address, a timeout, a destroyed context, and the ways in which a kernel traps.
  const bool is_fatal = status == 214 || status == 700 || status == 702 || status == 709 ||
                        status == 710 || (status >= 714 && status <= 719);
  const ErrorCode code = is_fatal ? ErrorCode::device_lost : ErrorCode::internal;
  fail(status == out_of_memory ? ErrorCode::out_of_memory : code, "{} failed to {}: {} (error {})",
       kind_of(vendor), action, reason ? reason : "no reason is given", status);
}

std::string Compiler::build(const std::string& source, const std::string& architecture) const {
  Handle program = nullptr;
  if (create_program(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr) != 0)
    fail(ErrorCode::internal, "{} failed to start its compiler", kind_of(vendor));
  const std::unique_ptr<Handle, int (*)(Handle*)> owner(&program, destroy_program);
  const std::string target =
      (vendor == Vendor::cuda ? "--gpu-architecture=" : "--offload-arch=") + architecture;
  std::vector<const char*> options = {"-std=c++17"};
  if (vendor == Vendor::hip) options.insert(options.end(), {"-O3", "-fno-strict-aliasing"});
  if (!architecture.empty()) options.push_back(target.c_str());

  const bool succeeded = compile(program, static_cast<int>(options.size()), options.data()) == 0;
  size_t size = 0;
  (succeeded ? code_size : log_size)(program, &size);
  std::string result(size, '\0');
  const bool has_result = (succeeded ? code : log)(program, result.data()) == 0;
  if (!succeeded || !has_result)
    fail(ErrorCode::internal, "{} failed to compile a kernel: {}", kind_of(vendor), result.c_str());
  return result;
}

}  // namespace tilewright::hip
