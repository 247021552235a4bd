#include "cases/trial.h"

#include <cmath>

#include "api/state.h"

namespace tilewright::testing {

namespace {

using detail::Access;

constexpr int64_t kGuardBytes = 256;

void compare(const Array& actual, const Expected& expected) {
  if (!expected.bits.empty()) {
    const auto same = std::ranges::mismatch(actual.bytes, expected.bits).in1 - actual.bytes.begin();
    if (same != std::ssize(actual.bytes)) fail("byte {} is the first that differs", same);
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
    if (!matches)
      fail("element {} is {}, not {}: off by {} where {} is allowed", i,
           static_cast<double>(actual[i]), static_cast<double>(wanted),
           static_cast<double>(actual[i] - wanted), static_cast<double>(allowed));
  }
}

}  // namespace

Fenced::Fenced(DType dtype, const Shape& shape, std::span<const std::byte> contents, int skew,
               const Device& device)
    : start_(kGuardBytes + int64_t{skew} * size_of(dtype)),
      size_(reference::count_of(shape) * size_of(dtype)),
      whole_(fill(contents, device)) {
  detail::TensorState state(Access::state(whole_).device, Access::state(whole_).array);
  state.array.dtype = dtype;
  state.array.layout = Layout::row_major(shape);
  state.array.layout.offset = start_ / size_of(dtype);
  tensor_ = Access::tensor(std::make_shared<detail::TensorState>(state.device, state.array));
}

std::vector<std::byte> Fenced::read_inside() const {
  std::vector<std::byte> bytes(whole_.size());
  whole_.read(bytes);
  if (std::count(bytes.begin(), bytes.begin() + start_, kPoison) != start_)
    fail("bytes before the output were written");
  if (std::count(bytes.end() - kGuardBytes, bytes.end(), kPoison) != kGuardBytes)
    fail("bytes after the output were written");
  return {bytes.begin() + start_, bytes.end() - kGuardBytes};
}

Tensor Fenced::fill(std::span<const std::byte> contents, const Device& device) const {
  std::vector<std::byte> bytes(start_ + size_ + kGuardBytes, kPoison);
  std::ranges::copy(contents, bytes.begin() + start_);
  return Tensor::from_bytes(bytes, DType::u8, {std::ssize(bytes)}, device);
}

std::string Trial::fault() const try {
  Array actual{expected->dtype, expected->shape, output.read_inside()};
  if (allocated) allocated->read(actual.bytes);
  compare(actual, *expected);
  return {};
} catch (const Error& error) {
  return text("{}: {}", title, error.what());
}

std::vector<Trial> start_trials(const Case& test, const Device& device, bool has_variants) {
  detail::DeviceState& state = Access::state(device);
  if (!std::ranges::all_of(
          test.inputs, [&](const Array& input) { return state.backend->supports(input.dtype); }))
    return {};
  const auto expected = std::make_shared<Expected>(test.expect(test.inputs));
  if (!state.backend->supports(expected->dtype)) return {};
  if (!state.backend->is_host() && std::ranges::count(device.info().features, "f16") > 0) {
    for (size_t i = 0; i < expected->in_pairs.size(); ++i)
      expected->tolerances[i] += expected->in_pairs[i];
  }
  std::vector<Tensor> inputs;
  for (const Array& input : test.inputs)
    inputs.push_back(Fenced(input.dtype, input.shape, input.bytes, test.skew, device).tensor());

  std::vector<Trial> trials;
  const auto run_as = [&](const graph::Choices& choices) {
    state.set_choices(choices);
    const Fenced output(expected->dtype, expected->shape, {}, test.skew, device);
    const Tensor result = test.run(inputs, test.allocates ? Out() : output.tensor());
    trials.push_back({text("{} with skew {}, as \"{}\"{}", test.name, test.skew, choices.forced,
                           choices.form == Form::hot ? ", hot" : ""),
                      expected, output, test.allocates ? Out(result) : Out()});
    state.set_choices({});
  };
  // A software GPU takes too long to compile the hot form of each.
  const auto run = [&](const graph::Choices& choices) {
    run_as(choices);
    if (device.info().kind == "webgpu" && !device.info().software)
      run_as({.forced = choices.forced, .form = Form::hot});
  };
  std::vector<Step> steps;
  run({.seen = &steps});
  for (const Step& step : steps) {
    const std::vector<std::string> variants = state.backend->variants(step);
    for (size_t i = 1; has_variants && i < variants.size(); ++i) {
      if (test.every_variant || variants[i].starts_with("matrices") ||
          (!test.forces.empty() && variants[i].starts_with(test.forces)))
        run({.forced = variants[i]});
    }
  }
  return trials;
}

}  // namespace tilewright::testing
