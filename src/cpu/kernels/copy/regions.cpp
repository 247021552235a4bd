// Region transposes: a batch of crops, each with a shape of its own.
//
//   for each sample:
//     fill with zeros the slabs of its slot that the region leaves, if it pads
//     transpose its region, as box_transpose.cpp does any tensor
#include "cpu/kernels/planner.h"

namespace tilewright::cpu {

namespace {

class RegionsKernel : public Kernel {
 public:
  RegionsKernel(const Step& step, int threads) {
    const auto& copy = std::get<Copy>(step.primitive);
    for (int64_t sample = 0; const Copy::Region& region : copy.regions) {
      Step part{.primitive = Copy{}, .inputs = step.inputs, .output = step.output};
      Layout& source = part.inputs[0].layout;
      Layout& target = part.output.layout;
      source = source.sliced(0, sample, 1);
      target = target.sliced(0, sample++, 1);
      for (int axis = 1; axis < target.rank(); ++axis) {
        const int64_t size = region.shape[axis - 1];
        Step fill{.primitive = Map{},
                  .output = {0, unsigned_type(size_of(step.output.dtype)),
                             target.sliced(axis, size, target.shape[axis] - size)}};
        fill.epilogue.constant(int64_t{0}, fill.output.dtype);
        if (copy.pads) add(step, fill, threads);
        source.shape[axis] = target.shape[axis] = size;
      }
      source.offset += region.start;
      add(step, part, threads);
    }
    // With few samples, each takes all the threads, one after another.
    shares_parts_ = std::ssize(copy.regions) >= int64_t{2} * threads &&
                    step.output.layout.count() > 2 * kTaskElements;
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const auto run_part = [&](int64_t number) {
      const Part& part = parts_[number];
      std::byte* target = addresses[1] + part.target_shift;
      part.kernel->run(part.source_shift ? Addresses{addresses[0] + *part.source_shift, target}
                                         : Addresses{target},
                       pool);
    };
    for (int64_t i = 0; !shares_parts_ && i < std::ssize(parts_); ++i) run_part(i);
    if (shares_parts_) pool.run(std::ssize(parts_), run_part);
  }

 private:
  // The shifts are in bytes, from the whole step's operands.
  struct Part {
    std::unique_ptr<Kernel> kernel;
    std::optional<int64_t> source_shift;
    int64_t target_shift;
  };

  void add(const Step& whole, const Step& step, int threads) {
    if (step.output.layout.count() == 0) return;
    const auto shift = [&](const Operand& part, const Operand& all) {
      return (part.layout.offset - all.layout.offset) * size_of(all.dtype);
    };
    Chooser chooser("");
    if (step.is<Map>()) {
      parts_.push_back({plan_map(chooser, step), std::nullopt, shift(step.output, whole.output)});
    } else {
      parts_.push_back({plan_copy(chooser, step, threads), shift(step.inputs[0], whole.inputs[0]),
                        shift(step.output, whole.output)});
    }
  }

  std::vector<Part> parts_;
  bool shares_parts_ = false;
};

}  // namespace

std::unique_ptr<Kernel> plan_regions(Chooser& chooser, const Step& step, int threads) {
  return chooser.offer("regions") ? std::make_unique<RegionsKernel>(step, threads) : nullptr;
}

}  // namespace tilewright::cpu
