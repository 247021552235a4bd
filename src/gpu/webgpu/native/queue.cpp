#include "gpu/webgpu/native/queue.h"

#include <chrono>
#include <cstring>
#include <utility>

#include "core/arithmetic.h"
#include "core/text.h"

namespace tilewright::webgpu {

namespace {

// Far longer than a submission takes the host.
constexpr double kBatchSeconds = 1e-3;
// Bounds the memory that queued work holds.
constexpr size_t kMaxInFlight = 16;
constexpr std::chrono::milliseconds kPollTime{2};
// By estimate: too long to poll for, and long enough to wake in.
constexpr double kLongSeconds = 4e-3, kWakingSeconds = 1e-3;
// Uploads go through a few buffers of each power of two from this up.
constexpr int64_t kLeastUploadBytes = 4 * kKiB;

// Copies move whole words.
int64_t staged_size(const Readback& readback) {
  return round_up(readback.offset % 4 + std::ssize(readback.target), 4);
}

void map(WGPUBuffer buffer, WGPUMapMode mode, int64_t bytes, bool& is_mapped) {
  const auto on_mapped = [](WGPUMapAsyncStatus status, WGPUStringView, void* flag, void*) {
    *static_cast<bool*>(flag) = status == WGPUMapAsyncStatus_Success;
  };
  wgpuBufferMapAsync(buffer, mode, 0, bytes,
                     {nullptr, WGPUCallbackMode_AllowSpontaneous, on_mapped, &is_mapped, nullptr});
}

}  // namespace

WGPUCommandEncoder Queue::encoder() {
  if (!encoder_) encoder_.reset(wgpuDeviceCreateCommandEncoder(context_.device(), nullptr));
  return encoder_.get();
}

void Queue::end_pass() {
  if (pass_) wgpuComputePassEncoderEnd(pass_.get());
  pass_.reset();
}

void Queue::dispatch(WGPUComputePipeline pipeline, WGPUBindGroup bindings, int64_t workgroups,
                     double seconds) {
  if (!pass_) pass_.reset(wgpuCommandEncoderBeginComputePass(encoder(), nullptr));
  const auto [width, height] = gpu::wrap_grid(workgroups, context_.grid_side);
  wgpuComputePassEncoderSetPipeline(pass_.get(), pipeline);
  wgpuComputePassEncoderSetBindGroup(pass_.get(), 0, bindings, 0, nullptr);
  wgpuComputePassEncoderDispatchWorkgroups(pass_.get(), width, height, 1);
  unsent_seconds_ += seconds;
  unfinished_seconds_ += seconds;
  // An idle device is given its first work sooner.
  if (unsent_seconds_ * (in_flight_.empty() ? 8 : 1) >= kBatchSeconds) submit();
}

std::vector<double> Queue::time(size_t count, const std::function<void(size_t)>& dispatch_one) {
  constexpr size_t kAtOnce = 2048;  // A set holds 4096 queries.
  const WGPUQuerySetDescriptor descriptor{nullptr, {}, WGPUQueryType_Timestamp, 2 * kAtOnce};
  const Owned<WGPUQuerySet> queries(wgpuDeviceCreateQuerySet(context_.device(), &descriptor));
  const auto resolved = context_.create_buffer(
      2 * kAtOnce * sizeof(uint64_t), WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc);
  const double period = wgpuQueueGetTimestampPeriod(queue_.get()) * 1e-9;
  std::vector<double> seconds;
  for (size_t first = 0; first < count; first += kAtOnce) {
    std::vector<uint64_t> ticks(2 * std::min(kAtOnce, count - first));
    for (uint32_t i = 0; i < ticks.size(); i += 2) {
      end_pass();
      const WGPUPassTimestampWrites stamps{nullptr, queries.get(), i, i + 1};
      const WGPUComputePassDescriptor pass{nullptr, {}, &stamps};
      pass_.reset(wgpuCommandEncoderBeginComputePass(encoder(), &pass));
      dispatch_one(first + i / 2);
    }
    finish();
    wgpuCommandEncoderResolveQuerySet(encoder(), queries.get(), 0, ticks.size(), resolved.get(), 0);
    const Buffer buffer{resolved.get()};
    const Readback readback{&buffer, 0, std::as_writable_bytes(std::span(ticks))};
    read({&readback, 1});
    for (size_t i = 0; i < ticks.size(); i += 2)
      seconds.push_back(static_cast<double>(ticks[i + 1] - ticks[i]) * period);
  }
  return seconds;
}

void Queue::submit() {
  if (!encoder_) return;
  end_pass();
  const Owned<WGPUCommandBuffer> commands(wgpuCommandEncoderFinish(encoder(), nullptr));
  encoder_.reset();
  const double seconds = std::exchange(unsent_seconds_, 0);
  // Submitting invalid commands would end the process. Without them, no tensor can be believed.
  if (const std::string error = context_.take_error(); !error.empty()) context_.lose(error);
  context_.check("record its work");
  WGPUCommandBuffer list = commands.get();
  in_flight_.push_back({wgpuQueueSubmitForIndex(queue_.get(), 1, &list), seconds});
  for (Upload* upload : std::exchange(sent_, {}))
    map(upload->buffer.get(), WGPUMapMode_Write, upload->bytes, upload->is_mapped);
  if (in_flight_.size() > kMaxInFlight) {
    wgpuDevicePoll(context_.device(), true, &in_flight_.front().index);
    in_flight_.pop_front();
  }
}

void Queue::watch_work() {
  const auto on_done = [](WGPUQueueWorkDoneStatus, WGPUStringView, void* watches, void*) {
    --*static_cast<std::atomic<int>*>(watches);
  };
  ++watches_;
  wgpuQueueOnSubmittedWorkDone(
      queue_.get(), {nullptr, WGPUCallbackMode_AllowSpontaneous, on_done, &watches_, nullptr});
}

void Queue::finish() {
  submit();
  // Waking from a driver's wait can take longer than a small model runs. So short work is polled
  // for, and so is the end of long work.
  watch_work();
  double rest = 0;
  auto earlier = in_flight_.rbegin();
  for (; earlier != in_flight_.rend() && rest < kWakingSeconds; ++earlier) rest += earlier->seconds;
  if (std::exchange(unfinished_seconds_, 0) >= kLongSeconds && earlier != in_flight_.rend())
    wgpuDevicePoll(context_.device(), true, &earlier->index);
  const auto deadline = std::chrono::steady_clock::now() + kPollTime;
  const bool polls = rest < kLongSeconds && !context_.info.software;
  while (watches_ > 0 && polls && std::chrono::steady_clock::now() < deadline)
    wgpuDevicePoll(context_.device(), false, nullptr);
  wgpuDevicePoll(context_.device(), true, nullptr);
  in_flight_.clear();
  context_.check("finish its work");
}

bool Queue::is_busy() {
  if (in_flight_.empty() || context_.is_lost()) return false;
  watch_work();
  wgpuDevicePoll(context_.device(), false, nullptr);  // It returns only one byte of its WGPUBool.
  return watches_ > 0;
}

void Queue::release_staging() {
  finish();  // No callback is left to refer to them.
  uploads_.clear();
  staging_.reset();
  staging_bytes_ = 0;
  wgpuDevicePoll(context_.device(), true, nullptr);
}

Queue::Upload& Queue::take_upload(int64_t bytes) {
  bytes = std::max(power_above(bytes), kLeastUploadBytes);
  for (int attempt = 0;; ++attempt) {
    int64_t held = 0;
    for (Upload& upload : uploads_) {
      if (upload.bytes != bytes) continue;
      if (std::exchange(upload.is_mapped, false)) return *sent_.emplace_back(&upload);
      held += std::max(bytes, context_.upload_bytes / 8);
    }
    if (attempt == 0 && held > 0) {
      wgpuDevicePoll(context_.device(), false, nullptr);
    } else if (held < 2 * context_.upload_bytes) {
      uploads_.push_back(
          {context_.create_buffer(bytes, WGPUBufferUsage_MapWrite | WGPUBufferUsage_CopySrc, true),
           bytes});
    } else if (attempt > 2) {
      fail(ErrorCode::internal, "{} failed to upload: no staging buffer came back",
           context_.info.id);
    } else {
      finish();
    }
  }
}

void Queue::write(WGPUBuffer buffer, std::span<const std::byte> bytes) {
  for (int64_t done = 0; done < std::ssize(bytes); done += context_.upload_bytes) {
    const int64_t size = std::min(std::ssize(bytes) - done, context_.upload_bytes);
    WGPUBuffer staging = take_upload(size).buffer.get();
    std::memcpy(wgpuBufferGetMappedRange(staging, 0, round_up(size, 8)), &bytes[done], size);
    wgpuBufferUnmap(staging);
    end_pass();
    wgpuCommandEncoderCopyBufferToBuffer(encoder(), staging, 0, buffer, done, round_up(size, 4));
    context_.check("upload");
  }
}

void Queue::read(std::span<const Readback> readbacks) {
  std::vector<Readback> batch;
  int64_t bytes = 0;
  for (Readback rest : readbacks) {
    while (!rest.target.empty()) {
      const Readback part{
          rest.buffer, rest.offset,
          rest.target.first(std::min<size_t>(rest.target.size(), context_.download_bytes - 4))};
      if (bytes + staged_size(part) > context_.download_bytes) {
        read_batch(batch, std::exchange(bytes, 0));
        batch.clear();
      }
      batch.push_back(part);
      bytes += staged_size(part);
      rest.offset += std::ssize(part.target);
      rest.target = rest.target.subspan(part.target.size());
    }
  }
  if (bytes > 0) read_batch(batch, bytes);
}

void Queue::read_batch(std::span<const Readback> readbacks, int64_t bytes) {
  if (bytes > staging_bytes_) {
    staging_ = context_.create_buffer(power_above(bytes),
                                      WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
    staging_bytes_ = power_above(bytes);
  }
  end_pass();
  for (int64_t place = 0; const Readback& readback : readbacks) {
    wgpuCommandEncoderCopyBufferToBuffer(
        encoder(), static_cast<WGPUBuffer>(readback.buffer->handle), readback.offset / 4 * 4,
        staging_.get(), place, staged_size(readback));
    place += staged_size(readback);
  }
  submit();
  map(staging_.get(), WGPUMapMode_Read, bytes, is_mapped_);
  finish();
  if (!std::exchange(is_mapped_, false))
    fail(ErrorCode::internal, "{} failed to read a result back", context_.info.id);
  const auto* staged =
      static_cast<const std::byte*>(wgpuBufferGetConstMappedRange(staging_.get(), 0, bytes));
  for (const Readback& readback : readbacks) {
    std::memcpy(readback.target.data(), staged + readback.offset % 4, readback.target.size());
    staged += staged_size(readback);
  }
  wgpuBufferUnmap(staging_.get());
}

}  // namespace tilewright::webgpu
