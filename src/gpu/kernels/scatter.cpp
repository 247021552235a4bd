// Each thread computes one vector of a scatter's values, and stores it where its position says.
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/operands.h"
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

  void generate(Builder& k, const Arguments& arguments) const {
    const Operands operands(k, signature, arguments.operands);
    const Val first = k.global_thread() * lanes;
    k.when(first < k.argument(arguments.space.count), [&] {
      const Point point(k, arguments.space, rank, first);
      const Val position = to_words(operands.read(0, point.offset(0), 1)[0])[0];
      k.when(position < k.argument(arguments.size), [&] {
        const Val moved = position * k.argument(arguments.stride);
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
  const int lanes = space.strides[0].back() == 0 ? alignment_of(space.shape.back() | stride, 4) : 1;
  if (!planner.offer(text("direct vector={}", lanes))) return;
  const Signature signature(step, [&](int operand) {
    return access_for(problem.operands[operand], operand, lanes, space);
  });
  planner.launch(
      ScatterKernel{signature, space.rank(), lanes},
      {OperandArguments(step), SpaceArguments(space), step.output.layout.shape[axis], stride},
      slots_of(problem.operands), ceil_div(space.count() / lanes, kThreads));
}

}  // namespace tilewright::gpu
