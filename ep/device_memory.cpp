#include "device_memory.h"

#include <mutex>

#include "api/state.h"
#include "core/arithmetic.h"
#include "onnx/reader/tensor.h"

namespace tilewright::ep {

namespace {

// Some bytes of a tensor, counted in row-major order.
struct Piece {
  Tensor tensor;
  size_t first, bytes;
};
using Pieces = std::map<uintptr_t, Piece>;

size_t bytes_of(const Tensor& tensor) { return tensor.size() * size_of(tensor.dtype()); }

// ONNX Runtime may lay several values in one allocation, so an address is a place in a range.
class Addresses {
 public:
  void* allocate(size_t bytes) {
    if (bytes > kLargest) return nullptr;
    const std::scoped_lock lock(mutex_);
    const uintptr_t start = next_;
    ends_.emplace(start, start + bytes);
    next_ += round_up(static_cast<int64_t>(bytes) + 1, kAlignment);
    return reinterpret_cast<void*>(start);  // NOLINT(performance-no-int-to-ptr)
  }

  void free(const void* address) {
    const std::scoped_lock lock(mutex_);
    const auto range = ends_.find(reinterpret_cast<uintptr_t>(address));
    if (range == ends_.end()) return;
    pieces_.erase(pieces_.lower_bound(range->first), pieces_.lower_bound(range->second));
    ends_.erase(range);
  }

  void put(const void* address, const Tensor& tensor) {
    const std::scoped_lock lock(mutex_);
    const auto [first, last] = cut_out(address, bytes_of(tensor));
    pieces_.erase(first, last);
    pieces_.emplace(reinterpret_cast<uintptr_t>(address), Piece{tensor, 0, bytes_of(tensor)});
  }

  Pieces get(const void* address, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto [first, last] = cut_out(address, bytes);
    return {first, last};
  }

 private:
  static constexpr size_t kLargest = size_t{1} << 48;
  static constexpr int64_t kAlignment = 4096;

  // The pieces in a range, after splitting those that cross its ends.
  std::pair<Pieces::iterator, Pieces::iterator> cut_out(const void* address, size_t bytes) {
    const auto start = reinterpret_cast<uintptr_t>(address);
    const auto after = ends_.upper_bound(start);
    if (after == ends_.begin() || start + bytes > std::prev(after)->second)
      fail("a value of {} bytes is at {:#x}; it must lie in memory from Tilewright's allocator",
           bytes, start);
    for (const uintptr_t cut : {start, start + bytes}) {
      const auto next = pieces_.lower_bound(cut);
      if (next == pieces_.begin()) continue;
      auto& [place, piece] = *std::prev(next);
      const size_t kept = cut - place;
      if (kept >= piece.bytes) continue;
      pieces_.emplace(cut, Piece{piece.tensor, piece.first + kept, piece.bytes - kept});
      piece.bytes = kept;
    }
    return {pieces_.lower_bound(start), pieces_.lower_bound(start + bytes)};
  }

