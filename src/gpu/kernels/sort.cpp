// A merge sort by rank: each thread finds where its element belongs, so no thread waits for
// another. The first launch sorts short runs by counting, and each further one merges several runs
// by binary search.
#include "core/arithmetic.h"
#include "gpu/kernels/elements.h"
#include "gpu/kernels/planner.h"

namespace tilewright::gpu {

namespace {

constexpr int64_t kFirstRun = 256;
constexpr int64_t kWays = 4;

struct SortKernel {
  static constexpr auto kName = "sort";
  struct Arguments {
    int64_t count, length, run, key_offset, source_offset, target_offset;
  };

  DType type;
  bool merges;

  auto operator<=>(const SortKernel&) const = default;

  void generate(Builder& k, const Arguments& arguments) const {
    const Memory keys = k.input();
    const std::optional<Memory> source = merges ? std::optional(k.input()) : std::nullopt;
    const Memory target = k.output();
    k.when(k.global_thread() < k.argument(arguments.count), [&] {
      const Val length = k.argument(arguments.length, DType::u32);
      const Val place = convert(k.global_thread() % length, DType::u32);
      const Val row = k.global_thread() - place;
      const auto position_at = [&](Val at) {
        return source ? source->load(k.argument(arguments.source_offset) + row + at, 4)[0] : at;
      };
      const auto key_at = [&](Val at) {
        return read_elements(keys, type, k.argument(arguments.key_offset) + row + position_at(at),
                             1)[0];
      };
      const Val key = key_at(place);
      const auto precedes = [&](Val at) {
        const Val other = key_at(at);
        return (other < key) | (equal(other, key) && at < place);
      };

      const Val run = k.argument(arguments.run, DType::u32);
      const Val span = merges ? run * kWays : kFirstRun;
      const Val first = place - place % span;
      const Val last = min(first + span, length);
      const Variable rank(first);
      k.loop(first, last, merges ? run : 1, [&](Val start) {
        if (!merges) return rank.set(rank.get() + select(precedes(start), 1, 0));
        const Val size = min(run, last - start);
        const Variable before(k.literal(int64_t{0}, DType::u32));
        k.loop(0, 32, 1, [&](Val round) {
          const Val tried = before.get() + (run >> round);
          k.when(before.get() < tried && tried <= size,
                 [&] { before.set(select(precedes(start + tried - 1), tried, before.get())); });
        });
        rank.set(rank.get() + before.get());
      });
      target.store(k.argument(arguments.target_offset) + row + rank.get(), 4,
                   Vals{position_at(place)});
    });
  }
};

}  // namespace

void plan_sort(Planner& planner, const Step& step) {
  if (!planner.offer("runs")) return;
  const Operand& keys = step.inputs[0];
  const int64_t count = keys.layout.count();
  const int64_t length = keys.layout.shape[1];
  std::vector<int64_t> runs = {0};
  for (int64_t run = kFirstRun; run < length; run *= kWays) runs.push_back(run);
  if (runs.size() > 1) planner.reserve_scratch(count * 4);

  // The positions go to and fro, and end in the output.
  Operand target = step.output;
  Operand source{kScratchSlot, DType::i32, {}};
  if (runs.size() % 2 == 0) std::swap(source, target);
  for (const int64_t run : runs) {
    planner.launch(
        SortKernel{keys.dtype, run > 0},
        {count, length, run, keys.layout.offset, source.layout.offset, target.layout.offset},
        run > 0 ? std::vector{keys.slot, source.slot, target.slot}
                : std::vector{keys.slot, target.slot},
        ceil_div(count, kThreads));
    planner.rename("merge");
    std::swap(source, target);
  }
}

}  // namespace tilewright::gpu
