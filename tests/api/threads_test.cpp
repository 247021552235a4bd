// What several threads may share. These also run under ThreadSanitizer.
#include <thread>

#include "devices.h"
#include "models.h"

namespace tilewright::testing {

namespace {

TILEWRIGHT_ON_EVERY_DEVICE(Threads);

void on_three_threads(const std::function<void(int32_t number)>& work) {
  std::vector<std::jthread> threads;
  for (const int32_t number : {1, 2, 3}) threads.emplace_back(work, number);
}

TEST_P(Threads, ShareADeviceAndATensor) {
  const Tensor ones = Tensor::from(std::vector<int32_t>(200000, 1), {200000}, device);
  on_three_threads([&](int32_t value) {
    const Tensor x = Tensor::from(std::vector<int32_t>(200000, value), {200000}, device);
    for (int run = 0; run < 10; ++run)
      EXPECT_EQ(sum(multiply(x, ones)).to_vector<int64_t>()[0], 200000 * value);
  });
}

TEST_P(Threads, ShareAModelWhileItPlans) {
  const Model model = summing_model(device);
  on_three_threads([&](int32_t value) {
    for (int64_t rows = 1; rows < 2000; rows *= 4) {
      EXPECT_TRUE(sums(model, rows * 4, static_cast<float>(value)));
      EXPECT_FALSE(model.explain({{"x", {rows, 64}}}).dispatches.empty());
    }
  });
}

TEST_P(Threads, OpenDevicesAndLoadAndDestroyModels) {
  on_three_threads([&](int32_t value) {
    for (int round = 0; round < 5; ++round) {
      const Device opened(GetParam().device, GetParam().options);
      EXPECT_EQ(opened, device);
      EXPECT_TRUE(sums(summing_model(opened), 16, static_cast<float>(value)));
    }
  });
}

TEST_P(Threads, ShareAResultWhoseIndicesAreUnchecked) {
  const Tensor table = Tensor::from<float>({5, 6}, {2}, device);
  const Tensor picked = take(table, Tensor::from<int32_t>({1, 0}, {2}, device), 0);
  on_three_threads(
      [&](int32_t value) { EXPECT_EQ((picked * value).to_vector<float>()[0], 6 * value); });
}

TEST(Workers, StartOnlyForLargeWork) {
#ifndef __linux__
  GTEST_SKIP() << "it counts threads in /proc";
#endif
  const auto count = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  const Device cpu("cpu", {.threads = 5});
  const Tensor tiny = Tensor::from(std::vector<float>(16), {4, 4}, cpu);
  const auto before = count();
  sum(softmax(matmul(transpose(tiny), add(tiny, 1))));
  EXPECT_EQ(count(), before);
  add(Tensor::from(std::vector<float>(1 << 20), {1 << 20}, cpu), 1);
  EXPECT_EQ(count(), before + 4);
}

}  // namespace

}  // namespace tilewright::testing
