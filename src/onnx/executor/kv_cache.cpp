// KV caches that grow in place. An output shows the filled part of a larger buffer. When it
// comes back as an input, and nothing has been added after it yet, the new positions go into the
// same buffer, past all that any tensor shows.
#include "core/arithmetic.h"
#include "onnx/executor/run.h"

namespace tilewright::onnx {

namespace {

// Each new capacity costs a copy and a new plan.
constexpr int64_t kLeastCapacity = 256;
constexpr int kPositions = KvCache::kPositions;

Layout shown(Layout whole, int64_t length) {
  whole.shape[kPositions] = length;
  return whole;
}

}  // namespace

// Gives nothing for a value that only a real run knows.
std::vector<int64_t> Run::lengths_in(int number) {
  const auto& stored = executor_.routine.registers[number].constant;
  if (!stored && progress_.registers.at(number).size() != 1) fail("a length must be a tensor");
  const Held held =
      stored ? Held{{nullptr, stored->dtype, Layout::row_major(stored->shape)}, stored->contents}
             : progress_.registers.at(number)[0];
  if (is_float(held.array.dtype) || (stored && stored->bits > 0))
    fail("a length is {}; it must be int32", held.array.dtype);
  const std::optional<Held> known = held.constant ? held : read_length(held);
  if (!known) return {};
  std::vector<int64_t> values;
  for (const Number& value : executor_.numbers(*known)) values.push_back(std::get<int64_t>(value));
  return values;
}

void Run::grow_kv_caches() try {
  const Line& line = executor_.routine.lines[progress_.line];
  const auto queries = progress_.registers.find(line.inputs[0]);
  if (queries == progress_.registers.end() || queries->second.size() != 1 ||
      queries->second[0].array.layout.rank() != 3)
    fail("the query must be a computed tensor of [batch, positions, features]");
  const int64_t added = queries->second[0].array.layout.shape[1];
  const std::vector<int64_t> lasts = lengths_in(line.inputs[1]);
  const std::vector<int64_t> totals = lengths_in(line.inputs[2]);
  for (const int64_t last : lasts) {
    if (last < 0) fail("seqlens_k holds {}; it must not be negative", last);
  }
  progress_.registers[line.outputs[0]] = {
      executor_.literal(std::as_bytes(std::span(&added, 1)), DType::i64, {})};

  for (const KvCache& cache : executor_.routine.kv_caches) {
    Held& held = progress_.registers.at(cache.past)[0];
    executor_.upload(held);
    const graph::Array& past = held.array;
    if (past.layout.rank() != 4)
      fail("the cache has shape {}; it must be [batch, heads, positions, features]",
           past.layout.shape);
    const int64_t before = past.layout.shape[kPositions];
    const int64_t after = std::max(before, totals.empty() ? before + added : totals[0]);
    bool only_appends = after == before + added;
    for (const int64_t last : lasts) {
      if (std::max(last + 1, added) > after)
        fail("seqlens_k holds {}; it and the {} new positions must fit in the total length, {}",
             last, added, after);
      only_appends &= last + 1 == after;
    }

    graph::Array whole = past;
    int64_t expected = before;
    if (only_appends && past.room && past.layout == shown(past.room->layout, before) &&
        after <= past.room->layout.shape[kPositions] &&
        past.room->filled.compare_exchange_strong(expected, after)) {
      whole.layout = past.room->layout;
    } else {
      whole = with_capacity(past, std::max(power_above(after), kLeastCapacity));
      whole.room = std::make_shared<graph::Room>(whole.layout, after);
    }
    outputs[cache.output] = whole;
    outputs[cache.output].layout = shown(whole.layout, after);
    held = {std::move(whole)};
  }
} catch (const Error& error) {
  fail(error.code(), "{}: {}", executor_.routine.lines[progress_.line].name, error.what());
}

}  // namespace tilewright::onnx
