// The transforms of Winograd's F(4×4, 3×3), between which a batch of 36 GEMMs does the work of a
// convolution. A task owns some tiles.
//
//   input:   points = Bᵀ (the 6 by 6 pixels under the tile) B               simd_winograd.cpp
//   output:  pixels = epilogue(Aᵀ (the tile's 6 by 6 products) A)
//
// The transforms spread an infinity or a NaN over a tile, and may overflow. So a tile that is not
// finite is worked out again as a plain convolution.
#include "cpu/kernels/common/epilogue.h"
#include "cpu/kernels/window/loops.h"

namespace tilewright::cpu {

namespace {

class WinogradTransform : public Kernel {
 public:
  explicit WinogradTransform(const Step& step)
      : winograd_(std::get<Winograd>(step.primitive)),
        operands_(operands_of(step)),
        image_(step.inputs[0].layout.shape),
        zeros_(image_[3]) {
    const Dims points = (winograd_.is_output ? step.inputs.back() : step.output).layout.shape;
    tiles_ = points[1];
    channels_ = points[2];
    for (const int axis : {0, 1})
      pixels_[axis] = winograd_.window.positions(axis, image_[axis + 1], false);
    if (!winograd_.is_output) return;
    epilogue_.emplace(step);
    for (const Operand& operand : operands_) {
      const Dims strides =
          operand.layout.rank() == 4 ? Dims(operand.layout.strides) : Dims::filled(4, 0);
      rows_.strides.push_back(strides.slice(0, 3));
      columns_.strides.push_back({strides[3]});
    }
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const int64_t together = ceil_div(kTaskElements, channels_ * Winograd::kPoints);
    pool.run(ceil_div(tiles_, together), [&](int64_t task) {
      for (int64_t tile = task * together; tile < std::min((task + 1) * together, tiles_); ++tile) {
        const int64_t across = ceil_div(pixels_[1], kTile);
        const int64_t down = ceil_div(pixels_[0], kTile);
        const Corner corner{tile / across / down, tile / across % down * kTile,
                            tile % across * kTile};
        if (winograd_.is_output) {
          store_pixels(addresses, tile, corner);
        } else {
          loops_.to_points(pixels_under(addresses, corner), channels_,
                           floats(addresses[1]) + tile * channels_, tiles_ * channels_);
        }
      }
    });
  }

 private:
  static constexpr int kTile = Winograd::kTile;
  static constexpr int kSide = Winograd::kSide;

  struct Corner {
    int64_t image, y, x;
  };

  static float* floats(std::byte* address) { return reinterpret_cast<float*>(address); }

  WinogradLoops::Pixels pixels_under(const Addresses& addresses, const Corner& corner) const {
    WinogradLoops::Pixels pixels;
    for (int point = 0; point < Winograd::kPoints; ++point) {
      const int64_t y = corner.y + point / kSide - winograd_.window.pad_before[0];
      const int64_t x = corner.x + point % kSide - winograd_.window.pad_before[1];
      pixels[point] =
          y < 0 || y >= image_[1] || x < 0 || x >= image_[2]
              ? zeros_.data()
              : floats(addresses[0]) + ((corner.image * image_[1] + y) * image_[2] + x) * image_[3];
    }
    return pixels;
  }

  void convolve(const WinogradLoops::Pixels& pixels, const float* weights, float* sums) const {
    constexpr int kTaps = 3;
    std::fill_n(sums, channels_ * kTile * kTile, 0.0F);
    for (int pixel = 0; pixel < kTile * kTile; ++pixel, sums += channels_) {
      for (int64_t k = 0; k < image_[3] * kTaps * kTaps; ++k) {
        const int64_t tap = k / image_[3];
        const float value = pixels[(pixel / kTile + tap / kTaps) * kSide + pixel % kTile +
                                   tap % kTaps][k % image_[3]];
        for (int64_t n = 0; n < channels_; ++n) sums[n] += value * weights[k * channels_ + n];
      }
    }
  }

  void store_pixels(const Addresses& addresses, int64_t tile, const Corner& corner) const {
    const int64_t row_bytes = kTile * channels_ * size_of(DType::f32);
    std::byte* results = thread_memory(Use::results, kTile * row_bytes);
    if (!loops_.to_pixels(floats(addresses[2]) + tile * channels_, tiles_ * channels_, channels_,
                          floats(results)))
      convolve(pixels_under(addresses, corner), floats(addresses[1]), floats(results));
    for (int64_t row = 0; row < std::min<int64_t>(kTile, pixels_[0] - corner.y); ++row) {
      epilogue_->write({results + row * row_bytes, channels_, 1},
                       {std::min<int64_t>(kTile, pixels_[1] - corner.x), channels_}, operands_,
                       addresses, rows_, columns_, [&](int i) {
                         const Dims& strides = rows_.strides[i];
                         return corner.image * strides[0] + (corner.y + row) * strides[1] +
                                corner.x * strides[2];
                       });
    }
  }

  Winograd winograd_;
  std::vector<Operand> operands_;
  Dims image_;
  std::vector<float> zeros_;
  std::array<int64_t, 2> pixels_{};  // Of the output, down and across.
  int64_t tiles_ = 0, channels_ = 0;
  std::optional<Epilogue> epilogue_;
  Space rows_, columns_;
  WinogradLoops loops_ = winograd_loops();
};

}  // namespace

std::unique_ptr<Kernel> plan_winograd(Chooser& chooser, const Step& step) {
  return chooser.offer(std::get<Winograd>(step.primitive).is_output ? "output" : "input")
             ? std::make_unique<WinogradTransform>(step)
             : nullptr;
}

}  // namespace tilewright::cpu
