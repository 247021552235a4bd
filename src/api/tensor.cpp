#include "api/eager.h"

namespace tilewright {

using detail::Access;
using detail::TensorState;

namespace {

int64_t bytes_of(const graph::Array& array) { return array.layout.count() * size_of(array.dtype); }

Tensor row_major(const Tensor& tensor) {
  return Access::state(tensor).array.layout.is_row_major() ? tensor : detail::copy_of(tensor);
}

void require_addresses(const Backend& backend, std::string_view function) {
  if (!backend.has_addresses())
    fail("{}: memory on {} has no address; copy to or from the CPU instead", function,
         backend.info().id);
}

// No strides mean row-major.
Layout checked_layout(std::string_view function, const Dims& shape, const Dims& strides,
                      int width) {
  checked_bytes(shape, width);
  if (strides.empty()) return Layout::row_major(shape);
  if (strides.size() != shape.size())
    fail("{}: strides {} must have one entry for each axis of {}", function, strides, shape);
  Layout layout{shape, strides};
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] <= 1) layout.strides[axis] = 0;
    const int64_t largest = (int64_t{1} << 48) / std::max<int64_t>(shape[axis], 1);
    if (layout.strides[axis] > largest || layout.strides[axis] < -largest)
      fail("{}: strides {} reach too far; an axis may span at most 2^48 elements", function,
           strides);
  }
  return layout;
}

// The caller's memory.
struct External : Buffer {
  External(const Buffer& buffer, std::shared_ptr<void> keeper, Streams* device)
      : Buffer(buffer), owner(std::move(keeper)), streams(device) {}
  ~External() {
    try {
      if (owner && streams) streams->release_later(owner);
    } catch (...) {
      owner.reset();  // A device that has failed no longer uses the memory.
    }
  }

  std::shared_ptr<void> owner;
  Streams* streams;
};

}  // namespace

void detail::refuse_stand_in() {
  fail(
      "compile: a traced tensor has a shape and a type, but no elements to read, move or write to; "
      "do that outside the compiled function");
}

TensorState& Access::own(const Tensor& tensor) {
  TensorState& held = state(tensor);
  const graph::Array& array = held.array;
  if (!array.has_room() || (array.layout.is_row_major() && array.room->give_away())) return held;
  auto copy = std::make_unique<TensorState>(held.device, state(copy_of(tensor)).array);
  TensorState* first = nullptr;
  return held.copy.compare_exchange_strong(first, copy.get()) ? *copy.release() : *first;
}

Tensor Tensor::empty(DType dtype, const Shape& shape, const Device& device) {
  detail::DeviceState& state = Access::state(device);
  if (!state.backend->supports(dtype))
    fail(ErrorCode::unsupported, "{} has no {}; convert to float32, or use another device",
         device.info().id, dtype);
  state.backend->require_same_process();
  auto buffer = state.backend->allocate(checked_bytes(shape, size_of(dtype)));
  return Tensor(std::make_shared<TensorState>(
      &state, graph::Array{std::move(buffer), dtype, Layout::row_major(shape)}));
}

Tensor Tensor::from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape,
                          const Device& device) {
  const int64_t needed = checked_bytes(shape, size_of(dtype));
  if (std::ssize(bytes) != needed)
    fail("Tensor: {} bytes were given, where {} of shape {} needs {}", bytes.size(), dtype,
         Dims(shape), needed);
  const Tensor tensor = empty(dtype, shape, device);
  if (needed > 0) Access::state(device).backend->write(*Access::state(tensor).array.buffer, bytes);
  return tensor;
}

Tensor Tensor::wrap(const ExternalMemory& memory, const Device& device) {
  detail::DeviceState& state = Access::state(device);
  require_addresses(*state.backend, "Tensor::wrap");
  const int width = size_of(memory.dtype);
  if (checked_bytes(memory.shape, width) == 0) return empty(memory.dtype, memory.shape, device);
  const auto address = reinterpret_cast<uintptr_t>(memory.data);
  if (address == 0 || address % width != 0)
    fail("Tensor::wrap: the address {:#x} must be a non-zero multiple of the element size, {}",
         address, width);
  Layout layout = checked_layout("Tensor::wrap", memory.shape, memory.strides, width);

  // A buffer starts below all of its elements, and on a GPU at a whole vector.
  layout.offset = -layout.first();
  if (!state.backend->is_host())
    layout.offset += static_cast<int64_t>((address - layout.offset * width) % 16) / width;
  auto buffer = std::make_shared<External>(
      Buffer{static_cast<std::byte*>(memory.data) - layout.offset * width, layout.end() * width},
      memory.owner, state.backend->streams());
  return Tensor(
      std::make_shared<TensorState>(&state, graph::Array{std::move(buffer), memory.dtype, layout}));
}

