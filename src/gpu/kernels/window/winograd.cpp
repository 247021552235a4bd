// The transforms of Winograd's F(4×4, 3×3), between which a batch of 36 GEMMs does the work of a
// convolution. A thread owns one channel of one tile, and neighbouring threads take neighbouring
// channels.
//
//   input:   points = Bᵀ (the 6 by 6 pixels under the tile) B
//   output:  pixels = epilogue(Aᵀ (the tile's 6 by 6 products) A)
//
// The transforms spread an infinity or a NaN over a tile, and may overflow. So a pixel that is not
// finite is worked out again as a plain convolution.
#include "core/arithmetic.h"
#include "gpu/kernels/common/operands.h"
#include "gpu/kernels/window/sliding.h"

namespace tilewright::gpu {

namespace {

constexpr int kTileSide = Winograd::kTile;
constexpr int kPointsSide = Winograd::kSide;

Vals to_points(const Vals& d) {
  const Val even = d[4] - 4 * d[2];
  const Val odd = d[3] - 4 * d[1];
  const Val near = d[4] - d[2];
  const Val far = 2 * (d[3] - d[1]);
  return {4 * d[0] - 5 * d[2] + d[4], even + odd, even - odd, near + far, near - far,
          4 * d[1] - 5 * d[3] + d[5]};
}

Vals to_pixels(const Vals& m) {
  const std::array sums = {m[1] + m[2], m[3] + m[4]};
  const std::array gaps = {m[1] - m[2], m[3] - m[4]};
  return {m[0] + sums[0] + sums[1], gaps[0] + 2 * gaps[1], sums[0] + 4 * sums[1],
          gaps[0] + 8 * gaps[1] + m[5]};
}

// Along the rows of a row-major square of points, and then down its columns.
Vals both_ways(Vals square, Vals (*transform)(const Vals&)) {
  for (int round = 0; round < 2; ++round) {
    std::vector<Vals> rows;
    for (int first = 0; first < std::ssize(square); first += kPointsSide)
      rows.push_back(transform(part_of(square, first, kPointsSide)));
    square.clear();
    for (size_t column = 0; column < rows[0].size(); ++column) {
      for (const Vals& row : rows) square.push_back(row[column]);
    }
  }
  return square;
}

struct WinogradTransform {
  static constexpr auto kName = "winograd";
  struct Arguments {
    OperandArguments operands;
    WindowArguments window;  // Its positions are the tiles.
    SpaceArguments pixels;   // Of the output, with their channels.
    int64_t channels, count;
  };
  enum Input : uint8_t { kImage, kWeights, kProducts };

  Signature signature;
  bool is_output;

  auto operator<=>(const WinogradTransform&) const = default;

  // The element at `offset` from a place near the tile's corner, or 0 in the padding.
  static Val element(Builder& kernel, const Operands& operands, const Arguments& args,
                     const WindowPlace& corner, Val down, Val across, Val channel) {
    const WindowPlace tap{{down, across},
                          down * kernel.argument(args.window.axes[0].input_stride) +
                              across * kernel.argument(args.window.axes[1].input_stride)};
    const Val inside = corner.covers(kernel, args.window, tap);
    const Val offset = select(inside, corner.offset + tap.offset + channel, 0);
    return select(inside, operands.read(kImage, offset, 1)[0], 0);
  }

  void generate(Builder& kernel, const Arguments& args) const {
    const Operands operands(kernel, signature, args.operands);
    const Val count = kernel.argument(args.count);
    const Val own = kernel.global_thread();
    kernel.when(own < count, [&] {
      const Val tile = own / kernel.argument(args.channels);
      const Val channel = own - tile * kernel.argument(args.channels);
      const WindowPlace corner = WindowPlace::of_pixel(kernel, args.window, 2, tile);
      Vals square;
      for (int point = 0; point < Winograd::kPoints; ++point) {
        square.push_back(is_output ? operands.read(kProducts, point * count + own, 1)[0]
                                   : element(kernel, operands, args, corner, point / kPointsSide,
                                             point % kPointsSide, channel));
      }
      if (is_output)
        return store_pixels(kernel, operands, args, corner, tile, channel,
                            both_ways(square, to_pixels));
      for (int point = 0; const Val& value : both_ways(square, to_points)) {
        operands.finish([&](int, int) { return point * count + own; }, {value});
        ++point;
      }
    });
  }

