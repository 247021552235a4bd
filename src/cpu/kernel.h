// A step, prepared to run on the CPU, and what all such kernels share.
#pragma once

#include <utility>

#include "core/arithmetic.h"
#include "cpu/evaluator.h"
#include "cpu/thread_pool.h"
#include "primitive/backend.h"
#include "primitive/chooser.h"
#include "primitive/problem.h"

namespace tilewright::cpu {

// The address of each operand's first element, numbered as in primitive/problem.h.
using Addresses = std::array<std::byte*, kMaxInputs + 1>;

class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void run(const Addresses& addresses, ThreadPool& pool) const = 0;
};

// Each offers the step's variants, and returns the one that is accepted, if any.
std::unique_ptr<Kernel> plan_copy(Chooser& chooser, const Step& step, int threads);
std::unique_ptr<Kernel> plan_regions(Chooser& chooser, const Step& step, int threads);
std::unique_ptr<Kernel> plan_map(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_reduce(Chooser& chooser, const Step& step, const RowProblem& problem);
std::unique_ptr<Kernel> plan_normalise(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_product(Chooser& chooser, const Step& step, int threads);
std::unique_ptr<Kernel> plan_window(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_gather(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_scatter(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_scan(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_sort(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_suppress(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_quantised(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_attention(Chooser& chooser, const Step& step, int threads);

// Less work than this costs more to hand to another thread than to do.
constexpr int64_t kTaskElements = 32 * kKiB;

// An output this large leaves the caches before it is read again, so it had better go round them.
constexpr int64_t kStreamingBytes = 8 * kMiB;

// The patches of `count` operands from `first`. `offset` gives each one's position in elements, and
// the last axes of `rows` and `columns` give its strides.
template <class Offset>
Patches patches_of(const std::vector<Operand>& operands, const Addresses& addresses, int first,
                   int count, const Space& rows, const Space& columns, const Offset& offset) {
  Patches patches;
  for (int i = first; i < first + count; ++i) {
    patches[i - first] = {addresses[i] + offset(i) * size_of(operands[i].dtype),
                          rows.strides[i].back(), columns.strides[i].back()};
  }
  return patches;
}

// A step's epilogue and output.
class Epilogue {
 public:
  explicit Epilogue(const Step& step)
      : evaluator_(step.epilogue, step.output.dtype),
        count_(static_cast<int>(step.epilogue.operands.size())),
        first_(step.input_count() - count_) {}

  // The other arguments are as for `patches_of`.
  template <class Offset>
  void write(const Patch& results, Extent extent, const std::vector<Operand>& operands,
             const Addresses& addresses, const Space& rows, const Space& columns,
             const Offset& offset, bool streams = false) const {
    Patches patches = patches_of(operands, addresses, first_, count_ + 1, rows, columns, offset);
    const Patch output = patches[count_];
    patches[count_] = results;
    evaluator_.write(patches, output, extent, streams);
  }

 private:
  Evaluator evaluator_;
  int count_, first_;
};

// Rearranges a matrix of any strides as the panels that `loops` multiply by, in its compute type.
void pack_panels(const ProductLoops& loops, const Patch& matrix, DType dtype, Extent extent,
                 std::byte* panels);

// Row-major positions of a space that lie along its last axis.
struct Stretch {
  const Space* space;
  int64_t begin, length;
  std::array<int64_t, kMaxRank> coordinates;

  // Of the operand, `step` positions after `begin`.
  int64_t offset(int operand, int64_t step = 0) const {
    const Dims& strides = space->strides[operand];
    int64_t total = step * strides.back();
    for (int axis = 0; axis < strides.size(); ++axis) total += coordinates[axis] * strides[axis];
    return total;
  }
};

// Visits the stretches from `begin` to `end`. Only the first is found by dividing, which takes as
// long as the work on a short one.
template <class Visitor>
void for_each_stretch(const Space& space, int64_t begin, int64_t end, const Visitor& visit) {
  const int last = space.rank() - 1;
  Stretch stretch;
  stretch.space = &space;
  stretch.begin = begin;
  auto& coordinates = stretch.coordinates;
  for (int axis = last; axis > 0; begin /= space.shape[axis--])
    coordinates[axis] = begin % space.shape[axis];
  for (coordinates[0] = begin; stretch.begin < end; stretch.begin += stretch.length) {
    stretch.length = std::min(end - stretch.begin, space.shape[last] - coordinates[last]);
    visit(std::as_const(stretch));
    coordinates[last] = 0;
    for (int axis = last - 1; axis >= 0 && ++coordinates[axis] == space.shape[axis]; --axis)
      coordinates[axis] = 0;
  }
}

}  // namespace tilewright::cpu
