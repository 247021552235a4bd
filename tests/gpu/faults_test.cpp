// Faults of a WebGPU device: each is an Error, spares earlier results, and allows another try.
#include <webgpu.h>

#include "api/state.h"
#include "devices.h"
#include "gpu/webgpu/native/driver.h"
#include "models.h"

namespace tilewright::testing {

namespace {

using webgpu::Object;

// The real driver, which is asked for the impossible when a fault is due.
class Faulty : public webgpu::Driver {
 public:
  int allocations_left = INT32_MAX;
  bool spoils_shaders = false;

  void* create_tensor_buffer(int64_t bytes) override {
    return real_->create_tensor_buffer(allocations_left-- > 0 ? bytes : int64_t{1} << 50);
  }
  Object create_argument_buffer(int64_t bytes) override {
    return real_->create_argument_buffer(allocations_left-- > 0 ? bytes : int64_t{1} << 50);
  }
  Object compile(const std::string& name, const std::string& code,
                 std::span<const webgpu::Access> bindings) override {
    return real_->compile(name, spoils_shaders ? code + "}" : code, bindings);
  }

  const DeviceInfo& info() const override { return real_->info(); }
  const gpu::Capabilities& capabilities() const override { return real_->capabilities(); }
  bool is_browser() const override { return false; }
  Object retain(void* buffer, int64_t bytes) override { return real_->retain(buffer, bytes); }
  Object bind(void* pipeline, std::span<const webgpu::Binding> bindings) override {
    return real_->bind(pipeline, bindings);
  }
  void destroy_tensor_buffer(void* buffer) override { real_->destroy_tensor_buffer(buffer); }
  void dispatch(void* pipeline, void* group, int64_t workgroups, double seconds) override {
    real_->dispatch(pipeline, group, workgroups, seconds);
  }
  std::vector<double> time(size_t count, const std::function<void(size_t)>& one) override {
    return real_->time(count, one);
  }
  void write(void* buffer, std::span<const std::byte> bytes) override {
    real_->write(buffer, bytes);
  }
  void read(std::span<const Readback> readbacks) override { real_->read(readbacks); }
  void submit() override { real_->submit(); }
  void finish() override { real_->finish(); }

 private:
  std::unique_ptr<Driver> real_ = webgpu::open_driver(0, {});
};

class Faults : public OnTarget {
 protected:
  void SetUp() override { use({"webgpu", "webgpu"}); }
  Faulty& use_a_faulty_device() {
    auto driver = std::make_unique<Faulty>();
    Faulty& faulty = *driver;
    device =
        detail::Access::device(*new detail::DeviceState(webgpu::backend_on(std::move(driver))));
    return faulty;
  }
  // Its work is queued, and not yet submitted.
  Tensor earlier_result() { return Tensor::from<float>({1, 2}, {2}, device) + 1; }
};

std::string error_of(const std::function<void()>& work) try {
  work();
  return "";
} catch (const Error& error) {
  return error.what();
}

TEST_F(Faults, MemoryRunsOutAtEachAllocationOfARun) {
  for (int allowed = 0;; ++allowed) {
    Faulty& driver = use_a_faulty_device();
    const Model model = summing_model(device);
    const Tensor earlier = earlier_result();
    driver.allocations_left = allowed;
    const std::string error = error_of([&] { EXPECT_TRUE(sums(model, 40, 2)); });
    driver.allocations_left = INT32_MAX;
    EXPECT_EQ(earlier.to_vector<float>(), (std::vector<float>{2, 3}));
    EXPECT_TRUE(sums(model, 40, 3));
    if (error.empty()) {
      EXPECT_GE(allowed, 4);  // The input, the weights, the arguments and the output.
      break;
    }
    EXPECT_NE(error.find("is out of memory"), std::string::npos) << error;
  }
}

TEST_F(Faults, AShaderDoesNotCompile) {
  Faulty& driver = use_a_faulty_device();
  const Model model = summing_model(device);
  const Tensor earlier = earlier_result();
  driver.spoils_shaders = true;
  EXPECT_NE(error_of([&] { sums(model, 40, 2); }).find("failed to compile"), std::string::npos);
  EXPECT_NE(error_of([&] { tanh(earlier); }).find("failed to compile"), std::string::npos);
  EXPECT_EQ(code_of([&] { tanh(earlier); }), ErrorCode::internal);
  driver.spoils_shaders = false;
  EXPECT_EQ(earlier.to_vector<float>(), (std::vector<float>{2, 3}));
  EXPECT_TRUE(sums(model, 40, 2));
  EXPECT_NEAR(tanh(earlier).to_vector<float>()[0], 0.9640276, 1e-6);
}

TEST_F(Faults, ALostDeviceFailsEverythingAndOpensAgain) {
  const DeviceOptions options{.disable = {"timestamps"}};
  device = Device("webgpu", options);
  const Model model = summing_model(device);
  EXPECT_TRUE(sums(model, 40, 2));
  const Tensor saved = earlier_result().to("cpu");
  const Tensor unread = earlier_result();
  wgpuDeviceDestroy(
      static_cast<WGPUDevice>(webgpu::handle_of(*detail::Access::state(device).backend)));
  for (const std::function<void()>& work : std::vector<std::function<void()>>{
           [&] { unread.to_vector<float>(); }, [&] { sums(model, 40, 2); },
           [&] { sums(model, 400, 2); }, [&] { tanh(unread).to_vector<float>(); },
           [&] { device.synchronize(); }})
    EXPECT_NE(error_of(work).find("the device was lost"), std::string::npos);
  EXPECT_EQ(code_of([&] { sums(model, 40, 2); }), ErrorCode::device_lost);
  EXPECT_EQ(saved.to_vector<float>(), (std::vector<float>{2, 3}));
  EXPECT_TRUE(sums(summing_model(Device("webgpu", options)), 40, 2));
}

}  // namespace

}  // namespace tilewright::testing
