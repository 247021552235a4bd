// What CUDA and HIP add: the caller's memory and stream, and indices past 32 bits.
#include "api/state.h"
#include "devices.h"
#include "gpu/hip/api.h"

namespace tilewright::testing {

namespace {

class Streams : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(, Streams, ::testing::Values(Target{"cuda", "cuda"}, Target{"hip", "hip"}),
                         [](const auto& test) { return test.param.label; });

TEST_P(Streams, TakeTheCallersPointersAndStream) {
  const hip::Driver& driver =
      hip::Driver::of(GetParam().device == "cuda" ? gpu::Vendor::cuda : gpu::Vendor::hip);
  hip::Handle context = nullptr;
  hip::Handle stream = nullptr;
  void* memory = nullptr;
  std::array<float, 13> values = {9, 0, 1, 2, 3, 4, 5};
  ASSERT_EQ(driver.retain_context(&context, 0), 0);
  ASSERT_EQ(driver.push_context(context), 0);
  ASSERT_EQ(driver.create_stream(&stream, driver.non_blocking), 0);
  ASSERT_EQ(driver.allocate(&memory, sizeof values), 0);
  ASSERT_EQ(driver.upload(memory, values.data(), sizeof values, stream), 0);

  const Device ours(GetParam().device, {.stream = stream});
  const auto owner = std::make_shared<int>();
  const auto part = [&](int first, const Shape& shape) {
    return Tensor::wrap({static_cast<float*>(memory) + first, DType::f32, shape, {}, owner}, ours);
  };
  transpose(part(1, {2, 3}), {1, 0}, part(7, {3, 2}));
  ASSERT_EQ(driver.download(values.data(), memory, sizeof values, stream), 0);
  ASSERT_EQ(driver.finish_stream(stream), 0);
  EXPECT_EQ(values, (std::array<float, 13>{9, 0, 1, 2, 3, 4, 5, 0, 3, 1, 4, 2, 5}));
  ours.synchronize();
  EXPECT_EQ(owner.use_count(), 1);
  EXPECT_EQ(driver.free(memory), 0);
  EXPECT_EQ(driver.pop_context(&context), 0);
}

TEST_P(Streams, IndexPast32Bits) {
  constexpr int64_t kSide = 65541;
  std::vector<uint8_t> ramp(kSide);
  for (int64_t i = 0; i < kSide; ++i) ramp[i] = static_cast<uint8_t>(i % 251);
  const Tensor line = Tensor::from(ramp, {kSide}, device);
  const Tensor turned = transpose(add(line.strided({kSide, 1}, {1, 0}), multiply(line, 3)));
  for (const int64_t row : {int64_t{0}, kSide / 2 + 1, kSide - 1}) {
    std::vector<uint8_t> expected(kSide);
    for (int64_t i = 0; i < kSide; ++i) expected[i] = static_cast<uint8_t>(ramp[i] + 3 * ramp[row]);
    EXPECT_TRUE(turned.strided({kSide}, {1}, row * kSide).to_vector<uint8_t>() == expected)
        << "row " << row;
  }
  uint64_t total = 0;
  std::array<uint64_t, 251> counts{};
  for (const uint8_t value : ramp) ++counts[value];
  for (size_t i = 0; i < counts.size() * counts.size(); ++i)
    total += counts[i / 251] * counts[i % 251] * ((i / 251 + 3 * (i % 251)) % 256);
  EXPECT_EQ(sum(turned).to_vector<uint64_t>()[0], total);
}

}  // namespace

}  // namespace tilewright::testing
