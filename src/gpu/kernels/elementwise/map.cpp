// Vectorised elementwise operations with broadcasting: a binary operation, or a fused formula.
//
// These are bound by memory, so a thread owns one 16-byte vector of the output, which keeps enough
// bytes in flight with few threads, and works out its coordinates once for all its lanes.
//
//   coordinates = unravel(thread * lanes)
//   for each input:  load a vector; or one value, if it is broadcast along the last axis;
//                    or a value for each lane, if it is strided or unaligned
//   store formula(inputs) as a vector
//
// When the lanes do not divide the last axis, as in an RGB image, a vector of the output straddles
// two rows. Each lane then steps its own coordinates, and the last thread finishes the tail.
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/common/operands.h"
#include "gpu/kernels/planner.h"

namespace tilewright::gpu {

namespace {

struct MapKernel {
  static constexpr auto kName = "map";
  struct Arguments {
    OperandArguments operands;
    SpaceArguments space;
  };

  Signature signature;
  int rank, lanes;
  bool straddles;  // The lanes do not divide the last axis, so a vector may run into the next row.

  auto operator<=>(const MapKernel&) const = default;

  void generate(Builder& kernel, const Arguments& args) const {
    const Operands operands(kernel, signature, args.operands, straddles);
    const Val first = kernel.global_thread() * lanes;
    const Val count = kernel.argument(args.space.count);
    const Val is_whole = first + lanes <= count;
    kernel.when(is_whole, [&] {
      std::vector<Point> points = {Point(kernel, args.space, rank, first)};
      while (straddles && std::ssize(points) < lanes) points.push_back(points.back().next());
      operands.finish(
          [&](int operand, int lane) {
            return straddles ? points[lane].offset(operand) : points[0].offset(operand, lane);
          },
          Vals(lanes));
    });
    kernel.when(straddles && !is_whole, [&] {
      kernel.loop(first, count, 1, [&](Val index) {
        const Point point(kernel, args.space, rank, index);
        operands.finish([&](int operand, int) { return point.offset(operand); }, Vals(1));
      });
    });
  }
};

// The access for lanes that follow the row-major order across rows.
Access flat_access(const MapProblem& problem, int operand, int lanes) {
  const Space alone = Space{problem.space.shape, {problem.space.strides[operand]}}.merged();
  Operand flat = problem.operands[operand];
  flat.is_ragged = false;
  return alone.rank() > 1 ? Access::scattered : access_for(flat, 0, lanes, alone);
}

void offer(Planner& planner, const Step& step, const MapProblem& problem, int lanes) {
  const Space& space = problem.space;
  const bool is_uneven = lanes > 1 && is_ragged(step.output);
  const bool straddles = (is_uneven || space.shape.back() % lanes != 0) &&
                         flat_access(problem, step.input_count(), lanes) == Access::vector;
  if (!straddles) lanes = is_uneven ? 1 : alignment_of(space.shape.back(), lanes);
  if (!planner.offer(text("direct vector={}", lanes))) return;
  const Signature signature(step, [&](int operand) {
    return straddles ? flat_access(problem, operand, lanes)
                     : access_for(problem.operands[operand], operand, lanes, space);
  });
  planner.launch(
      MapKernel{
          .signature = signature, .rank = space.rank(), .lanes = lanes, .straddles = straddles},
      {.operands = OperandArguments(step), .space = SpaceArguments(space)},
      {.workgroups = ceil_div(ceil_div(space.count(), lanes), planner.threads()),
       .slots = slots_of(problem.operands)});
}

}  // namespace

void plan_map(Planner& planner, const Step& step) {
  const MapProblem problem(step);
  int widest = 1;
  for (const Operand& operand : problem.operands) widest = std::max(widest, size_of(operand.dtype));
  // A whole word of the output spares WebGPU its atomics.
  offer(planner, step, problem,
        std::max(kVectorBytes / widest, kWordBytes / size_of(step.output.dtype)));
  offer(planner, step, problem, 1);
}

}  // namespace tilewright::gpu