  static void store_pixels(Builder& kernel, const Operands& operands, const Arguments& args,
                           const WindowPlace& corner, Val tile, Val channel, const Vals& values) {
    constexpr int kTaps = 3;
    const auto tiles_along = [&](int axis) {
      return kernel.argument(args.window.axes[axis].output_size);
    };
    const Val image = tile / tiles_along(1) / tiles_along(0);
    const Val channels = kernel.argument(args.window.axes[1].input_stride);
    const std::vector<Variable> pixels(values.begin(), values.end());
    // A loop cannot index registers, so it takes the first row each time and moves the others up.
    kernel.loop(0, kTileSide, 1, [&](Val down) {
      for (int across = 0; across < kTileSide; ++across) {
        const Variable& sum = pixels[across];
        const Vals place = {image, tile / tiles_along(1) % tiles_along(0) * kTileSide + down,
                            tile % tiles_along(1) * kTileSide + across, channel};
        const auto add_tap = [&](Val tap) {
          kernel.loop(0, channels, 1, [&](Val i) {
            const Val weight = operands.read(
                kWeights, (tap * channels + i) * kernel.argument(args.channels) + channel, 1)[0];
            sum.set(multiply_add(element(kernel, operands, args, corner, down + tap / kTaps,
                                         across + tap % kTaps, i),
                                 weight, sum.get()));
          });
        };
        const auto offsets = [&](int operand, int) {
          Val offset = 0;
          for (size_t axis = 0; axis < place.size(); ++axis)
            offset = offset + place[axis] * kernel.argument(args.pixels.strides[operand][axis]);
          return offset;
        };
        kernel.when(place[1] < kernel.argument(args.pixels.shape[1]) &&
                        place[2] < kernel.argument(args.pixels.shape[2]),
                    [&] {
                      kernel.when(any_reaches({sum.get()}), [&] {
                        sum.set(0);
                        kernel.loop(0, int64_t{kTaps} * kTaps, 1, add_tap);
                      });
                      operands.finish(offsets, {sum.get()});
                    });
      }
      for (size_t i = kTileSide; i < pixels.size(); ++i) pixels[i - kTileSide].set(pixels[i].get());
    });
  }
};

}  // namespace

void plan_winograd(Planner& planner, const Step& given) {
  const auto& [window, is_output] = std::get<Winograd>(given.primitive);
  if (!planner.offer(is_output ? "output" : "input")) return;
  Step step = given;
  if (!is_output) step.epilogue = Formula::of_result(DType::f32);
  const std::vector<Operand> operands = operands_of(step);
  const Layout& points = (is_output ? step.inputs.back() : step.output).layout;
  Space pixels{step.output.layout.shape, {}};
  for (const Operand& operand : operands) pixels.strides.push_back(operand.layout.strides);
  WinogradTransform::Arguments args{.operands = OperandArguments(step),
                                    .window = WindowArguments(window, step),
                                    .pixels = SpaceArguments(pixels),
                                    .channels = points.shape.back(),
                                    .count = points.count() / Winograd::kPoints};
  for (int i = 0; i < window.rank(); ++i) {
    WindowArguments::Axis& axis = args.window.axes[i];
    axis.output_size = ceil_div(axis.padded_size - axis.size + 1, kTileSide);
    axis.stride = kTileSide;
  }
  planner.launch(
      WinogradTransform{Signature(step, [](int) { return Access::vector; }), is_output}, args,
      {.workgroups = ceil_div(args.count, planner.threads()), .slots = slots_of(operands)});
}

}  // namespace tilewright::gpu
