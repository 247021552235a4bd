// Plans and compiles a model for a range of shapes, before any input has come.
#include <set>

#include "api/model_state.h"
#include "api/signature.h"

namespace tilewright::detail {

namespace {

// A loop has a segment for each round, and the first few show them all.
constexpr int kMaxSegments = 256;
constexpr size_t kMaxRanges = 4;

class Rehearsal : public onnx::Unlaunched<onnx::Run> {
 public:
  using Unlaunched::Unlaunched;

  bool advance() override { return !is_blocked() && ++segments_ <= kMaxSegments && Run::advance(); }

 private:
  std::vector<onnx::Held> launch(const onnx::Segment& segment,
                                 std::span<onnx::Held* const> inputs) override {
    segment.plan->fit(sizes_);
    return Unlaunched::launch(segment, inputs);
  }

  int segments_ = 0;
};

// How far above its least each size is tried: the first few, and then an odd and a round one in
// each class.
std::vector<int64_t> steps_within(int64_t span) {
  std::vector<int64_t> steps = {0};
  for (int64_t step = 1; step < span; step = step < 4 ? step + 1 : 2 * step) {
    steps.push_back(step);
    if (step >= 4) steps.push_back(step + 1);
  }
  steps.push_back(span);
  return steps;
}

}  // namespace

// Sizes whose ranges are equally wide move together, as a mask does with its tokens.
void ModelState::prepare(const Model::Shapes& smallest, const Model::Shapes& largest) {
  const std::vector<ValueInfo>& inputs = executor.routine.inputs;
  const std::vector<Dims> least = complete_shapes(inputs, smallest);
  const std::vector<Dims> most = complete_shapes(inputs, largest);
  std::set<int64_t> spans;
  for (size_t i = 0; i < inputs.size(); ++i) {
    bool is_ordered = least[i].size() == most[i].size();
    for (int axis = 0; is_ordered && axis < least[i].size(); ++axis)
      is_ordered = *spans.insert(most[i][axis] - least[i][axis]).first >= 0;
    if (!is_ordered)
      fail(
          "prepare: input \"{}\" goes from {} to {}; the shapes must have one rank, and no size "
          "may fall",
          inputs[i].name, least[i], most[i]);
  }
  spans.erase(0);
  if (spans.size() > kMaxRanges)
    fail("prepare: the sizes have {} different ranges; at most {} can be combined", spans.size(),
         kMaxRanges);

  const auto rehearse = [&](const std::map<int64_t, int64_t>& steps) {
    Model::Shapes shapes;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Shape& shape = shapes[inputs[i].name] = least[i].to_vector();
      for (int axis = 0; axis < least[i].size(); ++axis) {
        const auto step = steps.find(most[i][axis] - least[i][axis]);
        shape[axis] += step == steps.end() ? 0 : std::min(step->second, step->first);
      }
    }
    onnx::RegisterFile registers = placeholders(shapes);
    // A run has its inputs from the host, as a rule. In a browser, those are only the small ones.
    for (auto& [number, held] : registers) {
      const bool is_mask = !is_float(held[0].array.dtype);
      if (!device.backend->is_host() && (is_mask || device.backend->can_wait()))
        held[0].on_host = std::make_shared<Buffer>();
    }
    Rehearsal(executor, std::move(registers), 0).finish();
  };
  const auto moving = [&](uint32_t which, int64_t step) {
    std::map<int64_t, int64_t> steps;
    for (int i = 0; const int64_t span : spans) steps[span] = (which >> i++ & 1) * step;
    return steps;
  };
  const uint32_t all = (1U << spans.size()) - 1;
  rehearse({});
  rehearse(moving(all, INT64_MAX));
  std::set<std::map<int64_t, int64_t>> trials;
  for (uint32_t which = 1; which <= all; ++which) {
    for (const int64_t step : steps_within(*spans.rbegin())) trials.insert(moving(which, step));
  }
  // Kernels are also chosen by products, as of a batch and a length.
  if (spans.size() == 2) {
    for (const int64_t first : steps_within(*spans.begin())) {
      for (const int64_t second : steps_within(*spans.rbegin()))
        trials.insert(
            std::map<int64_t, int64_t>{{*spans.begin(), first}, {*spans.rbegin(), second}});
    }
  }
  for (const auto& trial : trials) {
    try {
      rehearse(trial);
    } catch (const Error& error) {
      // The model need not take every shape between the two.
      if (error.code() != ErrorCode::invalid_argument) throw;
    }
  }
}

}  // namespace tilewright::detail
