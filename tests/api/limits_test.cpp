// Tensors past WebGPU's limits, and memory and kernels over many calls.
#include <numeric>

#include "api/state.h"
#include "devices.h"

namespace tilewright::testing {

namespace {

TILEWRIGHT_ON_EVERY_DEVICE(Limits);

Counters counters_of(const Device& device) {
  return detail::Access::state(device).backend->counters();
}

TEST_P(Limits, AGridFoldsAndABufferTakesSeveralBindings) {
  constexpr int64_t kCount = 33554433;
  std::vector<int32_t> values(kCount);
  std::iota(values.begin(), values.end(), 0);
  const Tensor x = Tensor::from(values, {kCount}, device);
  std::iota(values.begin(), values.end(), 1);
  // One element to a thread needs more than 65,535 workgroups.
  for (const char* variant : {"", "vector=1"}) {
    detail::Access::state(device).set_choices({.forced = variant});
    EXPECT_TRUE(add(x, 1).to_vector<int32_t>() == values) << variant;
  }
}

TEST_P(Limits, LongThinTransposes) {
  for (const auto& [rows, columns] : {std::pair<int64_t, int64_t>(2, 2097153), {1048561, 4}}) {
    std::vector<int32_t> values(rows * columns);
    std::vector<int32_t> expected(rows * columns);
    for (int32_t i = 0; i < rows * columns; ++i)
      values[i] = expected[i % columns * rows + i / columns] = i;
    EXPECT_TRUE(transpose(Tensor::from(values, {rows, columns}, device)).to_vector<int32_t>() ==
                expected);
  }
}

TEST_P(Limits, ASplitProductGivesTheSameBitsEachTime) {
  std::vector<float> values(size_t{32} * 2049);
  for (size_t i = 0; i < values.size(); ++i) values[i] = 1.0F / static_cast<float>(i % 1009 + 1);
  const Tensor b = Tensor::from(values, {2049, 32}, device);
  const Tensor a = b.strided({25, 2049}, {2049, 1});
  const std::vector<float> first = matmul(a, b).to_vector<float>();
  for (int run = 0; run < 100; ++run) ASSERT_EQ(matmul(a, b).to_vector<float>(), first);
}

TEST_P(Limits, NewSizesStopCompilingAndRepeatsStopAllocating) {
  const auto run = [&](int64_t length) {
    tanh(add(Tensor::from(std::vector<float>(3 * length), {3, length}, device), 1));
  };
  for (int64_t length = 1; length <= 16; ++length) run(length);
  const int64_t pipelines = counters_of(device).pipelines;
  for (int64_t length = 17; length <= 200; ++length) run(length);
  EXPECT_EQ(counters_of(device).pipelines, pipelines);
  const Counters before = counters_of(device);
  for (int repeat = 0; repeat < 50; ++repeat) run(200);
  EXPECT_EQ(counters_of(device).allocations, before.allocations);
  EXPECT_EQ(counters_of(device).live_bytes, before.live_bytes);
}

}  // namespace

}  // namespace tilewright::testing
