// What C++ has of its own. The Python tests hold the operations to NumPy.
#include "devices.h"

namespace tilewright::testing {

namespace {

TILEWRIGHT_ON_EVERY_DEVICE(Operators);

using Ints = std::vector<int32_t>;

TEST_P(Operators, AreTheOperationsOfTheSameName) {
  const Tensor x = Tensor::from<int32_t>({7, -3, 4}, {3}, device);
  EXPECT_EQ((2 * x - 1 + -x).to_vector<int32_t>(), (Ints{6, -4, 3}));
  EXPECT_EQ((x % 5).to_vector<int32_t>(), (Ints{2, 2, 4}));
  EXPECT_EQ((((x & 6) | 1) ^ ~x).to_vector<int32_t>(), (Ints{-1, 7, -2}));
  EXPECT_EQ((astype(x, DType::f32) / 2).to_vector<float>(), (std::vector<float>{3.5, -1.5, 2}));
  const Tensor tests = stack({x == 4, x != 4, x < 4, x <= 4, x > 4, x >= 4});
  EXPECT_EQ(astype(tests, DType::i32).to_vector<int32_t>(),
            (Ints{0, 0, 1, 1, 1, 0, 0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 0, 1}));
}

TEST_P(Operators, HaveNumPysDefaults) {
  const Tensor x = Tensor::from<int32_t>({3, 1, 2, 6, 5, 4}, {2, 3}, device);
  EXPECT_EQ(sort(x).to_vector<int32_t>(), (Ints{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(argmax(x).to_vector<int64_t>()[0], 3);
  EXPECT_EQ(slice(x, {{.start = 1}, {.step = -2}}).to_vector<int32_t>(), (Ints{4, 6}));
  EXPECT_EQ(pad(x, {{0, 1}, {0, 0}}).to_vector<int32_t>(), (Ints{0, 3, 1, 2, 0, 6, 5, 4}));
}

}  // namespace

}  // namespace tilewright::testing
