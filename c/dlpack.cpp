// Tensors to and from DLPack. The tests hold these declarations to NumPy's.
#include "api/state.h"
#include "handles.h"

using namespace tilewright;
using namespace tilewright::c;

namespace {

struct DLDevice {
  int32_t type, index;
  bool operator==(const DLDevice&) const = default;
};

struct DLType {
  uint8_t code, bits;
  uint16_t lanes;
  bool operator==(const DLType&) const = default;
};

}  // namespace

// The layout of DLPack 1, with its DLTensor written out.
struct DLManagedTensorVersioned {
  uint32_t major, minor;
  void* context;
  void (*deleter)(DLManagedTensorVersioned*);
  uint64_t flags;
  void* data;
  int32_t device_type, device_index;
  int32_t rank;
  uint8_t code, bits;
  uint16_t lanes;
  const int64_t *shape, *strides;
  uint64_t byte_offset;
};

namespace {

constexpr uint64_t kReadOnly = 1;

DLDevice in_dlpack(const Device& device, const char* function) {
  enum : uint8_t { kCpu = 1, kCuda = 2, kRocm = 10 };
  const DeviceInfo& info = device.info();
  if (info.kind == "cpu") return {kCpu, 0};
  if (info.kind == "webgpu")
    fail(ErrorCode::unsupported, "{}: memory on {} has no address; copy to or from the CPU instead",
         function, info.id);
  return {info.kind == "cuda" ? kCuda : kRocm, std::stoi(info.id.substr(info.kind.size() + 1))};
}

DLType in_dlpack(DType dtype) {
  enum : uint8_t { kInt = 0, kUnsigned = 1, kFloat = 2, kBfloat = 4, kBool = 6 };
  uint8_t code = is_signed_integer(dtype) ? kInt : kUnsigned;
  if (is_float(dtype)) code = dtype == DType::bf16 ? kBfloat : kFloat;
  if (dtype == DType::boolean) code = kBool;
  return {code, static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_in(const DLManagedTensorVersioned& managed) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (in_dlpack(static_cast<DType>(i)) == DLType{managed.code, managed.bits, managed.lanes})
      return static_cast<DType>(i);
  }
  fail(
      ErrorCode::unsupported,
      "tw_tensor_from_dlpack: the elements have code {}, {} bits and {} lanes; they must be single "
      "bools, integers or floats",
      managed.code, managed.bits, managed.lanes);
}

struct Loan {
  Tensor tensor;
  Shape shape, strides;
  DLManagedTensorVersioned managed = {};
};

void end_loan(DLManagedTensorVersioned* managed) {
  const std::unique_ptr<Loan> loan(static_cast<Loan*>(managed->context));
  // The memory may now be reused, while the borrower's stream still reads it. A device that fails
  // here says so at its next call.
  if (Streams* streams = detail::Access::state(loan->tensor.device()).backend->streams())
    tw_error_release(error_of([&] { streams->finish_all_streams(); }));
}

}  // namespace

tw_error* tw_tensor_from_dlpack(const tw_device* device, DLManagedTensorVersioned* managed,
                                tw_tensor** tensor) {
  return error_of([&] {
    const Arguments given{"tw_tensor_from_dlpack"};
    tw_tensor*& result = given.one(tensor, "tensor");
    const Device& home = given.one(device, "device").device;
    if (given.one(managed, "managed").major != 1)
      fail(ErrorCode::unsupported, "{}: the major version is {}; it must be 1", given.function,
           managed->major);
    if (DLDevice{managed->device_type, managed->device_index} != in_dlpack(home, given.function))
      fail("{}: the memory is on DLPack's device ({}, {}); it must be on {}", given.function,
           managed->device_type, managed->device_index, home.info().id);
    result =
        wrapping({static_cast<std::byte*>(managed->data) + managed->byte_offset, dtype_in(*managed),
                  given.axes(managed->shape, managed->rank, "shape"),
                  given.axes(managed->strides, managed->strides ? managed->rank : 0, "strides")},
                 home, (managed->flags & kReadOnly) != 0, [managed] {
                   if (managed->deleter) managed->deleter(managed);
                 });
  });
}

tw_error* tw_tensor_to_dlpack(const tw_tensor* tensor, DLManagedTensorVersioned** managed) {
  return error_of([&] {
    const Arguments given{"tw_tensor_to_dlpack"};
    DLManagedTensorVersioned*& result = given.one(managed, "managed");
    const Tensor& lent = given.one(tensor, "tensor").tensor;
    const DLDevice place = in_dlpack(lent.device(), given.function);
    const DLType type = in_dlpack(lent.dtype());
    void* data = lent.data();
    lent.device().synchronize();
    auto* loan = new Loan{lent, lent.shape(), lent.strides()};
    loan->managed = {.major = 1,
                     .minor = 0,
                     .context = loan,
                     .deleter = end_loan,
                     .flags = tensor->is_read_only ? kReadOnly : 0,
                     .data = data,
                     .device_type = place.type,
                     .device_index = place.index,
                     .rank = static_cast<int32_t>(loan->shape.size()),
                     .code = type.code,
                     .bits = type.bits,
                     .lanes = type.lanes,
                     .shape = loan->shape.data(),
                     .strides = loan->strides.data(),
                     .byte_offset = 0};
    result = &loan->managed;
  });
}
