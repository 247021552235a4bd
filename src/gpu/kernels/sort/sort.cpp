// A stable argsort, as a merge sort by rank. A thread owns one element and finds where it belongs,
// so no thread waits for another.
//
//   first launch:  rank = how many elements of its run of 256 precede it, by counting
//   each further launch merges four runs:
//                  rank = Σ how many elements of each run precede it, by binary search
//   target[rank] = the element's original position
#include "core/arithmetic.h"
#include "gpu/kernels/common/elements.h"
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

  void generate(Builder& kernel, const Arguments& args) const {
    const Memory keys = kernel.input();
    const std::optional<Memory> source = merges ? std::optional(kernel.input()) : std::nullopt;
    const Memory target = kernel.output();
    kernel.when(kernel.global_thread() < kernel.argument(args.count), [&] {
      const Val length = kernel.argument(args.length, DType::u32);
      const Val place = convert(kernel.global_thread() % length, DType::u32);
      const Val row = kernel.global_thread() - place;
      const auto position_at = [&](Val at) {
        return source ? source->load(kernel.argument(args.source_offset) + row + at, kWordBytes)[0]
                      : at;
      };
      const auto key_at = [&](Val at) {
        return read_elements(keys, type, kernel.argument(args.key_offset) + row + position_at(at),
                             1)[0];
      };
      const Val key = key_at(place);
      const auto precedes = [&](Val at) {
        const Val other = key_at(at);
        return (other < key) | (equal(other, key) && at < place);
      };

      const Val run = kernel.argument(args.run, DType::u32);
      const Val span = merges ? run * kWays : kFirstRun;
      const Val first = place - place % span;
      const Val last = min(first + span, length);
      const Variable rank(first);
      kernel.loop(first, last, merges ? run : 1, [&](Val start) {
        if (!merges) return rank.set(rank.get() + select(precedes(start), 1, 0));
        const Val size = min(run, last - start);
        const Variable before(kernel.literal(int64_t{0}, DType::u32));
        kernel.loop(0, kWordBits, 1, [&](Val round) {
          const Val tried = before.get() + (run >> round);
          kernel.when(before.get() < tried && tried <= size, [&] {
            before.set(select(precedes(start + tried - 1), tried, before.get()));
          });
        });
        rank.set(rank.get() + before.get());
      });
      target.store(kernel.argument(args.target_offset) + row + rank.get(), kWordBytes,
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
  if (runs.size() > 1) planner.reserve_scratch(count * kWordBytes);

  // The positions go to and fro, and end in the output.
  Operand target = step.output;
  Operand source{kScratchSlot, DType::i32, {}};
  if (runs.size() % 2 == 0) std::swap(source, target);
  for (const int64_t run : runs) {
    planner.launch(SortKernel{.type = keys.dtype, .merges = run > 0},
                   {.count = count,
                    .length = length,
                    .run = run,
                    .key_offset = keys.layout.offset,
                    .source_offset = source.layout.offset,
                    .target_offset = target.layout.offset},
                   {.workgroups = ceil_div(count, planner.threads()),
                    .slots = run > 0 ? std::vector{keys.slot, source.slot, target.slot}
                                     : std::vector{keys.slot, target.slot}});
    planner.rename("merge");
    std::swap(source, target);
  }
}

}  // namespace tilewright::gpu
