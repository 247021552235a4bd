// Greedy non-maximum suppression (NMS) of boxes that are already sorted by score.
//
// A workgroup owns a row of boxes. Each thread alone keeps the state of every 256th box, in the
// output, so no state passes between threads.
//
//   every box is open
//   for each box that may be kept:
//     first = all_reduce(the least open box of each thread);  keep it
//     for this thread's open boxes:  drop it if its IoU with `first` is over the threshold
#include "gpu/kernels/common/row_group.h"

namespace tilewright::gpu {

namespace {

struct NmsKernel {
  static constexpr auto kName = "suppress";
  struct Arguments {
    int64_t boxes_offset, counts_offset, output_offset, length, most, threshold;
  };

  bool subgroups;

  auto operator<=>(const NmsKernel&) const = default;

  void generate(Builder& kernel, const Arguments& args) const {
    constexpr int64_t kOpen = 2;  // A box that is kept is 1, and one that is dropped 0.
    constexpr int kSides = 4;
    const Memory boxes = kernel.input();
    const Memory counts = kernel.input();
    const Memory output = kernel.output();
    const Val length = kernel.argument(args.length, DType::u32);
    const Val row = kernel.workgroup() * length;
    const Val states = kernel.argument(args.output_offset) + row;
    const Val count =
        min(counts.load(kernel.argument(args.counts_offset) + kernel.workgroup(), kWordBytes)[0],
            length);
    const auto box_at = [&](Val i) {
      Vals box;
      for (int side = 0; side < kSides; ++side)
        box.push_back(read_elements(boxes, DType::f32,
                                    kernel.argument(args.boxes_offset) + (row + i) * kSides + side,
                                    1)[0]);
      return box;
    };
    const auto area = [](const Vals& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
    const auto set = [&](Val i, Val state) { output.store(states + i, kWordBytes, Vals{state}); };

    kernel.loop(kernel.thread(), length, kernel.threads(),
                [&](Val i) { set(i, select(i < count, kOpen, 0)); });
    const Variable own_first(kernel.thread());
    AllReduce all_reduce(kernel, RowGroup::whole_workgroup(kernel.threads(), subgroups));
    kernel.loop(0, min(count, kernel.argument(args.most, DType::u32)), 1, [&](Val) {
      kernel.barrier();
      const Val first = all_reduce({own_first.get()}, min)[0];
      kernel.when(first < count, [&] {
        const Vals kept = box_at(first);
        const Val start = own_first.get();
        own_first.set(count);
        kernel.loop(start, count, kernel.threads(), [&](Val i) {
          kernel.when(equal(output.load(states + i, kWordBytes)[0], kOpen), [&] {
            const Vals box = box_at(i);
            const Val common = max(min(box[2], kept[2]) - max(box[0], kept[0]), 0) *
                               max(min(box[3], kept[3]) - max(box[1], kept[1]), 0);
            const Val overlaps = 0 < common && kernel.argument(args.threshold, DType::f32) <
                                                   common / (area(box) + area(kept) - common);
            const Val state = select(equal(i, first), 1, select(overlaps, 0, kOpen));
            set(i, state);
            own_first.set(select(equal(state, kOpen), min(own_first.get(), i), own_first.get()));
          });
        });
      });
    });
    kernel.loop(kernel.thread(), count, kernel.threads(),
                [&](Val i) { set(i, output.load(states + i, kWordBytes)[0] & 1); });
  }
};

}  // namespace

void plan_suppress(Planner& planner, const Step& step) {
  if (!planner.offer("rows")) return;
  const auto& suppress = std::get<Suppress>(step.primitive);
  const Layout& output = step.output.layout;
  planner.launch(NmsKernel{.subgroups = planner.device().subgroups},
                 {.boxes_offset = step.inputs[0].layout.offset,
                  .counts_offset = step.inputs[1].layout.offset,
                  .output_offset = output.offset,
                  .length = output.shape[1],
                  .most = suppress.most,
                  .threshold = static_cast<int64_t>(suppress.threshold)},
                 {.workgroups = output.shape[0], .slots = slots_of(operands_of(step))});
}

}  // namespace tilewright::gpu
