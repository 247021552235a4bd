// Finds the KV caches that can grow in place, and keeps a decoder's plan free of their lengths.
#include "onnx/executor/flattener.h"

namespace tilewright::onnx {

namespace {

// The inputs of GroupQueryAttention.
enum : uint8_t { kQuery = 0, kPastKey = 3, kPastValue, kLastPositions, kTotalLength };

int present_of(const Line& line, size_t part) {
  return 1 + part < line.outputs.size() ? line.outputs[1 + part] : -1;
}

}  // namespace

void Flattener::note_cache_user(const FileNode& node, const Registers& inputs) {
  if (inputs.size() <= kTotalLength || node.outputs.size() > 3 || inputs[kQuery] < 0 ||
      std::ranges::min(std::span(inputs).subspan(kPastKey, 4)) < 0)
    return;
  if (!growth_)
    growth_ = add(Line::Kind::grow_kv_caches,
                  {inputs[kQuery], inputs[kLastPositions], inputs[kTotalLength]}, fresh(1));
  const Registers& lengths = routine_.lines[*growth_].inputs;
  if (inputs[kLastPositions] == lengths[1] && inputs[kTotalLength] == lengths[2])
    cache_users_.push_back(routine_.lines.size());
}

// A cache can be updated in place if, once it has grown, nothing else reads it or what it becomes.
// Later layers may borrow it, if they make no cache of their own from it.
void Flattener::find_kv_caches() {
  if (!growth_) return;
  const Line& growth = routine_.lines[*growth_];
  Registers& outputs = routine_.output_registers;
  std::map<int, int> reads;
  for (const Line& line : std::span(routine_.lines).subspan(*growth_)) {
    for (const int input : line.inputs) reads[input] += input >= 0;
  }
  for (const int output : outputs) ++reads[output];
  const auto slides = [](const Line& line) {
    return Settings{line.node}.flag("sliding_window_cache");
  };
  std::multimap<std::array<int, 2>, Line*> borrowers;  // By the keys and the values.
  for (const size_t user : cache_users_) {
    Line& line = routine_.lines[user];
    if (!slides(line) && reads[present_of(line, 0)] + reads[present_of(line, 1)] == 0)
      borrowers.insert({{line.inputs[kPastKey], line.inputs[kPastValue]}, &line});
  }
  bool is_used = false;
  const auto give_room = [&](Line& line) {
    line.inputs[kTotalLength] = growth.outputs[0];
    line.node.attributes["has room"] = int64_t{1};
    is_used = true;
  };

  for (const size_t user : cache_users_) {
    Line& line = routine_.lines[user];
    if (slides(line)) {
      give_room(line);  // Its size is fixed.
      continue;
    }
    const auto [first, last] = borrowers.equal_range({present_of(line, 0), present_of(line, 1)});
    std::vector<KvCache> found;
    for (const int part : {0, 1}) {
      const int past = line.inputs[kPastKey + part];
      const auto output = std::ranges::find(outputs, present_of(line, part));
      if (past < std::ssize(routine_.inputs) && reads[past] == 1 && output != outputs.end() &&
          *output >= 0 && reads[*output] == 1 + std::distance(first, last))
        found.push_back({past, static_cast<size_t>(output - outputs.begin())});
    }
    if (found.size() < 2) continue;
    for (const KvCache& cache : found) outputs[routine_.kv_caches.emplace_back(cache).output] = -1;
    line.node.attributes["in place"] = int64_t{1};
    give_room(line);
    for (auto borrower = first; borrower != last; ++borrower) give_room(*borrower->second);
  }
  if (is_used) {
    lead_with_lengths({growth.inputs[1], growth.inputs[2]});
  } else {
    routine_.lines[*growth_] = {Line::Kind::move, growth.name};
  }
}

// The lengths change at every token. Their lines get a segment of their own, ahead of all the
// others where that can be, so that no other segment depends on them.
void Flattener::lead_with_lengths(const Registers& lengths) {
  std::vector<bool> is_needed(routine_.registers.size());
  for (const int length : lengths) is_needed[length] = true;
  const auto is_wanted = [&](const Line& line) {
    return std::ranges::any_of(line.outputs,
                               [&](int number) { return number >= 0 && is_needed[number]; });
  };
  std::vector<Line>& lines = routine_.lines;
  const auto last = std::ranges::find_if(lines.rbegin(), lines.rend(), is_wanted);
  if (last == lines.rend()) return;
  last->ends_segment = true;
  if (std::ranges::count(last, lines.rend(), Line::Kind::apply, &Line::kind) < lines.rend() - last)
    return;
  for (auto line = last; line != lines.rend(); ++line) {
    if (!is_wanted(*line)) continue;
    for (const int input : line->inputs) {
      if (input >= 0) is_needed[input] = true;
    }
  }
  std::stable_partition(lines.begin(), last.base(), is_wanted);
}

}  // namespace tilewright::onnx
