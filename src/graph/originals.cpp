// Lets go of a weight's original once it has been packed. Most packings only move elements, so the
// same moves in reverse give the original back, should another plan want it packed otherwise.
#include "graph/constant.h"

#include <set>

#include "core/arithmetic.h"
#include "core/platform.h"

namespace tilewright::graph {

namespace {

// Smaller ones may be read by every new plan.
constexpr int64_t kLeastOriginalBytes = 32 * kKiB;

class Unpacked : public Constant::Remote {
 public:
  Unpacked(std::shared_ptr<Constant> contents, Backend& device)
      : contents_(std::move(contents)), device_(device) {}

  void fetch(std::span<std::byte> target) const override {
    std::copy_n(static_cast<const std::byte*>(contents_->on_host()->handle), target.size(),
                target.begin());
  }
  void upload(const Buffer& target) const override {
    device_.write(target, {static_cast<const std::byte*>(contents_->on_host()->handle),
                           static_cast<size_t>(contents_->bytes())});
  }

 private:
  std::shared_ptr<Constant> contents_;
  Backend& device_;
};

// From slot 0, which has the step's output, to its input, if it loses nothing of that.
std::optional<Step> reversed(const Step& step) {
  const Operand from{0, step.output.dtype, step.output.layout};
  if (step.primitive == Primitive(Copy{}))
    return Step{.primitive = Copy{}, .inputs = {from}, .output = step.inputs[0]};
  const Formula& formula = step.epilogue;
  if (!step.is<Map>() || formula.operands.size() != 1) return std::nullopt;
  const Operand& input = formula.operands[0];
  const bool widens =
      formula.code.size() == 1 && input.dtype == DType::f16 && from.dtype == DType::f32;
  const bool flips_bits = formula.code.size() == 3 && formula.constants.size() == 1 &&
                          formula.code[2].op == Op::bit_xor && input.dtype == from.dtype;
  if (!widens && !flips_bits) return std::nullopt;
  Step back{.primitive = Map{}, .epilogue = formula, .output = input};
  back.epilogue.operands = {from};
  return back;
}

// Whether their outputs are together the whole of so many bytes.
bool cover(const std::vector<Step>& steps, int64_t bytes, Backend& host) {
  const int size = size_of(steps[0].output.dtype);
  int64_t count = 0;
  std::vector<ScheduledStep> marking;
  for (const Step& step : steps) {
    const Layout& layout = step.output.layout;
    if (size_of(step.output.dtype) != size) return false;
    count += layout.count();
    marking.push_back({{.primitive = Map{}, .output = {0, DType::u8, layout}}});
    marking.back().step.epilogue.constant(int64_t{1}, DType::u32);
  }
  if (count * size != bytes) return false;
  if (steps.size() == 1) return steps[0].output.layout.is_dense();
  // A vector's memory would stay in the C library's heap.
  const std::unique_ptr<void, void (*)(void*)> memory(allocate_host(count), free_host);
  if (!memory) return false;
  const std::span marks(static_cast<uint8_t*>(memory.get()), count);
  std::ranges::fill(marks, 0);
  const Buffer buffer{marks.data(), count};
  host.compile(marking)->run(std::array{&buffer});
  return std::ranges::count(marks, 0) == 0;
}

}  // namespace

void Constant::drop_originals(const std::shared_ptr<Constant>& contents, Backend& device) {
  // Otherwise a step overwrites what another has left.
  int64_t written = 0;
  for (const Step& step : recipe_.steps)
    written += step.is<Scatter>()
                   ? bytes_ + 1
                   : int64_t{step.output.layout.count()} * size_of(step.output.dtype);
  if (written > bytes_) return;
  for (const auto& held : std::set(recipe_.inputs.begin(), recipe_.inputs.end())) {
    Constant& input = *held;
    const bool is_held = input.host_buffer_ != nullptr;
    if (input.bytes_ < kLeastOriginalBytes || input.device_ || (!is_held && !input.evaluator_))
      continue;
    Recipe back{{}, {contents}};
    for (const Step& step : recipe_.steps) {
      const auto undone = reversed(step);
      if (undone && recipe_.inputs[undone->output.slot] == held) back.steps.push_back(*undone);
    }
    for (Step& step : back.steps) step.output.slot = 1;
    if (back.steps.empty() || !cover(back.steps, input.bytes_, *evaluator_)) continue;
    const auto restored = std::make_shared<Constant>(input.bytes_, std::move(back), *evaluator_);
    if (input.evaluator_) {
      input.drop_originals(restored, device);
    } else {
      input.remote_ = std::make_unique<Unpacked>(restored, device);
      input.host_buffer_.reset();
    }
  }
}

}  // namespace tilewright::graph
