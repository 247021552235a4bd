// Key-value caches that grow in place. An output shows the filled part of a larger buffer. When it
// comes back as an input, and nothing has been added after it yet, the new positions go into the
// same buffer, past all that any tensor shows.
#include "core/arithmetic.h"
#include "onnx/executor.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace tilewright::onnx {

namespace {

// Each new capacity costs a copy and a new plan.
constexpr int64_t kLeastCapacity = 256;
constexpr int kPositions = 2;  // The axis.

Layout shown(Layout whole, int64_t length) {
  whole.shape[kPositions] = length;
  return whole;
}

}  // namespace

// Gives nothing for a value that only a real run knows.
std::vector<int64_t> Executor::integers(const Progress& progress, int number, bool is_planning) {
  const auto& stored = routine.registers[number].constant;
  if (!stored && progress.registers.at(number).size() != 1) fail("a length must be a tensor");
  Held held =
      stored ? Held{{nullptr, stored->dtype, Layout::row_major(stored->shape)}, stored->contents}
             : progress.registers.at(number)[0];
  if (is_float(held.array.dtype) || (stored && stored->bits > 0))
    fail("a length is {}; it must be int32", held.array.dtype);
  if (!held.constant && is_planning) return {};
  if (!held.constant) held = answer(held);
  const std::scoped_lock lock(mutex_);
  std::vector<int64_t> values;
  for (const Number& value : held.constant->numbers(held.array.dtype, held.array.layout))
    values.push_back(std::get<int64_t>(value));
  return values;
}

graph::Array Executor::with_room(const graph::Array& cache, int64_t capacity) {
  graph::PlanKey key;
  key.add(-capacity);
  key.add(cache);
  std::unique_lock lock(mutex_);
  auto stage = stages_.find(key);
  if (!stage) {
    graph::Graph graph(constants_);
    const Value padded = ops::pad_to(graph.input(cache.dtype, cache.layout), kPositions, capacity);
    graph.output(padded, Layout::row_major(padded.shape()));
    stage = std::make_shared<Stage>();
    stage->plan.emplace(graph::Schedule(std::move(graph)), device_, choices);
    stages_.insert(key, stage);
  }
  lock.unlock();
  graph::Array result;
  stage->plan->run(std::array{&cache}, {&result, 1});
  return result;
}

void Executor::grow_caches(Progress& progress, std::vector<graph::Array>& outputs,
                           bool is_planning) try {
  const Line& line = routine.lines[progress.line];
  const auto queries = progress.registers.find(line.inputs[0]);
  if (queries == progress.registers.end() || queries->second.size() != 1 ||
      queries->second[0].array.layout.rank() != 3)
    fail("the query must be a computed tensor of [batch, positions, features]");
  const int64_t added = queries->second[0].array.layout.shape[1];
  const std::vector<int64_t> lasts = integers(progress, line.inputs[1], is_planning);
  const std::vector<int64_t> totals = integers(progress, line.inputs[2], is_planning);
  progress.registers[line.outputs[0]] = {
      literal(std::as_bytes(std::span(&added, 1)), DType::i64, {})};

  for (const Cache& cache : routine.caches) {
    Held& held = progress.registers.at(cache.past)[0];
    upload(held);
    const graph::Array& past = held.array;
    if (past.layout.rank() != 4)
      fail("the cache has shape {}; it must be [batch, heads, positions, features]",
           past.layout.shape);
    const int64_t before = past.layout.shape[kPositions];
    const int64_t after = std::max(before, totals.empty() ? before + added : totals[0]);
    bool only_appends = after == before + added;
    for (const int64_t last : lasts) {
      if (last < 0 || std::max(last + 1, added) > after)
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
      Dims shape = past.layout.shape;
      shape[kPositions] = std::max(power_above(after), kLeastCapacity);
      whole = is_planning ? graph::Array{nullptr, past.dtype, Layout::row_major(shape)}
                          : with_room(past, shape[kPositions]);
      whole.room = std::make_shared<graph::Room>(whole.layout, after);
    }
    outputs[cache.output] = whole;
    outputs[cache.output].layout = shown(whole.layout, after);
    held = {std::move(whole)};
  }
} catch (const Error& error) {
  fail("{}: {}", routine.lines[progress.line].name, error.what());
}

}  // namespace tilewright::onnx
