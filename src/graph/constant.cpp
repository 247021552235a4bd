#include "graph/constant.h"

#include <utility>

#include "core/arithmetic.h"
#include "core/platform.h"
#include "core/space.h"
#include "core/text.h"

namespace tilewright::graph {

namespace {

// Shapes, axes and scalars are read on the host by every new plan, so they stay there.
constexpr int64_t kSmallBytes = 4 * kKiB;
// A weight this large is packed on its device, so that the host never holds it twice.
constexpr int64_t kLargeBytes = 32 * kMiB;
// No exporter prepares a weight in more steps. A loop over constants does.
constexpr int kMaxDepth = 64;

// Outside the CPU's pool, so that a weight that moves to a GPU really frees its memory.
struct HostBuffer : Buffer {
  explicit HostBuffer(int64_t size) : Buffer{allocate_host(std::max<int64_t>(size, 1)), size} {
    if (!handle)
      fail(ErrorCode::out_of_memory, "out of memory: cannot allocate {} bytes for a constant",
           size);
  }
  ~HostBuffer() { free_host(handle); }
};

std::span<std::byte> contents_of(const Buffer& buffer) {
  return {static_cast<std::byte*>(buffer.handle), static_cast<size_t>(buffer.bytes)};
}

}  // namespace

Constant::Constant(std::span<const std::byte> contents, void (*copied)(std::span<const std::byte>))
    : bytes_(std::ssize(contents)),
      stored_bytes_(bytes_),
      host_buffer_(std::make_shared<HostBuffer>(bytes_)) {
  constexpr int64_t kStretch = 4 * kMiB;
  for (int64_t done = 0; done < bytes_; done += kStretch) {
    const auto stretch = contents.subspan(done, std::min(kStretch, bytes_ - done));
    std::ranges::copy(stretch, contents_of(*host_buffer_).begin() + done);
    if (copied) copied(stretch);
  }
}

Constant::Constant(int64_t bytes, Recipe recipe, Backend& host)
    : bytes_(bytes), depth_(1), recipe_(std::move(recipe)), evaluator_(&host) {
  for (const auto& input : recipe_.inputs) {
    depth_ = std::max(depth_, input->depth_ + 1);
    stored_bytes_ = std::max(stored_bytes_, input->stored_bytes_);
    is_from_remote_ |= input->is_from_remote_;
  }
}

bool Constant::is_small() const { return bytes_ <= kSmallBytes; }

bool Constant::is_computed_on(const Backend& device) const {
  if (!evaluator_ || host_buffer_) return false;
  if (device.is_host()) return !device_buffer_ || !device_->can_wait();
  const auto can_run = [&](const Step& step) {
    return !step.uses(DType::f64) || device.supports(DType::f64);
  };
  return !device_buffer_ && (bytes_ >= kLargeBytes || is_from_remote_) &&
         std::ranges::all_of(recipe_.steps, can_run);
}

// Runs each recipe that is needed once, in order of depth, and drops a result after its last use.
std::shared_ptr<Buffer> Constant::evaluate(Backend& device, std::shared_ptr<Buffer> result) {
  struct Part {
    int uses = 0;
    std::shared_ptr<Buffer> buffer;
  };
  std::map<const Constant*, Part> parts;
  std::vector<Constant*> work = {this};
  for (size_t i = 0; i < work.size(); ++i) {
    for (const auto& input : work[i]->recipe_.inputs) {
      if (parts[input.get()].uses++ == 0 && input->is_computed_on(device))
        work.push_back(input.get());
    }
  }
  std::ranges::stable_sort(work, {}, &Constant::depth_);
  for (Constant* constant : work) {
    std::vector<const Buffer*> slots;
    for (const auto& input : constant->recipe_.inputs) {
      auto& buffer = parts[input.get()].buffer;
      if (!buffer) buffer = device.is_host() ? input->on_host() : input->copy_on(device);
      slots.push_back(buffer.get());
    }
    auto& made = parts[constant].buffer = constant == this ? result : nullptr;
    if (!made)
      made = device.is_host() ? std::make_shared<HostBuffer>(constant->bytes_)
                              : constant->allocate_on(device);
    slots.push_back(made.get());
    std::vector<ScheduledStep> steps;
    for (const Step& step : constant->recipe_.steps) steps.push_back({step});
    device.compile(steps)->run(slots);
    if (device.is_host() && constant->bytes_ <= kSmallBytes) constant->host_buffer_ = made;
    for (const auto& input : constant->recipe_.inputs) {
      if (--parts[input.get()].uses == 0) parts.erase(input.get());
    }
  }
  return result;
}

std::shared_ptr<Buffer> Constant::on_host() {
  if (host_buffer_) return host_buffer_;
  std::shared_ptr<Buffer> buffer = std::make_shared<HostBuffer>(bytes_);
  if (remote_) {
    remote_->fetch(contents_of(*buffer));
    return host_buffer_ = buffer;
  }
  if (device_buffer_ && device_->can_wait()) {
    const Readback readback{device_buffer_.get(), 0, contents_of(*buffer)};
    device_->read({&readback, 1});
    return buffer;
  }
  return evaluate(*evaluator_, buffer);
}

std::vector<Number> Constant::numbers(DType dtype, const Layout& layout) {
  const auto buffer = on_host();
  const Space space =
      layout.count() == 1 ? Space{} : Space{layout.shape, {layout.strides}}.merged();
  std::vector<Number> numbers;
  for (int64_t i = 0; i < layout.count(); ++i)
    numbers.push_back(read_number(
        &contents_of(*buffer)[(layout.offset + space.offset(0, i)) * size_of(dtype)], dtype));
  return numbers;
}

// What a weight passes through on the device would otherwise stay in its pool.
std::shared_ptr<Buffer> Constant::allocate_on(Backend& device) const {
  return bytes_ >= (is_from_remote_ ? kSmallBytes : kLargeBytes) ? device.allocate_once(bytes_)
                                                                 : device.allocate(bytes_);
}

std::shared_ptr<Buffer> Constant::copy_on(Backend& device) {
  if (device_buffer_) return device_buffer_;
  if (reserved_) return std::move(reserved_);
  auto buffer = allocate_on(device);
  if (remote_ && !host_buffer_) {
    remote_->upload(*buffer);
    return buffer;
  }
  if (is_computed_on(device)) return evaluate(device, buffer);
  device.write(*buffer, contents_of(*on_host()));
  return buffer;
}

std::shared_ptr<Buffer> Constant::on(Backend& device) {
  std::shared_ptr<Buffer>& buffer = device.is_host() ? host_buffer_ : device_buffer_;
  buffer = device.is_host() ? on_host() : copy_on(device);
  if (!device.is_host() && bytes_ > kSmallBytes && (device.can_wait() || evaluator_))
    host_buffer_.reset();
#ifndef __EMSCRIPTEN__
  if (evaluator_ && !device_ && !is_small()) {
    const auto contents = std::make_shared<Constant>(bytes_, nullptr);
    contents->host_buffer_ = host_buffer_;
    contents->device_buffer_ = device_buffer_;
    contents->device_ = &device;
    contents->is_from_remote_ = false;
    drop_originals(contents, device);
  }
#endif
  if (!device_ || !device.is_host()) device_ = &device;
  return buffer;
}

const Buffer& Constant::reserve(Backend& device) {
  if (device.is_host()) return *(host_buffer_ = std::make_shared<HostBuffer>(bytes_));
  return *(reserved_ = device.allocate_once(bytes_));
}

int64_t Constant::claim() {
  if (std::exchange(is_claimed_, true)) return 0;
  // A weight may be a part of a stored tensor, several of them merged, or one with its bits
  // unpacked. What is much smaller or larger, such as a mask, is for one shape.
  const bool is_weight = bytes_ >= stored_bytes_ / 4 && bytes_ / 32 < stored_bytes_;
  int64_t bytes = !is_weight && (host_buffer_ || device_buffer_) ? bytes_ : 0;
  for (const auto& input : recipe_.inputs) bytes += input->claim();
  return bytes;
}

std::shared_ptr<Constant> ConstantStore::literal(std::span<const std::byte> contents) {
  forget_unused();
  auto& entry = literals_[{reinterpret_cast<const char*>(contents.data()), contents.size()}];
  auto constant = entry.lock();
  if (constant) return constant;
  entry = constant = std::make_shared<Constant>(contents);
  constant->stored_bytes_ = 0;
  return constant;
}

std::shared_ptr<Constant> ConstantStore::derive(int64_t bytes, Constant::Recipe recipe) {
  const auto is_deep = [](const auto& input) { return input->depth() >= kMaxDepth; };
  // What is summed from a weight stays a recipe, or each new plan would read the weight again.
  const auto is_cheap = [](const auto& input) {
    return input->is_small() && input->stored_bytes_ <= kSmallBytes;
  };
  if ((bytes <= kSmallBytes && std::ranges::all_of(recipe.inputs, is_cheap)) ||
      std::ranges::any_of(recipe.inputs, is_deep))
    return literal(contents_of(*Constant(bytes, std::move(recipe), host_).on_host()));
  forget_unused();
  RecipeKey key{{}, recipe.steps};
  for (const auto& input : recipe.inputs) key.first.push_back(input.get());
  auto& entry = derived_[std::move(key)];
  auto constant = entry.lock();
  if (!constant) entry = constant = std::make_shared<Constant>(bytes, std::move(recipe), host_);
  return constant;
}

void ConstantStore::forget_unused() {
  if (literals_.size() + derived_.size() < next_sweep_) return;
  const auto expired = [](const auto& entry) { return entry.second.expired(); };
  std::erase_if(literals_, expired);
  std::erase_if(derived_, expired);
  next_sweep_ = 2 * (literals_.size() + derived_.size()) + 64;
}

}  // namespace tilewright::graph
