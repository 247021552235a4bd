// KV caches that grow in place. An output shows the filled part of a larger buffer. When it comes
// back as an input, and nothing has been added after it yet, the new positions go into the same
// buffer, past all that any tensor shows. Otherwise it is copied, so forking and rewinding are
// safe.
#include "onnx/executor/run.h"

namespace tilewright::onnx {

namespace {

Layout shown(Layout whole, int axis, int64_t length) {
  whole.shape[axis] = length;
  return whole;
}

}  // namespace

// No kernel may read the buffer that it writes, so one that `others` has is not written to.
graph::Array Run::grown(Held& held, const graph::Growth& growth,
                        std::span<const graph::Array* const> others) {
  const Layout whole = sizes_(growth.whole);
  const int64_t length = sizes_(growth.length);
  const graph::Array& past = held.array;
  int64_t before = past.layout.shape[growth.axis];
  const auto is_past = [&](const graph::Array* other) {
    return other && other->buffer == past.buffer;
  };
  graph::Array result = past;
  result.layout = whole;
  if (growth.only_appends && past.room && past.room->layout == whole &&
      past.layout == shown(whole, growth.axis, before) &&
      (past.room->is_zeroed || !growth.reads_spare) && std::ranges::none_of(others, is_past) &&
      past.room->share() && past.room->filled.compare_exchange_strong(before, length))
    return result;
  result.buffer = copy_into(held, whole, growth.reads_spare ? growth.axis : -1);
  result.room = std::make_shared<graph::Room>(whole, growth.reads_spare, length);
  std::erase(unreturned_, past.room.get());
  unreturned_.push_back(result.room.get());
  return result;
}

// A cache that only passes through, as that of cross-attention does, is copied once.
graph::Array Run::as_output(Held held) {
  graph::Array& array = held.array;
  if (array.room && (std::erase(unreturned_, array.room.get()) > 0 || array.room->share()))
    return array;
  const Layout layout = Layout::row_major(array.layout.shape);
  return {copy_into(held, layout, -1),
          array.dtype,
          layout,
          {},
          std::make_shared<graph::Room>(layout, false, -1)};
}

std::shared_ptr<Buffer> Run::copy_into(Held& held, const Layout& whole, int zeroed_axis) {
  executor_.upload(held);
  return executor_.copy_into(held.array, whole, zeroed_axis);
}

}  // namespace tilewright::onnx
