// Non-maximum suppression. A workgroup takes a row, and each thread alone keeps the state of every
// 256th box, in the output. In each round they agree on the first box still open, and close those
// that it overlaps.
#include "gpu/kernels/team.h"

namespace tilewright::gpu {

namespace {

struct SuppressKernel {
  static constexpr auto kName = "suppress";
  struct Arguments {
    int64_t boxes_offset, counts_offset, output_offset, length, most, threshold;
  };

  bool subgroups;

  auto operator<=>(const SuppressKernel&) const = default;

  void generate(Builder& k, const Arguments& arguments) const {
    constexpr int64_t kOpen = 2;
    const Memory boxes = k.input();
    const Memory counts = k.input();
    const Memory output = k.output();
    const Val length = k.argument(arguments.length, DType::u32);
    const Val row = k.workgroup() * length;
    const Val states = k.argument(arguments.output_offset) + row;
    const Val count =
        min(counts.load(k.argument(arguments.counts_offset) + k.workgroup(), 4)[0], length);
    const auto box_at = [&](Val i) {
      Vals box;
      for (int side = 0; side < 4; ++side)
        box.push_back(read_elements(
            boxes, DType::f32, k.argument(arguments.boxes_offset) + (row + i) * 4 + side, 1)[0]);
      return box;
    };
    const auto area = [](const Vals& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
    const auto set = [&](Val i, Val state) { output.store(states + i, 4, Vals{state}); };

    k.loop(k.thread(), length, kThreads, [&](Val i) { set(i, select(i < count, kOpen, 0)); });
    const Variable own_first(k.thread());
    TeamFold fold(k, {kThreads, kThreads, false, 1, subgroups});
    k.loop(0, min(count, k.argument(arguments.most, DType::u32)), 1, [&](Val) {
      k.barrier();
      const Val first = fold({own_first.get()}, min)[0];
      k.when(first < count, [&] {
        const Vals kept = box_at(first);
        const Val start = own_first.get();
        own_first.set(count);
        k.loop(start, count, kThreads, [&](Val i) {
          k.when(equal(output.load(states + i, 4)[0], kOpen), [&] {
            const Vals box = box_at(i);
            const Val common = max(min(box[2], kept[2]) - max(box[0], kept[0]), 0) *
                               max(min(box[3], kept[3]) - max(box[1], kept[1]), 0);
            const Val overlaps = 0 < common && k.argument(arguments.threshold, DType::f32) <
                                                   common / (area(box) + area(kept) - common);
            const Val state = select(equal(i, first), 1, select(overlaps, 0, kOpen));
            set(i, state);
            own_first.set(select(equal(state, kOpen), min(own_first.get(), i), own_first.get()));
          });
        });
      });
    });
    k.loop(k.thread(), count, kThreads, [&](Val i) { set(i, output.load(states + i, 4)[0] & 1); });
  }
};

}  // namespace

void plan_suppress(Planner& planner, const Step& step) {
  if (!planner.offer("rows")) return;
  const auto& suppress = std::get<Suppress>(step.primitive);
  const Layout& output = step.output.layout;
  planner.launch(SuppressKernel{planner.device().subgroups},
                 {step.inputs[0].layout.offset, step.inputs[1].layout.offset, output.offset,
                  output.shape[1], suppress.most, static_cast<int64_t>(suppress.threshold)},
                 slots_of(operands_of(step)), output.shape[0]);
}

}  // namespace tilewright::gpu
