// Pooling and direct depthwise convolution, on channels-last images.
//
// Each channel has a window of its own, so there is no GEMM to be had. A thread owns a vector of
// channels of one output pixel, and its neighbours' windows overlap in the cache.
//
//   acc = identity
//   for each tap of the window:
//     x = image[pixel + tap, channels], or the identity in the padding
//     acc = max(acc, x), acc + x, or acc + x * weights[tap, channels]
//   store epilogue(acc, over the count of taps for a mean)
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/common/operands.h"
#include "gpu/kernels/planner.h"
#include "gpu/kernels/window/sliding.h"

namespace tilewright::gpu {

namespace {

// Windows up to 5 by 5 are unrolled, so that their loads go out together.
constexpr int64_t kMaxUnrolledTaps = 27;

struct WindowKernel {
  static constexpr auto kName = "window";
  struct Arguments {
    OperandArguments operands;
    SpaceArguments pixels, channels;
    WindowArguments window;
    int64_t taps, multiplier;
  };

  Signature signature;
  std::optional<Pool::Kind> pool;
  Dims unrolled;  // The window's size, or zeros.
  int pixel_rank, lanes;

  auto operator<=>(const WindowKernel&) const = default;

  void generate(Builder& kernel, const Arguments& args) const {
    const Operands operands(kernel, signature, args.operands);
    const Val channels = kernel.argument(args.channels.count);
    const Val pixel = kernel.global_thread() * lanes / channels;
    const Val channel = kernel.global_thread() * lanes - pixel * channels;
    kernel.when(pixel < kernel.argument(args.pixels.count), [&] {
      const Vals results = reduce_window(kernel, args, operands, pixel, channel);
      const Point row(kernel, args.pixels, pixel_rank, pixel);
      const Point column(kernel, args.channels, 1, channel);
      operands.finish(
          [&](int operand, int lane) { return row.offset(operand) + column.offset(operand, lane); },
          results);
    });
  }

  Vals reduce_window(Builder& kernel, const Arguments& args, const Operands& operands, Val pixel,
                     Val channel) const {
    const DType type = signature.epilogue[0].type;
    const Op op = pool == Pool::Kind::maximum ? Op::maximum : Op::add;
    const Val identity = kernel.literal(identity_of(op, type), type);
    const WindowPlace origin = WindowPlace::of_pixel(kernel, args.window, unrolled.size(), pixel);
    const Vals sizes = window_sizes(kernel, args.window, unrolled);
    const Val input_channel = lanes > 1 ? channel : channel / kernel.argument(args.multiplier);
    std::vector<Variable> acc;
    acc.reserve(lanes);
    for (int lane = 0; lane < lanes; ++lane) acc.emplace_back(identity);
    const bool is_mean = pool && op == Op::add;
    const Variable counted(kernel.literal(int64_t{0}, DType::u32));

    const auto add_tap = [&](Val number) {
      const WindowPlace tap = WindowPlace::of_tap(kernel, args.window, sizes, number);
      const Val inside = origin.covers(kernel, args.window, tap);
      Vals values =
          operands.read(0, select(inside, origin.offset + tap.offset + input_channel, 0), lanes);
      if (!signature.prologue.empty()) values = operands.prologue({}, values);
      const Vals weights =
          pool ? Vals()
               : operands.read(1, number * kernel.argument(args.channels.count) + channel, lanes);
      for (int lane = 0; lane < lanes; ++lane) {
        const Val value = select(inside, values[lane], identity);
        acc[lane].set(pool ? apply(op, acc[lane].get(), value)
                           : multiply_add(value, weights[lane], acc[lane].get()));
      }
      if (is_mean)
        counted.set(counted.get() + select(pool == Pool::Kind::mean
                                               ? inside
                                               : origin.covers_padded(kernel, args.window, tap),
                                           1, 0));
    };
    for (int64_t number = 0; number < unrolled.product(); ++number) add_tap(number);
    if (unrolled.product() == 0) kernel.loop(0, kernel.argument(args.taps), 1, add_tap);

    Vals results;
    for (const Variable& total : acc)
      results.push_back(is_mean ? total.get() / convert(counted.get(), type) : total.get());
    return results;
  }
};

}  // namespace

void plan_window(Planner& planner, const Step& step) {
  const WindowProblem problem(step);
  const Window& window = problem.window;
  int64_t bits = problem.channels.count();
  for (const Operand& input : step.inputs) bits |= input.layout.offset;
  const int most =
      problem.multiplier > 1
          ? 1
          : alignment_of(bits, std::min(kVec4, kVectorBytes / size_of(step.inputs[0].dtype)));
  for (const int lanes : {most, 1}) {
    if (!planner.offer(text("window vector={}", lanes))) continue;
    const Signature signature(step, [&](int operand) {
      return access_for(problem.operands[operand], operand, lanes, problem.channels,
                        {&problem.pixels});
    });
    const int64_t taps = window.size.product();
    planner.launch(
        WindowKernel{
            .signature = signature,
            .pool = problem.pool,
            .unrolled = taps <= kMaxUnrolledTaps ? window.size : Dims::filled(window.rank(), 0),
            .pixel_rank = problem.pixels.rank(),
            .lanes = lanes},
        {.operands = OperandArguments(step),
         .pixels = SpaceArguments(problem.pixels),
         .channels = SpaceArguments(problem.channels),
         .window = WindowArguments(window, step),
         .taps = taps,
         .multiplier = problem.multiplier},
        {.workgroups = ceil_div(step.output.layout.count() / lanes, planner.threads()),
         .slots = slots_of(problem.operands)});
  }
}

}  // namespace tilewright::gpu
