// Runs the table. Every tensor lies between guard bytes, and the output is poisoned first.
#include <cmath>

#include "api/state.h"
#include "cases/table.h"
#include "devices.h"

namespace tilewright::testing {

namespace {

using detail::Access;

constexpr int64_t kGuardBytes = 256;

class Fenced {
 public:
  Fenced(DType dtype, const Shape& shape, std::span<const std::byte> contents, int skew,
         const Device& device)
      : start_(kGuardBytes + int64_t{skew} * size_of(dtype)),
        size_(reference::count_of(shape) * size_of(dtype)),
        whole_(fill(contents, device)) {
    detail::TensorState state = Access::state(whole_);
    state.array.dtype = dtype;
    state.array.layout = Layout::row_major(shape);
    state.array.layout.offset = start_ / size_of(dtype);
    tensor_ = Access::tensor(std::make_shared<detail::TensorState>(state));
  }

  const Tensor& tensor() const { return tensor_; }

  std::vector<std::byte> read_inside() const {
    std::vector<std::byte> bytes(whole_.size());
    whole_.read(bytes);
    EXPECT_EQ(std::count(bytes.begin(), bytes.begin() + start_, kPoison), start_)
        << "bytes before the output were written";
    EXPECT_EQ(std::count(bytes.end() - kGuardBytes, bytes.end(), kPoison), kGuardBytes)
        << "bytes after the output were written";
    return {bytes.begin() + start_, bytes.end() - kGuardBytes};
  }

 private:
  Tensor fill(std::span<const std::byte> contents, const Device& device) const {
    std::vector<std::byte> bytes(start_ + size_ + kGuardBytes, kPoison);
    std::ranges::copy(contents, bytes.begin() + start_);
    return Tensor::from_bytes(bytes, DType::u8, {std::ssize(bytes)}, device);
  }

  int64_t start_, size_;
  Tensor whole_;
  Tensor tensor_ = whole_;
};

void compare(const Array& actual, const Expected& expected) {
  if (!expected.bits.empty()) {
    const auto same = std::ranges::mismatch(actual.bytes, expected.bits).in1 - actual.bytes.begin();
    EXPECT_EQ(same, std::ssize(actual.bytes)) << "is the first byte that differs";
    return;
  }
  // GPUs may flush the subnormals of f32.
  const Real least = expected.dtype == DType::f16 ? 0x1p-24 : std::numeric_limits<float>::min();
  for (int64_t i = 0; i < actual.size(); ++i) {
    const Real wanted = expected.values[i];
    const Real allowed = expected.tolerances[i] +
                         reference::epsilon_of(expected.dtype) / 2 * std::abs(wanted) + least;
    const bool matches = std::isfinite(wanted)
                             ? std::abs(actual[i] - wanted) <= allowed
                             : actual[i] == wanted || (std::isnan(wanted) && std::isnan(actual[i]));
    ASSERT_TRUE(matches) << "element " << i << " is " << actual[i] << ", not " << wanted
                         << ": off by " << actual[i] - wanted << " where " << allowed
                         << " is allowed";
  }
}

void check(const Case& test, const Device& device) {
  detail::DeviceState& state = Access::state(device);
  if (!std::ranges::all_of(
          test.inputs, [&](const Array& input) { return state.backend->supports(input.dtype); }))
    return;
  const Expected expected = test.expect(test.inputs);
  if (!state.backend->supports(expected.dtype)) return;
  std::vector<Tensor> inputs;
  for (const Array& input : test.inputs)
    inputs.push_back(Fenced(input.dtype, input.shape, input.bytes, test.skew, device).tensor());

  const auto run = [&](const graph::Choices& choices) {
    SCOPED_TRACE(text("{} with skew {}, as \"{}\"", test.name, test.skew, choices.forced));
    state.set_choices(choices);
    const Fenced output(expected.dtype, expected.shape, {}, test.skew, device);
    const Tensor result = test.run(inputs, test.allocates ? Out() : output.tensor());
    Array actual{expected.dtype, expected.shape, output.read_inside()};
    if (test.allocates) result.read(actual.bytes);
    compare(actual, expected);
  };
  std::vector<Step> steps;
  run({.seen = &steps});
  for (const Step& step : steps) {
    const std::vector<std::string> variants = state.backend->variants(step);
    for (size_t i = 1; i < variants.size(); ++i) {
      if (test.every_variant || variants[i].starts_with("matrices")) run({.forced = variants[i]});
    }
  }
}

class Table : public OnTarget, public ::testing::WithParamInterface<std::tuple<Family, Target>> {
 protected:
  void SetUp() override { use(std::get<Target>(GetParam())); }
};

TEST_P(Table, MatchesTheReference) {
  std::get<Family>(GetParam()).cases([&](const Case& test) { check(test, device); });
}

INSTANTIATE_TEST_SUITE_P(, Table,
                         ::testing::Combine(::testing::ValuesIn(kFamilies),
                                            ::testing::ValuesIn(targets())),
                         [](const auto& test) {
                           return text("{}_on_{}", std::get<Family>(test.param).name,
                                       std::get<Target>(test.param).label);
                         });

}  // namespace

}  // namespace tilewright::testing
