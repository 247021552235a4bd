// A stable argsort of each row, by sorting pairs of a key and its position.
#include "cpu/kernels/common/by_rows.h"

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

}  // namespace

std::unique_ptr<Kernel> plan_sort(Chooser& chooser, const Step& step) {
  return step.inputs[0].dtype == DType::u32 ? sort_of<uint32_t>(chooser, step)
                                            : sort_of<uint64_t>(chooser, step);
}

}  // namespace tilewright::cpu
