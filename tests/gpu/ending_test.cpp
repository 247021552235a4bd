// A process may end with work in flight.
#include <webgpu.h>

#include <thread>

#include "api/state.h"
#include "devices.h"
#include "gpu/webgpu/native/driver.h"

namespace tilewright::testing {

namespace {

// Stands for a driver's global, which is made when its first kernel is compiled.
struct LateGlobal {
  ~LateGlobal() {
    if (has_work) std::_Exit(1);
  }
  bool has_work = false;
};

LateGlobal& late_global() {
  static LateGlobal global;
  return global;
}

#ifdef _WIN32
// There a DLL's globals go after all the program's, whenever they were made.
[[maybe_unused]] const LateGlobal& made_first = late_global();
#endif

void leave_work_in_flight() {
  const Device device("webgpu");
  const Tensor x = Tensor::empty(DType::f32, {384, 384}, device);
  matmul(x, x);
  Backend& backend = *detail::Access::state(device).backend;
  backend.submit();
  late_global().has_work = true;
  const auto on_done = [](WGPUQueueWorkDoneStatus, WGPUStringView, void*, void*) {
    late_global().has_work = false;
  };
  wgpuQueueOnSubmittedWorkDone(
      wgpuDeviceGetQueue(static_cast<WGPUDevice>(webgpu::handle_of(backend))),
      {nullptr, WGPUCallbackMode_AllowSpontaneous, on_done, nullptr, nullptr});
}

class Ending : public OnTarget {
 protected:
  void SetUp() override {
    use({"webgpu", "webgpu"});
    GTEST_FLAG_SET(death_test_style, "threadsafe");  // No driver survives a fork.
  }
};

TEST_F(Ending, WaitsForTheDriverBeforeAnyGlobalGoes) {
  EXPECT_EXIT((leave_work_in_flight(), std::exit(0)), ::testing::ExitedWithCode(0), "");
}

TEST_F(Ending, WaitsForTheWorkOfAnotherThread) {
  EXPECT_EXIT((std::thread(leave_work_in_flight).join(), std::exit(0)),
              ::testing::ExitedWithCode(0), "");
}

}  // namespace

}  // namespace tilewright::testing
