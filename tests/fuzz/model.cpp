// Loads any bytes as a model, plans it for the CPU and for a GPU, and runs it if it is small.
#include "api/model_state.h"
#include "api/signature.h"
#include "core/arithmetic.h"
#include "core/exhaustion.h"
#include "core/interruption.h"
#include "gpu/kernels/planner.h"

namespace tilewright {

namespace {

// A sound model can ask for any amount of arithmetic.
bool is_quick(const Step& step) {
  constexpr int64_t kLargest = 1 << 14;
  bool is_small = step.output.layout.count() <= kLargest;
  for_each_input(step, [&](const Operand& input) { is_small &= input.layout.count() <= kLargest; });
  if (const auto* pool = std::get_if<Pool>(&step.primitive))
    is_small &= std::ranges::max(pool->window.size) <= 16;
  if (const auto* reduce = std::get_if<Reduce>(&step.primitive))
    is_small &= reduce->shape.product() <= kLargest;
  return is_small;
}

void exercise(std::span<const std::byte> bytes) {
  const Model model(bytes, Device("cpu", {.threads = 1}));
  int polls = 0;
  const std::function<bool()> is_long = [&] { return ++polls > 200; };
  const Interruptible scope(&is_long);
  const std::vector<Step> steps = detail::Access::state(model).steps_for({}, true);
  for (const Step& step : steps) {
    if (step.output.layout.count() < int64_t{1} << 34)
      gpu::Planner::report({step}, {.wide_indices = true});
  }
  if (!std::ranges::all_of(steps, is_quick) || model.explain().peak_bytes > 4 * kMiB) return;
  Model::Tensors inputs;
  for (size_t i = 0; const Dims& shape : detail::complete_shapes(model.inputs(), {})) {
    // Zeros and ones, or else the file's own bytes, which as indices are out of range.
    std::vector<std::byte> data(shape.product() * size_of(model.inputs()[i].dtype));
    for (size_t j = 0; j < data.size(); ++j)
      data[j] = bytes.size() % 2 == 0 ? bytes[j % bytes.size()] : std::byte{j % 16 == 0};
    inputs.emplace(model.inputs()[i].name,
                   Tensor::from_bytes(data, model.inputs()[i].dtype, shape.to_vector(), "cpu"));
    ++i;
  }
  model.run(inputs, is_long);
}

}  // namespace

}  // namespace tilewright

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  tilewright::reporting_exhaustion(
      [&] { tilewright::exercise(std::as_bytes(std::span(data, size))); });
  return 0;
} catch (const tilewright::Error& error) {
  if (std::string_view(error.what()).find("internal error: ") != std::string_view::npos) throw;
  return 0;
}
