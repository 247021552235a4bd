// An n-dimensional array on a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "tilewright/device.h"
#include "tilewright/dtype.h"

namespace tilewright {

namespace detail {
struct TensorState;
}

using Shape = std::vector<int64_t>;

/// Memory that the caller owns, described for Tensor::wrap.
struct ExternalMemory {
  void* data = nullptr;  ///< The element at index zero, aligned to the element's size.
  DType dtype = DType::f32;
  Shape shape = {};
  std::vector<int64_t> strides = {};  ///< In elements, of either sign. Empty means row-major.
  std::shared_ptr<void> owner = {};   ///< Released when nothing needs `data` any more.
};

/// A handle: copies share their elements. GPU work is queued, and reading waits for it.
class Tensor {
 public:
  /// A row-major tensor whose elements are unspecified, for use as an `out` argument.
  static Tensor empty(DType dtype, const Shape& shape, const Device& device = {});

  /// A copy of row-major host memory.
  static Tensor from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape,
                           const Device& device = {});

  template <class T>
  static Tensor from(const std::vector<T>& values, const Shape& shape, const Device& device = {}) {
    return from_bytes(std::as_bytes(std::span(values)), dtype_of<T>(), shape, device);
  }

  /// Uses the caller's memory with no copy: a host pointer for the CPU, or a device pointer for
  /// CUDA and HIP.
  static Tensor wrap(const ExternalMemory& memory, const Device& device = "cpu");

  /// Uses a WGPUBuffer of the device's DeviceOptions::webgpu_device, row-major, with no copy. Its
  /// usage must include Storage and CopySrc, and its size be at least the tensor's, rounded up to
  /// 16 bytes.
  static Tensor wrap_buffer(void* buffer, DType dtype, const Shape& shape, const Device& device);

  DType dtype() const;
  Shape shape() const;
  std::vector<int64_t> strides() const;  ///< In elements.
  int64_t size() const;                  ///< The number of elements.
  Device device() const;

  /// The address of the element at index zero. WebGPU memory has none, which is an error.
  void* data() const;

  /// The WGPUBuffer of a tensor on WebGPU, for as long as the tensor lives. The work so far has
  /// been submitted.
  void* buffer() const;

  /// A view of some of the elements of this tensor, which must be row-major. `strides` count
  /// elements, and `byte_offset` is a multiple of the element size.
  Tensor strided(const Shape& shape, const std::vector<int64_t>& strides,
                 int64_t byte_offset = 0) const;

  /// This tensor if it is on `device` already, else a row-major copy there.
  Tensor to(const Device& device) const;

  /// Copies the elements out in row-major order. `bytes` must be exactly their size.
  void read(std::span<std::byte> bytes) const;

  template <class T>
  std::vector<T> to_vector() const {
    require_dtype(dtype_of<T>());
    std::vector<T> values(static_cast<size_t>(size()));
    read(std::as_writable_bytes(std::span(values)));
    return values;
  }

 private:
  friend struct detail::Access;
  explicit Tensor(std::shared_ptr<detail::TensorState> state) : state_(std::move(state)) {}
  void require_dtype(DType wanted) const;
  std::shared_ptr<detail::TensorState> state_;
};

}  // namespace tilewright
