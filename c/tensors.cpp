#include "api/state.h"
#include "handles.h"
#include "onnx/reader/tensor.h"

using namespace tilewright;
using namespace tilewright::c;

namespace tilewright::c {

DType Arguments::dtype(int32_t code) const {
  const auto known = onnx::dtype_for(code);
  if (!known) fail("{}: dtype is {}; it must be one of the types in c_api.h", function, code);
  return *known;
}

Shape Arguments::axes(const int64_t* values, int64_t rank, const char* name) const {
  if (rank < 0 || rank > kMaxRank)
    fail("{}: the rank is {}; it must be from 0 to {}", function, rank, kMaxRank);
  const auto given = many(values, rank, name);
  return {given.begin(), given.end()};
}

int32_t code_of(DType dtype) {
  int32_t code = 1;
  while (onnx::dtype_for(code) != dtype) ++code;
  return code;
}

tw_tensor* wrapping(ExternalMemory memory, const Device& device, bool is_read_only,
                    std::function<void()> release) {
  struct Owner {
    std::function<void()> release;
    ~Owner() {
      if (release) release();
    }
  };
  const auto owner = std::make_shared<Owner>();
  memory.owner = owner;
  auto* tensor = new tw_tensor(Tensor::wrap(memory, device), is_read_only);
  owner->release = std::move(release);
  return tensor;
}

}  // namespace tilewright::c

tw_tensor::tw_tensor(Tensor held, bool cannot_be_written)
    : tensor(std::move(held)),
      is_read_only(cannot_be_written),
      shape(tensor.shape()),
      device(tensor.device()),
      info{code_of(tensor.dtype()), shape.size(), shape.data(),
           static_cast<size_t>(tensor.size() * size_of(tensor.dtype())), &device.info} {}

tw_error* tw_tensor_create(const tw_device* device, int32_t dtype, const int64_t* shape,
                           size_t rank, const void* data, size_t bytes, tw_tensor** tensor) {
  return error_of([&] {
    const Arguments given{"tw_tensor_create"};
    tw_tensor*& result = given.one(tensor, "tensor");
    const Device& home = given.one(device, "device").device;
    const Shape sizes = given.axes(shape, static_cast<int64_t>(rank), "shape");
    const auto contents = given.many(static_cast<const std::byte*>(data), bytes, "data");
    result = new tw_tensor(data ? Tensor::from_bytes(contents, given.dtype(dtype), sizes, home)
                                : Tensor::empty(given.dtype(dtype), sizes, home));
  });
}

tw_error* tw_tensor_wrap(const tw_device* device, int32_t dtype, const int64_t* shape,
                         const int64_t* strides, size_t rank, void* data,
                         void (*release)(void* context), void* context, tw_tensor** tensor) {
  return error_of([&] {
    const Arguments given{"tw_tensor_wrap"};
    tw_tensor*& result = given.one(tensor, "tensor");
    const auto axes = static_cast<int64_t>(rank);
    result = wrapping({data, given.dtype(dtype), given.axes(shape, axes, "shape"),
                       given.axes(strides, strides ? axes : 0, "strides")},
                      given.one(device, "device").device, false, [=] {
                        if (release) release(context);
                      });
  });
}

const tw_tensor_info* tw_tensor_describe(const tw_tensor* tensor) {
  return tensor ? &tensor->info : nullptr;
}

tw_error* tw_tensor_to(const tw_tensor* tensor, const tw_device* device, tw_tensor** moved) {
  return error_of([&] {
    const Arguments given{"tw_tensor_to"};
    tw_tensor*& result = given.one(moved, "moved");
    const tw_tensor& source = given.one(tensor, "tensor");
    const Device& target = given.one(device, "device").device;
    result = new tw_tensor(source.tensor.to(target),
                           source.is_read_only && target == source.tensor.device());
  });
}

tw_error* tw_tensor_read(const tw_tensor* tensor, void* data, size_t bytes) {
  return error_of([&] {
    const Arguments given{"tw_tensor_read"};
    given.one(tensor, "tensor")
        .tensor.read(given.many(static_cast<std::byte*>(data), bytes, "data"));
  });
}

void tw_tensor_release(tw_tensor* tensor) { delete tensor; }
