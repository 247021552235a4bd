// Scatter along one axis, which also appends to a KV cache. No two values go to one place, so it
// needs no atomics. A thread owns one vector of the values, whose lanes share a position.
//
//   position = positions[coordinates]
//   if it is in range:  output[coordinates, with that position on the axis] = formula(coordinates)
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/common/operands.h"
#include "gpu/kernels/planner.h"

namespace tilewright::gpu {

namespace {

struct ScatterKernel {
  static constexpr auto kName = "scatter";
  struct Arguments {
    OperandArguments operands;
    SpaceArguments space;
    int64_t size, stride;  // Of the output's scattered axis.
  };

  Signature signature;
  int rank, lanes;

  auto operator<=>(const ScatterKernel&) const = default;

  void generate(Builder& kernel, const Arguments& args) const {
    const Operands operands(kernel, signature, args.operands);
    const Val first = kernel.global_thread() * lanes;
    kernel.when(first < kernel.argument(args.space.count), [&] {
      const Point point(kernel, args.space, rank, first);
      const Val position = to_words(operands.read(0, point.offset(0), 1)[0])[0];
      kernel.when(position < kernel.argument(args.size), [&] {
        const Val moved = position * kernel.argument(args.stride);
        operands.finish(
            [&](int operand, int lane) {
              return point.offset(operand, lane) + (operand == signature.output() ? moved : 0);
            },
            Vals(lanes));
      });
    });
  }
};

}  // namespace

void plan_scatter(Planner& planner, const Step& step) {
  const MapProblem problem(step);
  const Space& space = problem.space;
  const int axis = std::get<Scatter>(step.primitive).axis;
  const int64_t stride = step.output.layout.strides[axis];
  // The lanes of a thread share one position.
  const int lanes =
      space.strides[0].back() == 0 ? alignment_of(space.shape.back() | stride, kVec4) : 1;
  if (!planner.offer(text("direct vector={}", lanes))) return;
  const Signature signature(step, [&](int operand) {
    return access_for(problem.operands[operand], operand, lanes, space);
  });
  planner.launch(ScatterKernel{.signature = signature, .rank = space.rank(), .lanes = lanes},
                 {.operands = OperandArguments(step),
                  .space = SpaceArguments(space),
                  .size = step.output.layout.shape[axis],
                  .stride = stride},
                 {.workgroups = ceil_div(space.count() / lanes, planner.threads()),
                  .slots = slots_of(problem.operands)});
}

}  // namespace tilewright::gpu
