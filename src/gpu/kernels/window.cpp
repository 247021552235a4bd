// Pools and depthwise convolutions. Each thread folds one window for a vector of channels.
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/operands.h"
#include "gpu/kernels/planner.h"
#include "gpu/kernels/sliding.h"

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

  void generate(Builder& k, const Arguments& arguments) const {
    const Operands operands(k, signature, arguments.operands);
    const Val channels = k.argument(arguments.channels.count);
    const Val pixel = k.global_thread() * lanes / channels;
    const Val channel = k.global_thread() * lanes - pixel * channels;
    k.when(pixel < k.argument(arguments.pixels.count), [&] {
      const Vals results = fold(k, arguments, operands, pixel, channel);
      const Point row(k, arguments.pixels, pixel_rank, pixel);
      const Point column(k, arguments.channels, 1, channel);
      operands.finish(
          [&](int operand, int lane) { return row.offset(operand) + column.offset(operand, lane); },
          results);
    });
  }

  Vals fold(Builder& k, const Arguments& arguments, const Operands& operands, Val pixel,
            Val channel) const {
    const DType type = compute_type(signature.forms[0].dtype);
    const Op op = pool == Pool::Kind::maximum ? Op::maximum : Op::add;
    const Val identity = k.literal(identity_of(op, type), type);
    const WindowPlace origin = WindowPlace::of_pixel(k, arguments.window, unrolled.size(), pixel);
    const Vals sizes = window_sizes(k, arguments.window, unrolled);
    const Val input_channel = lanes > 1 ? channel : channel / k.argument(arguments.multiplier);
    std::vector<Variable> totals;
    totals.reserve(lanes);
    for (int lane = 0; lane < lanes; ++lane) totals.emplace_back(identity);
    const bool is_mean = pool && op == Op::add;
    const Variable counted(k.literal(int64_t{0}, DType::u32));

    const auto add_tap = [&](Val number) {
      const WindowPlace tap = WindowPlace::of_tap(k, arguments.window, sizes, number);
      const Val inside = origin.covers(k, arguments.window, tap);
      const Vals values =
          operands.read(0, select(inside, origin.offset + tap.offset + input_channel, 0), lanes);
      const Vals weights =
          pool ? Vals()
               : operands.read(1, number * k.argument(arguments.channels.count) + channel, lanes);
      for (int lane = 0; lane < lanes; ++lane) {
        const Val value = select(inside, values[lane], identity);
        totals[lane].set(pool ? apply(op, totals[lane].get(), value)
                              : multiply_add(value, weights[lane], totals[lane].get()));
      }
      if (is_mean)
        counted.set(counted.get() + select(pool == Pool::Kind::mean
                                               ? inside
                                               : origin.covers_padded(k, arguments.window, tap),
                                           1, 0));
    };
    for (int64_t number = 0; number < unrolled.product(); ++number) add_tap(number);
    if (unrolled.product() == 0) k.loop(0, k.argument(arguments.taps), 1, add_tap);

    Vals results;
    for (const Variable& total : totals)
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
          : alignment_of(bits, std::min(4, kVectorBytes / size_of(step.inputs[0].dtype)));
  for (const int lanes : {most, 1}) {
    if (!planner.offer(text("window vector={}", lanes))) continue;
    const Signature signature(step, [&](int operand) {
      return access_for(problem.operands[operand], operand, lanes, problem.channels,
                        {&problem.pixels});
    });
    const int64_t taps = window.size.product();
    planner.launch(
        WindowKernel{signature, problem.pool,
                     taps <= kMaxUnrolledTaps ? window.size : Dims::filled(window.rank(), 0),
                     problem.pixels.rank(), lanes},
        {OperandArguments(step), SpaceArguments(problem.pixels), SpaceArguments(problem.channels),
         WindowArguments(window, step), taps, problem.multiplier},
        slots_of(problem.operands), ceil_div(step.output.layout.count() / lanes, kThreads));
  }
}

}  // namespace tilewright::gpu
