// Pooling and direct depthwise convolution, on channels-last images. A task owns some output
// pixels.
//
//   make floats of the stretch of the image that they read, unless it has those
//   for each run of pixels whose windows have the same taps inside the image:
//     list those taps, so that the inner loop tests no edges
//     buffer = reduce each window (simd_window.cpp)
//   store epilogue(buffer), unless the inner loop can do that itself
#include "cpu/kernels/common/epilogue.h"
#include "cpu/kernels/common/plain_epilogue.h"
#include "cpu/kernels/common/row_span.h"
#include "cpu/kernels/gemm/loops.h"
#include "cpu/kernels/planner.h"
#include "cpu/kernels/window/loops.h"
#include "cpu/kernels/window/sliding.h"

namespace tilewright::cpu {

namespace {

constexpr int64_t kWindowBatch = 4 * kKiB;  // Elements.
constexpr int64_t kLeastBatchPixels = 8;

class WindowKernel : public Kernel {
 public:
  WindowKernel(const Step& step, const WindowProblem& problem, const Step& widened)
      : problem_(problem),
        sliding_(problem.window, widened),
        epilogue_(step),
        type_(step.epilogue.code[0].type),
        loop_(window_loop(problem.pool, type_)) {
    if (!step.prologue.code.empty()) {
      Formula reading = Formula::of_operand(step.inputs[0]);
      reading.append(step.prologue, [](const Instruction&) { return 0; });
      prologue_.emplace(reading, type_);
    }
    const int64_t channels = problem.channels.count();
    if (!problem.pool && channels % gemm_loops(type_).lanes == 0 &&
        problem.pixels.strides[step.input_count()][0] == channels)
      plain_ = PlainEpilogue::of(step, problem.pixels, problem.channels);
    if (plain_ && plain_->has_addend()) plain_.reset();
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    std::array<std::vector<std::byte>, 2> copies;
    const std::byte* whole =
        prologue_ ? nullptr : widen(0, addresses[0], problem_.multiplier, copies[0]);
    const std::byte* weights = problem_.pool ? nullptr : widen(1, addresses[1], 1, copies[1]);
    const int64_t channels = problem_.channels.count();
    const int64_t pixels = problem_.pixels.count();
    const int64_t batch = std::max<int64_t>(kWindowBatch / channels, kLeastBatchPixels);
    int64_t task_pixels = ceil_div(2 * kTaskElements, channels * std::ssize(sliding_.taps()));
    // Neighbouring tasks both convert the rows between them, which should be a small share.
    if (prologue_)
      task_pixels = std::max(task_pixels, std::min(2 * sliding_.taps().back().offset / channels,
                                                   ceil_div(pixels, pool.threads())));
    task_pixels = round_up(task_pixels, batch);
    pool.run(ceil_div(pixels, task_pixels), [&](int64_t task) {
      const Stretch image = prologue_ ? converted(addresses[0], task * task_pixels,
                                                  std::min((task + 1) * task_pixels, pixels))
                                      : Stretch{whole, 0};
      WindowRun run{.image = image.data,
                    .weights = weights,
                    .taps = {},
                    .pixels = 0,
                    .pixel_stride = sliding_.pixel_stride(),
                    .channels = channels,
                    .scale = 1,
                    .target = thread_memory(Use::results, batch * channels * size_of(type_))};
      const auto reduce_span = [&](const RowSpan& span) {
        if (plain_) {
          const TileEpilogue epilogue =
              plain_->at(addresses, [&](int i) { return span.offset(i); });
          run.pixels = span.length;
          run.target = reinterpret_cast<std::byte*>(epilogue.output);
          run.epilogue = &epilogue;
          return reduce_windows(run, span.begin, image.start);
        }
        for (int64_t done = 0; done < span.length; done += batch) {
          run.pixels = std::min(batch, span.length - done);
          reduce_windows(run, span.begin + done, image.start);
          epilogue_.write({run.target, channels, 1}, {run.pixels, channels}, problem_.operands,
                          addresses, problem_.pixels, problem_.channels,
                          [&](int i) { return span.offset(i, done); });
        }
      };
      for_each_row_span(problem_.pixels, task * task_pixels,
                        std::min((task + 1) * task_pixels, pixels), reduce_span);
    });
  }