  std::mutex mutex_;
  uintptr_t next_ = uintptr_t{1} << 62;  // No process has memory there.
  std::map<uintptr_t, uintptr_t> ends_;
  Pieces pieces_;
};

// Values may be freed after this library's statics have been.
Addresses& addresses() {
  static auto& all = *new Addresses;
  return all;
}

bool is_ours(const OrtMemoryDevice* memory) {
  return Ort::GetEpApi().MemoryDevice_GetVendorId(memory) == kVendorId;
}

bool is_host(const OrtMemoryDevice* memory) {
  return Ort::GetEpApi().MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU;
}

const OrtMemoryDevice* memory_of(const OrtValue* value) {
  return Ort::GetEpApi().Value_GetMemoryDevice(value);
}

Device device_of(const OrtValue* value) {
  static const auto& all = *new std::vector(devices());
  const uint32_t index = Ort::GetEpApi().MemoryDevice_GetDeviceId(memory_of(value));
  if (index >= all.size())
    fail("a value is on Tilewright's device {}; the last is {}", index, all.size() - 1);
  return all[index].id;
}

struct Elements {
  DType dtype;
  Shape shape;
};

// A type that we lack may still pass through our memory, as bytes.
Elements elements_of(Ort::ConstValue value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  if (const auto dtype = onnx::dtype_for(info.GetElementType())) return {*dtype, info.GetShape()};
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
    fail(ErrorCode::unsupported, "a tensor of strings must stay in the host's memory");
  return {DType::u8, {static_cast<int64_t>(value.GetTensorSizeInBytes())}};
}

// What may decide a shape stays on the host, where a run can read it without waiting for the
// device. So does a type that the device lacks, on its way to a node that is not ours.
Device home_for(DType dtype, size_t bytes, const Device& device) {
  constexpr size_t kFewScalars = 64;
  const bool may_be_indices = dtype == DType::i64 || dtype == DType::i32;
  const bool stays = bytes <= (may_be_indices ? kMiB : kFewScalars) ||
                     !detail::Access::state(device).backend->supports(dtype);
  return stays ? Device("cpu") : device;
}

void copy(Ort::ConstValue source, Ort::UnownedValue target) {
  const size_t bytes = source.GetTensorSizeInBytes();
  if (bytes != target.GetTensorSizeInBytes())
    fail("copy: the source has {} bytes, and the target {}; they must be equal", bytes,
         target.GetTensorSizeInBytes());
  if (bytes == 0) return;
  Tensor tensor = load(source);
  if (is_ours(memory_of(target))) {
    const Device home = home_for(tensor.dtype(), bytes, device_of(target));
    tensor = is_ours(memory_of(source))
                 ? tensor.to(home)
                 : Tensor::from_bytes({static_cast<const std::byte*>(tensor.data()), bytes},
                                      tensor.dtype(), tensor.shape(), home);
  }
  store(target, tensor);
}

}  // namespace

// To ONNX Runtime our CPU's memory is a GPU's too, since it must not read these addresses.
Ort::MemoryInfo memory_info(int index) {
  return {kVendor,
          OrtMemoryInfoDeviceType_GPU,
          kVendorId,
          static_cast<uint32_t>(index),
          OrtDeviceMemoryType_DEFAULT,
          0,
          OrtDeviceAllocator};
}

Allocator::Allocator(const OrtMemoryInfo* memory)
    : OrtAllocator{}, info(memory_info(Ort::ConstMemoryInfo(memory).GetDeviceId())) {
  version = kOrtVersion;
  Alloc = Reserve = [](OrtAllocator*, size_t bytes) noexcept -> void* {
    try {
      return addresses().allocate(bytes);
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  };
  Free = [](OrtAllocator*, void* address) { addresses().free(address); };
  Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
    return static_cast<const Allocator*>(self)->info;
  };
}

OrtDataTransferImpl* new_data_transfer() {
  auto* transfer = new OrtDataTransferImpl{};
  transfer->ort_version_supported = kOrtVersion;
  transfer->Release = [](OrtDataTransferImpl* self) noexcept { delete self; };
  // NOLINTNEXTLINE(bugprone-exception-escape): a build that loads plugins has their interface
  transfer->CanCopy = [](const OrtDataTransferImpl*, const OrtMemoryDevice* source,
                         const OrtMemoryDevice* target) noexcept {
    return is_ours(source) ? is_ours(target) || is_host(target)
                           : is_host(source) && is_ours(target);
  };
  transfer->CopyTensors = [](OrtDataTransferImpl*, const OrtValue** sources, OrtValue** targets,
                             OrtSyncStream**, size_t count) noexcept {
    return status_of([&] {
      for (size_t i = 0; i < count; ++i)
        copy(Ort::ConstValue(sources[i]), Ort::UnownedValue(targets[i]));
    });
  };
  return transfer;
}

Tensor load(Ort::ConstValue value) {
  const auto [dtype, shape] = elements_of(value);
  if (is_host(memory_of(value)))
    return Tensor::wrap({const_cast<void*>(value.GetTensorRawData()), dtype, shape});
  const size_t bytes = value.GetTensorSizeInBytes();
  if (bytes == 0) return Tensor::empty(dtype, shape, device_of(value));
  const Pieces pieces = addresses().get(value.GetTensorRawData(), bytes);
  if (pieces.size() == 1) {
    const auto& [tensor, first, length] = pieces.begin()->second;
    if (first == 0 && length == bytes && tensor.dtype() == dtype && tensor.shape() == shape)
      return tensor;
  }
  // The caller has laid a value of its own over the memory, or has left some unwritten.
  std::vector<std::byte> all(bytes);
  for (const auto& [place, piece] : pieces) {
    std::vector<std::byte> whole(bytes_of(piece.tensor));
    piece.tensor.read(whole);
    std::ranges::copy(std::span(whole).subspan(piece.first, piece.bytes),
                      &all[place - reinterpret_cast<uintptr_t>(value.GetTensorRawData())]);
  }
  const Tensor tensor =
      Tensor::from_bytes(all, dtype, shape, home_for(dtype, bytes, device_of(value)));
  addresses().put(value.GetTensorRawData(), tensor);
  return tensor;
}

void store(Ort::UnownedValue value, const Tensor& tensor) {
  if (tensor.size() == 0) return;
  if (is_host(memory_of(value))) {
    tensor.read({static_cast<std::byte*>(value.GetTensorMutableRawData()), bytes_of(tensor)});
  } else {
    addresses().put(value.GetTensorRawData(), tensor);
  }
}

}  // namespace tilewright::ep
