// From pixels of a few narrow channels to a plane for each channel (HWC to CHW), for a batch of
// regions. It needs no workgroup memory. A thread owns one word of each plane, in a few rows:
//
//   words = the pixels for that word, shifted to start at a word's edge
//   for each channel:  store its elements of those words
//
// The target's rows start on words, so no two threads share one, and a row's end needs no atomic.
#include "core/arithmetic.h"
#include "gpu/kernels/copy/box_layout.h"
#include "gpu/kernels/copy/copy.h"

namespace tilewright::gpu {

namespace {

struct Deinterleave {
  static constexpr auto kName = "deinterleave";
  static constexpr int kRows = 4;
  // The table has a vector for each sample: both sides' offsets, its rows and its pixels in a row.
  struct Arguments {
    std::array<int64_t, 2> pitches;
    int64_t plane, sample_workgroups;
    int64_t rows, width;  // Of a padded sample.
  };

  int bytes, channels;
  bool pads;

  auto operator<=>(const Deinterleave&) const = default;

  void generate(Builder& kernel, const Arguments& args) const {
    const int w = kWordBytes / bytes;
    const int bits = CHAR_BIT * bytes;
    const Memory source = kernel.input();
    const Memory target = kernel.output(true);
    const Val each = kernel.argument(args.sample_workgroups);
    const Vals sample = kernel.table().load(kernel.workgroup() / each, kVectorBytes);
    const Val rows = pads ? kernel.argument(args.rows) : sample[2];
    const Val width = pads ? kernel.argument(args.width) : sample[3];
    const Val units = max((width + (w - 1)) / w, 1);
    const Val index = kernel.workgroup() % each * kernel.threads() + kernel.thread();
    const Val first_row = index / units * kRows;
    const Val x = index % units * w;
    const auto mask_of = [&](Val end) {
      return select(x < end, kWholeWord >> (max(x + w, end) - end) * bits, 0);
    };

    kernel.when(first_row < rows && x < width, [&] {
      // An empty region reads its sample's first element.
      const Val last = max(sample[3] * channels, 1) - 1;
      std::vector<Vals> loaded;
      for (int i = 0; i < kRows; ++i) {
        const Val start = sample[kSource] + min(first_row + i, max(sample[2], 1) - 1) *
                                                kernel.argument(args.pitches[kSource]);
        const auto word_at = [&](int number) {
          return source.load((start + min(x * channels + number * w, last)) / w, kWordBytes)[0];
        };
        loaded.emplace_back();
        for (int number = 0; number < channels; ++number)
          loaded.back().push_back(funnel(word_at(number), word_at(number + 1), start % w * bits));
      }
      for (Val row = first_row; const Vals& words : loaded) {
        kernel.when(row < rows, [&] {
          for (int channel = 0; channel < channels; ++channel) {
            Val word = 0;
            for (int pixel = 0, at = channel; pixel < w; ++pixel, at += channels)
              word = word | (words[at / w] >> at % w * bits & (kWholeWord >> (kWordBits - bits)))
                                << pixel * bits;
            if (pads) word = select(row < sample[2], word & mask_of(sample[3]), 0);
            const Val place = (sample[kTarget] + row * kernel.argument(args.pitches[kTarget]) +
                               kernel.argument(args.plane) * channel + x) /
                              w;
            kernel.when(x + w <= width, [&] { target.store(place, kWordBytes, Vals{word}); });
            kernel.when(width < x + w, [&] { target.store_masked(place, word, mask_of(width)); });
          }
        });
        row = row + 1;
      }
    });
  }
};

}  // namespace

void offer_deinterleave(Planner& planner, const Step& step, const CopyProblem& problem) {
  constexpr int kMostChannels = 4;
  enum Axis : uint8_t { kChannel, kRow, kPixel };
  const Space& space = problem.space;
  if (space.rank() != 3 || problem.bytes >= kWordBytes || !has_narrow_indices(step)) return;
  const int64_t channels = space.shape[kChannel];
  const auto& from = space.strides[kSource];
  const auto& to = space.strides[kTarget];
  if (channels > kMostChannels || from[kChannel] != 1 || from[kPixel] != channels ||
      to[kPixel] != 1)
    return;
  const int w = kWordBytes / problem.bytes;
  int64_t bits = to[kChannel] | to[kRow];
  std::vector<uint32_t> table;
  for (const CopyProblem::Part& part : problem.parts) {
    const int64_t exists = part.shape.product() > 0;
    if (exists && part.shape[kChannel] != channels) return;
    bits |= part.offsets[kTarget];
    for (const int64_t word : {part.offsets[kSource], part.offsets[kTarget],
                               exists * part.shape[kRow], exists * part.shape[kPixel]})
      table.push_back(static_cast<uint32_t>(word));
  }
  if (bits % w != 0 || !planner.offer("planes")) return;
  const int64_t each =
      ceil_div(ceil_div(space.shape[kRow], Deinterleave::kRows) * ceil_div(space.shape[kPixel], w),
               planner.threads());
  planner.launch(
      Deinterleave{problem.bytes, static_cast<int>(channels), problem.pads},
      {{from[kRow], to[kRow]}, to[kChannel], each, space.shape[kRow], space.shape[kPixel]},
      {each * std::ssize(problem.parts),
       {step.inputs[0].slot, step.output.slot},
       std::move(table)});
}

}  // namespace tilewright::gpu
