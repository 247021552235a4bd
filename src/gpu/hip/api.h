// The calls that are used from the CUDA driver and from HIP, and from their run-time compilers. The
// two vendors differ only in names and numbers. The libraries are loaded on demand, so the build
// needs neither SDK; a test holds these declarations to the real headers.
#pragma once

#include <cstddef>

#include "gpu/builder/cpp.h"

namespace tilewright::hip {

using gpu::Vendor;
using Handle = void*;  // A context, a stream, an event, a module, a function, a graph or a program.

// The member, CUDA's name, HIP's name, and the parameters. Each returns a status, 0 for success.
// clang-format off
#define TILEWRIGHT_DRIVER_CALLS(X) \
  X(init, cuInit, hipInit, (unsigned)) \
  X(device_count, cuDeviceGetCount, hipGetDeviceCount, (int*)) \
  X(device, cuDeviceGet, hipDeviceGet, (int*, int)) \
  X(device_name, cuDeviceGetName, hipDeviceGetName, (char*, int, int)) \
  X(device_bytes, cuDeviceTotalMem_v2, hipDeviceTotalMem, (size_t*, int)) \
  X(attribute, cuDeviceGetAttribute, hipDeviceGetAttribute, (int*, int, int)) \
  X(finish_device, cuCtxSynchronize, hipDeviceSynchronize, ()) \
  X(allocate, cuMemAlloc_v2, hipMalloc, (void**, size_t)) \
  X(free, cuMemFree_v2, hipFree, (void*)) \
  X(upload, cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync, (void*, const void*, size_t, Handle)) \
  X(download, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync, (void*, void*, size_t, Handle)) \
  X(create_stream, cuStreamCreate, hipStreamCreateWithFlags, (Handle*, unsigned)) \
  X(destroy_stream, cuStreamDestroy_v2, hipStreamDestroy, (Handle)) \
  X(finish_stream, cuStreamSynchronize, hipStreamSynchronize, (Handle)) \
  X(wait_for_event, cuStreamWaitEvent, hipStreamWaitEvent, (Handle, Handle, unsigned)) \
  X(create_event, cuEventCreate, hipEventCreateWithFlags, (Handle*, unsigned)) \
  X(record_event, cuEventRecord, hipEventRecord, (Handle, Handle)) \
  X(query_event, cuEventQuery, hipEventQuery, (Handle)) \
  X(time_between, cuEventElapsedTime, hipEventElapsedTime, (float*, Handle, Handle)) \
  X(destroy_event, cuEventDestroy_v2, hipEventDestroy, (Handle)) \
  X(load_module, cuModuleLoadData, hipModuleLoadData, (Handle*, const void*)) \
  X(find_function, cuModuleGetFunction, hipModuleGetFunction, (Handle*, Handle, const char*)) \
  X(set_attribute, cuFuncSetAttribute, hipFuncSetAttribute, (Handle, int, int)) \
  X(launch, cuLaunchKernel, hipModuleLaunchKernel, (Handle, unsigned, unsigned, unsigned, \
    unsigned, unsigned, unsigned, unsigned, Handle, void**, void**)) \
  X(begin_capture, cuStreamBeginCapture_v2, hipStreamBeginCapture, (Handle, int)) \
  X(end_capture, cuStreamEndCapture, hipStreamEndCapture, (Handle, Handle*)) \
  X(instantiate, cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, \
    (Handle*, Handle, unsigned long long)) \
  X(destroy_graph, cuGraphDestroy, hipGraphDestroy, (Handle)) \
  X(replay, cuGraphLaunch, hipGraphLaunch, (Handle, Handle)) \
  X(destroy_replay, cuGraphExecDestroy, hipGraphExecDestroy, (Handle))

// What one vendor alone has, or is asked for: the member, the name, and the parameters.
#define TILEWRIGHT_CUDA_CALLS(X) \
  X(cuda_error_text, cuGetErrorString, (int, const char**)) \
  X(retain_context, cuDevicePrimaryCtxRetain, (Handle*, int)) \
  X(push_context, cuCtxPushCurrent_v2, (Handle)) \
  X(pop_context, cuCtxPopCurrent_v2, (Handle*))
#define TILEWRIGHT_HIP_CALLS(X) \
  X(get_device, hipGetDevice, (int*)) \
  X(set_device, hipSetDevice, (int)) \
  X(take_last_error, hipGetLastError, ()) \
  X(runtime_version, hipRuntimeGetVersion, (int*))
#define TILEWRIGHT_NVRTC_CALLS(X) \
  X(architecture_count, nvrtcGetNumSupportedArchs, (int*)) \
  X(architectures, nvrtcGetSupportedArchs, (int*))

#define TILEWRIGHT_COMPILER_CALLS(X) \
  X(compiler_version, nvrtcVersion, hiprtcVersion, (int*, int*)) \
  X(create_program, nvrtcCreateProgram, hiprtcCreateProgram, \
    (Handle*, const char*, const char*, int, const char* const*, const char* const*)) \
  X(compile, nvrtcCompileProgram, hiprtcCompileProgram, (Handle, int, const char* const*)) \
  X(log_size, nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, (Handle, size_t*)) \
  X(log, nvrtcGetProgramLog, hiprtcGetProgramLog, (Handle, char*)) \
  X(code_size, nvrtcGetCUBINSize, hiprtcGetCodeSize, (Handle, size_t*)) \
  X(code, nvrtcGetCUBIN, hiprtcGetCode, (Handle, char*)) \
  X(destroy_program, nvrtcDestroyProgram, hiprtcDestroyProgram, (Handle*))

// The constant, CUDA's name and value, and HIP's name and value.
#define TILEWRIGHT_NUMBERS(X) \
  X(out_of_memory, CUDA_ERROR_OUT_OF_MEMORY, 2, hipErrorOutOfMemory, 2) \
  X(not_ready, CUDA_ERROR_NOT_READY, 600, hipErrorNotReady, 600) \
  X(non_blocking, CU_STREAM_NON_BLOCKING, 1, hipStreamNonBlocking, 1) \
  X(untimed, CU_EVENT_DISABLE_TIMING, 2, hipEventDisableTiming, 2) \
  X(relaxed_capture, CU_STREAM_CAPTURE_MODE_RELAXED, 2, hipStreamCaptureModeRelaxed, 2) \
  X(shared_limit, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8, \
    hipFuncAttributeMaxDynamicSharedMemorySize, 8) \
  X(max_threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1, \
    hipDeviceAttributeMaxThreadsPerBlock, 56) \
  X(shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97, \
    hipDeviceAttributeMaxSharedMemoryPerBlock, 74) \
  X(wave_size, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10, hipDeviceAttributeWarpSize, 87) \
  X(compute_units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16, \
    hipDeviceAttributeMultiprocessorCount, 63) \
  X(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75, \
    hipDeviceAttributeComputeCapabilityMajor, 23) \
  X(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76, \
    hipDeviceAttributeComputeCapabilityMinor, 61)

#define TILEWRIGHT_DECLARE_CALL(member, cuda, hip, parameters) \
  int (*member) parameters = nullptr;  // NOLINT(bugprone-macro-parentheses)
#define TILEWRIGHT_DECLARE_OWN_CALL(member, name, parameters) \
  TILEWRIGHT_DECLARE_CALL(member, name, name, parameters)
#define TILEWRIGHT_DECLARE_NUMBER(member, cuda_name, cuda_value, hip_name, hip_value) \
  int member = vendor == Vendor::cuda ? (cuda_value) : (hip_value);  // NOLINT(bugprone-branch-clone)
// clang-format on

// `of` throws the reason if the library is missing.
struct Driver {
  static const Driver& of(Vendor vendor);
  // Throws unless `status` is success.
  void check(int status, std::string_view action) const;
  // HIP keeps a failure as the thread's last error, which the caller would take for its own.
  int handled(int status) const {
    if (status != 0 && take_last_error) take_last_error();
    return status;
  }

  Vendor vendor;
  const char* (*hip_error_text)(int) = nullptr;
  TILEWRIGHT_CUDA_CALLS(TILEWRIGHT_DECLARE_OWN_CALL)
  TILEWRIGHT_HIP_CALLS(TILEWRIGHT_DECLARE_OWN_CALL)
  TILEWRIGHT_DRIVER_CALLS(TILEWRIGHT_DECLARE_CALL)
  TILEWRIGHT_NUMBERS(TILEWRIGHT_DECLARE_NUMBER)
};

struct Compiler {
  static const Compiler& of(Vendor vendor);
  // The machine code for an architecture such as "sm_90" or "gfx1100". For HIP, an empty one means
  // that of the current device.
  std::string build(const std::string& source, const std::string& architecture) const;

  Vendor vendor;
  TILEWRIGHT_COMPILER_CALLS(TILEWRIGHT_DECLARE_CALL)
  TILEWRIGHT_NVRTC_CALLS(TILEWRIGHT_DECLARE_OWN_CALL)
};

constexpr const char* kind_of(Vendor vendor) { return vendor == Vendor::cuda ? "cuda" : "hip"; }

}  // namespace tilewright::hip
