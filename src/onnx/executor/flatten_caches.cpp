// Finds the KV caches: inputs that a node appends to, and whose longer form the model returns.
#include <set>

#include "onnx/executor/flattener.h"

namespace tilewright::onnx {

namespace {

// The inputs of GroupQueryAttention.
enum : uint8_t { kLastPositions = 5, kTotalLength, kCacheSlack = 17 };

// An operator whose output may be its input and more.
struct Appender {
  std::string_view domain, op_type;
  size_t input, output;
};

constexpr auto kAppenders = std::to_array<Appender>({
    {"", "Concat", 0, 0},
    {"", "Attention", 4, 1},
    {"", "Attention", 5, 2},
    {"com.microsoft", "Attention", 4, 1},
    {"com.microsoft", "QAttention", 8, 1},
    {"com.microsoft", "MultiHeadAttention", 6, 1},
    {"com.microsoft", "MultiHeadAttention", 7, 2},
    {"com.microsoft", "GroupQueryAttention", 3, 1},
    {"com.microsoft", "GroupQueryAttention", 4, 2},
});

// Less is a list of tokens or a mask, which is cheap to copy.
constexpr size_t kLeastCacheRank = 3;

// The registers that `numbers` may be mere copies of, and those themselves.
std::set<int> with_origins(const std::multimap<int, int>& origins, Registers numbers) {
  std::set<int> found;
  while (!numbers.empty()) {
    const int number = numbers.back();
    numbers.pop_back();
    if (!found.insert(number).second) continue;
    for (auto [origin, end] = origins.equal_range(number); origin != end; ++origin)
      numbers.push_back(origin->second);
  }
  return found;
}

}  // namespace

// GroupQueryAttention writes where its lengths say, so whether it only appends is a question about
// data. A model's layers share one answer.
void Flattener::add_cache_slack(Registers& inputs) {
  if (inputs.size() <= kTotalLength || inputs[kLastPositions] < 0 || inputs[kTotalLength] < 0)
    return;
  const Registers lengths = {inputs[kLastPositions], inputs[kTotalLength]};
  if (!slacks_.contains(lengths)) {
    slacks_[lengths] = apply("", lengths);
    routine_.lines.back().row = &cache_slack_operator();
    routine_.registers[slacks_[lengths]].is_cache_slack = true;
  }
  inputs.resize(kCacheSlack, -1);
  inputs.push_back(slacks_[lengths]);
}

void Flattener::find_kv_caches() {
  std::multimap<int, int> origins;
  for (const Line& line : routine_.lines) {
    if (line.kind != Line::Kind::move && line.node.op_type != "Identity") continue;
    for (size_t i = 0; i < std::min(line.inputs.size(), line.outputs.size()); ++i)
      origins.emplace(line.outputs[i], line.inputs[i]);
  }
  const auto may_be_cache = [&](int number) {
    if (number < 0 || number >= std::ssize(routine_.inputs)) return false;
    const auto& shape = routine_.inputs[number].shape;
    return open_axes(routine_.inputs[number]) != 0 && (!shape || shape->size() >= kLeastCacheRank);
  };
  const std::set<int> returned = with_origins(origins, routine_.output_registers);
  for (Line& line : routine_.lines) {
    for (const auto& [domain, op_type, input, output] : kAppenders) {
      if (line.node.op_type != op_type || line.node.domain != domain ||
          input >= line.inputs.size() || output >= line.outputs.size() ||
          line.outputs[output] < 0 || !returned.contains(line.outputs[output]))
        continue;
      const std::set<int> pasts = with_origins(origins, {line.inputs[input]});
      if (std::ranges::none_of(pasts, may_be_cache)) continue;
      line.may_grow = routine_.has_caches = true;
      for (const int past : pasts) routine_.registers[past].role = Role::cache;
    }
  }
}

}  // namespace tilewright::onnx
