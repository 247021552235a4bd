// What the C API's handles point to, and what each of its functions does at the border.
#pragma once

#include "core/exhaustion.h"
#include "tilewright/c_api.h"
#include "tilewright/model.h"

// NOLINTBEGIN(readability-identifier-naming): the names are the C API's
struct tw_error {
  tilewright::ErrorCode code;
  std::string message;
};

struct tw_device {
  explicit tw_device(const tilewright::Device& opened);
  const tilewright::Device device;
  const tw_device_info info;
};

struct tw_tensor {
  explicit tw_tensor(tilewright::Tensor held, bool cannot_be_written = false);
  tw_tensor(const tw_tensor&) = delete;
  const tilewright::Tensor tensor;
  const bool is_read_only;
  const tilewright::Shape shape;
  const tw_device device;
  const tw_tensor_info info;
};
// NOLINTEND(readability-identifier-naming)

namespace tilewright::c {

// For the exception in hand.
tw_error* caught_error() noexcept;

template <class Work>
tw_error* error_of(const Work& work) noexcept try {
  reporting_exhaustion(work);
  return nullptr;
} catch (...) {
  return caught_error();
}

// Checks the pointers that one function was given.
struct Arguments {
  const char* function;

  template <class T>
  T& one(T* pointer, const char* name) const {
    return *many(pointer, 1, name).data();
  }
  template <class T>
  std::span<T> many(T* pointer, size_t count, const char* name) const {
    if (!pointer && count > 0) fail("{}: {} is NULL; it must not be", function, name);
    return {pointer, count};
  }
  const char* string(const char* pointer, const char* name) const { return &one(pointer, name); }
  DType dtype(int32_t code) const;
  // A shape, or strides.
  Shape axes(const int64_t* values, int64_t rank, const char* name) const;
};

int32_t code_of(DType dtype);

// A tensor over the caller's memory. `release` is called only if this succeeds.
tw_tensor* wrapping(ExternalMemory memory, const Device& device, bool is_read_only,
                    std::function<void()> release);

}  // namespace tilewright::c
