// A stable argsort of each row, by sorting pairs of a key and its position. With a key of 32 bits,
// a pair is one integer, which simd_sort.cpp sorts in vectors.
#include "cpu/kernels/common/by_rows.h"
#include "cpu/kernels/sort/loops.h"

namespace tilewright::cpu {

namespace {

template <class Key>
std::unique_ptr<Kernel> sort_of(Chooser& chooser, const Step& step) {
  return by_rows(chooser, step,
                 [length = step.output.layout.shape[1]](const Addresses& addresses, int64_t row) {
                   using Entry = std::pair<Key, int32_t>;
                   auto* entries = reinterpret_cast<Entry*>(
                       thread_memory(Use::results, length * sizeof(Entry)));
                   for (int32_t i = 0; i < length; ++i)
                     entries[i] = {reinterpret_cast<const Key*>(addresses[0])[row * length + i], i};
                   std::sort(entries, entries + length);
                   for (int64_t i = 0; i < length; ++i)
                     reinterpret_cast<int32_t*>(addresses[1])[row * length + i] = entries[i].second;
                 });
}

std::unique_ptr<Kernel> sort_of_words(Chooser& chooser, const Step& step) {
#ifdef __wasm__
  return sort_of<uint32_t>(chooser, step);  // The vectorised sort is too large to download.
#else
  return by_rows(
      chooser, step,
      [length = step.output.layout.shape[1]](const Addresses& addresses, int64_t row) {
        constexpr int kPositionBits = 31;
        const auto* keys = reinterpret_cast<const uint32_t*>(addresses[0]) + row * length;
        auto* order = reinterpret_cast<int32_t*>(addresses[1]) + row * length;
        const int64_t count = length;
        auto* pairs =
            reinterpret_cast<int64_t*>(thread_memory(Use::results, count * sizeof(int64_t)));
        for (int64_t i = 0; i < count; ++i) pairs[i] = int64_t{keys[i]} << kPositionBits | i;
        sort_integers(pairs, count);
        for (int64_t i = 0; i < count; ++i) order[i] = static_cast<int32_t>(pairs[i] & INT32_MAX);
      });
#endif
}

}  // namespace

std::unique_ptr<Kernel> plan_sort(Chooser& chooser, const Step& step) {
  return step.inputs[0].dtype == DType::u32 ? sort_of_words(chooser, step)
                                            : sort_of<uint64_t>(chooser, step);
}

}  // namespace tilewright::cpu
