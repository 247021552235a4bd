// The caller's own WGPUDevice and buffers.
#include <webgpu.h>
#include <wgpu.h>

#include "devices.h"

namespace tilewright::testing {

namespace {

WGPUDevice request_device() {
  WGPUInstance instance = wgpuCreateInstance(nullptr);
  std::vector<WGPUAdapter> adapters(wgpuInstanceEnumerateAdapters(instance, nullptr, nullptr));
  wgpuInstanceEnumerateAdapters(instance, nullptr, adapters.data());
  WGPUDevice device = nullptr;
  WGPUDeviceDescriptor descriptor{};
  descriptor.deviceLostCallbackInfo.callback = [](const WGPUDevice*, WGPUDeviceLostReason,
                                                  WGPUStringView, void*, void*) {};
  const auto on_answer = [](WGPURequestDeviceStatus, WGPUDevice given, WGPUStringView, void* target,
                            void*) { *static_cast<WGPUDevice*>(target) = given; };
  wgpuAdapterRequestDevice(adapters.at(0), &descriptor,
                           {nullptr, WGPUCallbackMode_AllowSpontaneous, on_answer,
                            static_cast<void*>(&device), nullptr});
  return device;
}

class OwnDevice : public OnTarget {
 protected:
  void SetUp() override { use({"webgpu", "webgpu"}); }
};

TEST_F(OwnDevice, SharesBuffersAndReportsErrors) {
  WGPUDevice own = request_device();
  const Device borrowed("webgpu", {.webgpu_device = own});
  EXPECT_TRUE(borrowed.info().features.empty());
  const auto create = [&](uint64_t size) {
    WGPUBufferDescriptor descriptor{};
    descriptor.size = size;
    descriptor.usage = WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
    return wgpuDeviceCreateBuffer(own, &descriptor);
  };
  const auto wrap = [&](void* buffer) {
    return Tensor::wrap_buffer(buffer, DType::f32, {2, 3}, borrowed);
  };
  const std::vector<float> values = {1, 2, 3, 4, 5, 6};
  WGPUBuffer buffer = create(32);
  wgpuQueueWriteBuffer(wgpuDeviceGetQueue(own), buffer, 0, values.data(), 24);

  flip(wrap(buffer), Axes{1}, wrap(buffer));
  const Tensor result = wrap(buffer) + 1;
  EXPECT_EQ(wrap(result.buffer()).to_vector<float>(), (std::vector<float>{4, 3, 2, 7, 6, 5}));
  EXPECT_THROW(wrap(create(24)), Error);
  EXPECT_THROW(Tensor::wrap_buffer(buffer, DType::f32, {2}, "cpu"), Error);

  // The device has no error callback, so an error that went unseen would end the process.
  const Tensor doomed = wrap(buffer);
  wgpuBufferDestroy(buffer);
  EXPECT_THROW((doomed + 2).to_vector<float>(), Error);
  EXPECT_EQ(sum(result).to_vector<float>()[0], 27);

  const Tensor unread = Tensor::from(values, {6}, borrowed) + 1;
  wgpuDeviceDestroy(own);
  EXPECT_THROW(unread.to_vector<float>(), Error);
  EXPECT_THROW(borrowed.synchronize(), Error);
}

}  // namespace

}  // namespace tilewright::testing
