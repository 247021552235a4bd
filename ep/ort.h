// ONNX Runtime's C++ wrappers of its C interface, and the way back across that interface.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include "core/text.h"

namespace tilewright::ep {

// Of the interface. ONNX Runtime 1.24 and every later release serve it.
constexpr uint32_t kOrtVersion = 24;
constexpr const char* kName = "TilewrightExecutionProvider";
constexpr const char* kVendor = "Tilewright";
// "tile". It is wider than a PCI vendor's number, so no other provider takes our memory for its
// own.
constexpr uint32_t kVendorId = 0x74696C65;

// Calls `work` for ONNX Runtime, which must not see an exception.
template <class Work>
OrtStatus* status_of(const Work& work) noexcept try {
  work();
  return nullptr;
} catch (const Error& error) {
  const OrtErrorCode code = error.code() == ErrorCode::invalid_argument ? ORT_INVALID_ARGUMENT
                            : error.code() == ErrorCode::invalid_model  ? ORT_INVALID_GRAPH
                            : error.code() == ErrorCode::unsupported    ? ORT_NOT_IMPLEMENTED
                                                                        : ORT_EP_FAIL;
  return Ort::GetApi().CreateStatus(code, error.what());
} catch (const std::exception& error) {
  return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
}

}  // namespace tilewright::ep