Tensor Tensor::wrap_buffer(void* buffer, DType dtype, const Shape& shape,
                           const Device& device) try {
  detail::DeviceState& state = Access::state(device);
  if (!state.backend->supports(dtype))
    fail(ErrorCode::unsupported, "{} has no {}", device.info().id, dtype);
  auto adopted = state.backend->adopt(buffer, checked_bytes(shape, size_of(dtype)));
  if (!adopted) fail("the device is {}; it must be WebGPU", device.info().id);
  return Tensor(std::make_shared<TensorState>(
      &state, graph::Array{std::move(adopted), dtype, Layout::row_major(shape)}));
} catch (const Error& error) {
  fail(error.code(), "Tensor::wrap_buffer: {}", error.what());
}

void* Tensor::buffer() const {
  const graph::Array& array = Access::own(*this).array;
  Backend& backend = *state_->device->backend;
  if (backend.has_addresses())
    fail("Tensor::buffer: the device is {}; it must be WebGPU", backend.info().id);
  if (array.layout.offset != 0 || !array.layout.is_row_major())
    fail("Tensor::buffer: the tensor is a view with strides {} from element {}; copy it first",
         array.layout.strides, array.layout.offset);
  graph::read_checked(backend, array.checks);
  backend.submit();
  return array.buffer->handle;
}

DType Tensor::dtype() const { return state_->array.dtype; }
Shape Tensor::shape() const { return state_->array.layout.shape.to_vector(); }
std::vector<int64_t> Tensor::strides() const {
  return Access::own(*this).array.layout.strides.to_vector();
}
int64_t Tensor::size() const { return state_->array.layout.count(); }
Device Tensor::device() const { return Access::device(*state_->device); }

void* Tensor::data() const {
  const graph::Array& array = Access::own(*this).array;
  require_addresses(*state_->device->backend, "Tensor::data");
  graph::read_checked(*state_->device->backend, array.checks);
  return static_cast<std::byte*>(array.buffer->handle) + array.layout.offset * size_of(array.dtype);
}

Tensor Tensor::strided(const Shape& shape, const std::vector<int64_t>& strides,
                       int64_t byte_offset) const {
  graph::Array view = Access::own(*this).array;
  const Layout whole = view.layout;
  const int width = size_of(dtype());
  if (!whole.is_row_major())
    fail("Tensor::strided: the tensor has strides {}; it must be row-major", whole.strides);
  if (byte_offset % width != 0)
    fail("Tensor::strided: the byte offset {} must be a multiple of the element size, {}",
         byte_offset, width);
  Layout& layout = view.layout = checked_layout("Tensor::strided", shape, strides, width);
  const int64_t offset = byte_offset / width;
  if (offset < -layout.first() || offset > whole.count() - layout.end()) {
    fail(
        "Tensor::strided: shape {} with strides {} from byte {} must lie inside the tensor's {} "
        "elements",
        layout.shape, layout.strides, byte_offset, whole.count());
  }
  layout.offset = whole.offset + offset;
  return Tensor(std::make_shared<TensorState>(state_->device, std::move(view)));
}

Tensor Tensor::to(const Device& device) const {
  if (device == this->device()) return *this;
  const auto bytes = static_cast<size_t>(bytes_of(state_->array));
  if (state_->device->backend->is_host()) {
    const Tensor source = row_major(*this);
    return from_bytes({static_cast<const std::byte*>(source.data()), bytes}, dtype(), shape(),
                      device);
  }
  const Tensor host = empty(
      dtype(), shape(),
      Access::state(device).backend->is_host() ? device : Access::device(detail::host_device()));
  read({static_cast<std::byte*>(host.data()), bytes});
  return host.to(device);
}

void Tensor::read(std::span<std::byte> bytes) const {
  if (std::ssize(bytes) != bytes_of(state_->array))
    fail("Tensor::read: {} bytes were given for a tensor of {}", bytes.size(),
         bytes_of(state_->array));
  const Tensor source = row_major(*this);
  const graph::Array& array = Access::state(source).array;
  graph::read_checked(*state_->device->backend, array.checks,
                      {{array.buffer.get(), array.layout.offset * size_of(array.dtype), bytes}});
}

void Tensor::require_dtype(DType wanted) const {
  if (dtype() != wanted)
    fail("Tensor::to_vector: the tensor is {}, not {}; convert it with astype", dtype(), wanted);
}

bool detail::overlap(const TensorState& a, const TensorState& b) {
  if (!share_memory_space(*a.device, *b.device)) return false;
  const Buffer& one = *a.array.buffer;
  const Buffer& other = *b.array.buffer;
  if (!a.device->backend->has_addresses()) return one.handle == other.handle;
  const auto start = [](const Buffer& buffer) {
    return reinterpret_cast<uintptr_t>(buffer.handle);
  };
  return start(one) < start(other) + other.bytes && start(other) < start(one) + one.bytes;
}

Tensor detail::as_input(const Tensor& tensor, DeviceState& device) {
  if (share_memory_space(*Access::state(tensor).device, device)) return tensor;
  const Backend& home = *Access::state(tensor).device->backend;
  if (!home.is_host()) {
    const std::string& here = device.backend->info().id;
    fail("a tensor is on {}, but the work is on {}{}; move it there first", home.info().id, here,
         home.info().id == here ? " opened with other options" : "");
  }
  return tensor.to(Access::device(device));
}

}  // namespace tilewright