 private:
  // The image, from one of its elements on.
  struct Stretch {
    const std::byte* data;
    int64_t start;
  };

  Stretch converted(std::byte* bytes, int64_t first_pixel, int64_t end_pixel) const {
    // With padding, a later window may start before an earlier one.
    int64_t begin = INT64_MAX;
    int64_t end = 0;
    Sliding::Place origin = sliding_.origin(first_pixel);
    for (int64_t pixel = first_pixel; pixel < end_pixel; ++pixel, sliding_.advance(origin)) {
      begin = std::min(begin, origin.offset);
      end =
          std::max(end, origin.offset + sliding_.taps().back().offset + problem_.channels.count());
    }
    const int64_t count = problem_.operands[0].layout.count();
    begin = std::clamp<int64_t>(begin, 0, count);
    const int64_t length = std::clamp(end, begin, count) - begin;
    std::byte* floats = thread_memory(Use::a, length * size_of(type_));
    if (length > 0) prologue_->write({Patch{bytes + begin, 0, 1}}, {floats, 0, 1}, {1, length});
    return {floats, begin};
  }

  // The operand in its compute type, with each element `repeats` times over.
  const std::byte* widen(int number, const std::byte* data, int64_t repeats,
                         std::vector<std::byte>& copy) const {
    const Operand& operand = problem_.operands[number];
    if (operand.dtype == type_ && repeats == 1) return data;
    copy.resize(operand.layout.count() * repeats * size_of(type_));
    for (int64_t i = 0; i < repeats; ++i)
      load_loop(operand.dtype)(data, 1, &copy[i * size_of(type_)], repeats, operand.layout.count());
    return copy.data();
  }

  void reduce_windows(const WindowRun& all, int64_t first, int64_t image_start) const {
    using Tap = std::array<int64_t, 2>;
    auto* taps =
        reinterpret_cast<Tap*>(thread_memory(Use::b, std::ssize(sliding_.taps()) * sizeof(Tap)));
    WindowRun run = all;
    for (int64_t done = 0; done < all.pixels; done += run.pixels) {
      const Sliding::Place origin = sliding_.origin(first + done);
      int64_t count = 0;
      int64_t padded = 0;
      for (int64_t weight = 0; const Sliding::Place& tap : sliding_.taps()) {
        if (sliding_.covers(origin, tap))
          taps[count++] = {origin.offset + tap.offset - image_start, weight};
        if (problem_.pool == Pool::Kind::mean_with_padding)
          padded += sliding_.covers_padded(origin, tap);
        weight += all.channels;
      }
      run.taps = {taps, taps + count};
      run.pixels = std::min(sliding_.alike(origin), all.pixels - done);
      run.target = all.target + done * all.channels * size_of(type_);
      if (problem_.pool != Pool::Kind::maximum)
        run.scale = 1 / static_cast<double>(std::max(padded, count));
      loop_(run);
    }
  }

  WindowProblem problem_;
  Sliding sliding_;
  std::optional<Evaluator> prologue_;
  Epilogue epilogue_;
  std::optional<PlainEpilogue> plain_;
  DType type_;
  WindowLoop loop_;
};

}  // namespace

std::unique_ptr<Kernel> plan_window(Chooser& chooser, const Step& step) {
  if (!chooser.offer("window")) return nullptr;
  Step widened = step;
  widened.inputs[0].layout.shape.back() = step.output.layout.shape.back();
  return std::make_unique<WindowKernel>(step, WindowProblem(step), widened);
}

}  // namespace tilewright::cpu
