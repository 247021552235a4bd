// Bad arguments give an Error that names the operation, the value and the rule.
#include "devices.h"

namespace tilewright::testing {

namespace {

TILEWRIGHT_ON_EVERY_DEVICE(Errors);

template <class Call>
std::string message_of(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

#define EXPECT_ERROR(call, words) \
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, words, message_of([&] { call; }))

TEST_P(Errors, NameTheRule) {
  const auto zeros = [&](const Shape& shape) { return Tensor::empty(DType::f32, shape, device); };
  const Tensor x = zeros({2, 3, 4});
  EXPECT_ERROR(
      transpose(x, {0, 2, 2}),
      "transpose: permutation [0, 2, 2] repeats axis 2; it must list each of the 3 axes once");
  EXPECT_ERROR(transpose(x, {0, 1}), "has 2 entries");
  EXPECT_ERROR(transpose(x, {0, 1, 3}), "names axis 3, which is out of range");
  EXPECT_ERROR(transpose(x, {0, 2, 1}, x), "it must match the result, float32 of shape [2, 4, 3]");
  EXPECT_ERROR(add(x, zeros({5})), "add: shapes [2, 3, 4] and [5] do not broadcast");
  EXPECT_ERROR(add(astype(x, DType::u8), 256), "the number 256 is out of range for uint8");
  EXPECT_ERROR(sum(x, {Axes{3}}), "sum: axis 3 is out of range");
  EXPECT_ERROR(max(zeros({0})), "hold no element");
  EXPECT_ERROR(matmul(x, x), "the inner sizes, 4 and 3, must be equal");
  EXPECT_ERROR(conv2d(zeros({1, 3, 4, 4}), zeros({2, 3, 5, 5})), "does not fit");
  EXPECT_ERROR(conv2d(zeros({1, 3, 4, 4}), zeros({2, 3, 1, 1}), {.stride = {0, 1}}),
               "stride [0, 1] must be between 1");
  EXPECT_ERROR(zeros({-1}), "negative size");
  EXPECT_ERROR(zeros({1 << 30, 1 << 30}), "too large");
  EXPECT_ERROR(x.to_vector<int32_t>(), "the tensor is float32, not int32");
  EXPECT_ERROR(x.strided({5, 5}, {5, 1}), "must lie inside the tensor's 24 elements");
  EXPECT_ERROR(x.strided({2}, {-1}), "must lie inside");
  EXPECT_ERROR(x.strided({2}, {1}, 2), "must be a multiple of the element size");
  EXPECT_ERROR(
      transpose_regions(x, {1, 0}, {{0, 0}, {1, 2}}, {{3, 4}, {2, 3}}),
      "sample 1, axis 1: a region of size 3 from 2 must lie inside the sample, whose size is 4");
  EXPECT_ERROR(transpose_regions(x, {1, 0}, {{0, 0}}, {{3, 4}}),
               "one of each for each of the 2 samples");
  EXPECT_ERROR(transpose_regions(x, {1, 0}, {{0, 0}, {0, 0}}, {{3, 4}, {1, 1}}, zeros({2, 3, 3})),
               "sample 0, axis 1: a region of size 4 must fit in out");
}

TEST(Devices, ThatAreMissingOrUnknownSayWhy) {
  EXPECT_ERROR(Device("tpu"),
               "device \"tpu\" is unknown; the names are auto, cuda, webgpu, hip, cpu");
  EXPECT_ERROR(Device("webgpu:99"), "is not available");
  EXPECT_ERROR(Device("cpu:x"), "must be an index");
  EXPECT_ERROR(Device("cpu", {.disable = {"magic"}}), "cannot disable \"magic\"");
  EXPECT_ERROR(Device("cpu", {.stream = nullptr}), "only cuda and hip have streams");
  for (const auto& missing : missing_devices()) EXPECT_ERROR(Device{missing.first}, missing.second);
  EXPECT_FALSE(Device().info().software);
}

}  // namespace

}  // namespace tilewright::testing
