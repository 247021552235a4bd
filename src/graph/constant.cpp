#include "graph/constant.h"

#include <cstdlib>

#include "core/arithmetic.h"
#include "core/platform.h"
#include "core/text.h"

namespace tilewright::graph {

namespace {

// Shapes, axes and scalars are read on the host by every new plan, so they stay there.
constexpr int64_t kSmallBytes = 4 * kKiB;

// Outside the CPU's pool, so that a weight that moves to a GPU really frees its memory.
struct HostBuffer : Buffer {
  explicit HostBuffer(int64_t size) : Buffer{allocate_host(std::max<int64_t>(size, 1)), size} {
    if (!handle) fail("out of memory: cannot allocate {} bytes for a constant", size);
  }
  ~HostBuffer() { std::free(handle); }
};

std::span<std::byte> contents_of(const Buffer& buffer) {
  return {static_cast<std::byte*>(buffer.handle), static_cast<size_t>(buffer.bytes)};
}

}  // namespace

Constant::Constant(std::span<const std::byte> contents)
    : bytes_(std::ssize(contents)), host_buffer_(std::make_shared<HostBuffer>(bytes_)) {
  std::ranges::copy(contents, contents_of(*host_buffer_).begin());
}

std::shared_ptr<Buffer> Constant::on_host() {
  if (host_buffer_) return host_buffer_;
  std::shared_ptr<Buffer> buffer = std::make_shared<HostBuffer>(bytes_);
  if (device_buffer_) {
    const Readback readback{device_buffer_.get(), 0, contents_of(*buffer)};
    device_->read({&readback, 1});
    return buffer;
  }
  std::vector<std::shared_ptr<Buffer>> held;
  std::vector<const Buffer*> slots;
  slots.reserve(recipe_.inputs.size() + 1);
  for (const auto& input : recipe_.inputs)
    slots.push_back(held.emplace_back(input->on_host()).get());
  slots.push_back(buffer.get());
  std::vector<ScheduledStep> steps;
  steps.reserve(recipe_.steps.size());
  for (const Step& step : recipe_.steps) steps.push_back({step});
  evaluator_->compile(steps)->run(slots);
  if (bytes_ <= kSmallBytes) host_buffer_ = buffer;
  return buffer;
}

std::shared_ptr<Buffer> Constant::on(Backend& device) {
  if (device.is_host()) return host_buffer_ = on_host();
  if (!device_buffer_) {
    auto buffer = device.allocate(bytes_);
    device.write(*buffer, contents_of(*on_host()));
    device_ = &device;
    device_buffer_ = std::move(buffer);
    if (bytes_ > kSmallBytes) host_buffer_.reset();
  }
  return device_buffer_;
}

std::shared_ptr<Constant> ConstantStore::literal(std::span<const std::byte> contents) {
  forget_unused();
  auto& entry = literals_[{reinterpret_cast<const char*>(contents.data()), contents.size()}];
  auto constant = entry.lock();
  if (!constant) entry = constant = std::make_shared<Constant>(contents);
  return constant;
}

std::shared_ptr<Constant> ConstantStore::derive(int64_t bytes, Constant::Recipe recipe) {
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
