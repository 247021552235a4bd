// Dead-code elimination over a routine. A line is live if it writes a register that a live line
// reads, and a jump is live if it passes over a live line. Sweeps from the last line to the first
// mark them, until one finds no more: a loop's later rounds read what its earlier ones wrote.
#include "onnx/executor/routine.h"

#include <utility>

namespace tilewright::onnx {

namespace {

class Liveness {
 public:
  Liveness(const Routine& routine, const std::vector<bool>& is_wanted)
      : lines_(routine.lines), is_live_(lines_.size()), is_needed_(routine.registers.size()) {
    for (size_t i = 0; i < is_wanted.size(); ++i) {
      if (is_wanted[i]) need(routine.output_registers[i]);
    }
    while (std::exchange(has_changed_, false)) sweep();
  }

  bool is_live(size_t line) const { return is_live_[line]; }
  bool is_needed(int number) const { return number >= 0 && is_needed_[number]; }

 private:
  void need(int number) {
    if (number >= 0 && !is_needed_[number]) has_changed_ = is_needed_[number] = true;
  }

  bool has_effect(size_t number, size_t next_live) const {
    const Line& line = lines_[number];
    if (line.kind != Line::Kind::jump && line.kind != Line::Kind::jump_unless)
      return std::ranges::any_of(line.outputs, [&](int output) { return is_needed(output); });
    if (line.target > number) return next_live < line.target;
    for (size_t inner = line.target; inner < number; ++inner) {
      if (is_live_[inner]) return true;
    }
    return false;
  }

  void sweep() {
    size_t next_live = lines_.size();
    for (size_t number = lines_.size(); number-- > 0;) {
      if (!is_live_[number] && has_effect(number, next_live))
        has_changed_ = is_live_[number] = true;
      if (!is_live_[number]) continue;
      next_live = number;
      const Line& line = lines_[number];
      for (size_t i = 0; i < line.inputs.size(); ++i) {
        if (line.kind != Line::Kind::move || is_needed(line.outputs[i])) need(line.inputs[i]);
      }
    }
  }

  const std::vector<Line>& lines_;
  std::vector<bool> is_live_, is_needed_;  // By line, and by register.
  bool has_changed_ = true;
};

}  // namespace

// A dead line becomes a move of nothing, so every line keeps its number.
Routine pruned(Routine routine, const std::vector<bool>& is_wanted) {
  const Liveness liveness(routine, is_wanted);
  for (size_t number = 0; Line& line : routine.lines) {
    if (!liveness.is_live(number++)) line = {Line::Kind::move, line.name};
    if (line.kind != Line::Kind::move) continue;
    Line kept{Line::Kind::move, line.name};
    for (size_t i = 0; i < line.outputs.size(); ++i) {
      if (!liveness.is_needed(line.outputs[i])) continue;
      kept.inputs.push_back(line.inputs[i]);
      kept.outputs.push_back(line.outputs[i]);
    }
    line = std::move(kept);
  }
  for (size_t i = 0; i < is_wanted.size(); ++i) {
    if (!is_wanted[i]) routine.output_registers[i] = -1;
  }
  return routine;
}

}  // namespace tilewright::onnx
