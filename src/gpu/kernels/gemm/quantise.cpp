// Dynamic quantisation of f32 to the bytes that an integer GEMM takes.
//
//   first launch:   scratch[workgroup] = the least and the most of its share of x, and of 0
//   second launch:  range = all_reduce(scratch);  scale = range / 255;  zero = -least / scale
//                   this workgroup's bytes = clip(round(x / scale) + zero)
//
// A short x needs no first launch: every workgroup finds the range for itself.
#include "core/arithmetic.h"
#include "gpu/kernels/common/row_group.h"

namespace tilewright::gpu {

namespace {

// The vec4s that a thread loads before it uses any.
constexpr int kInFlight = 4;

struct Quantiser {
  static constexpr auto kName = "quantise";
  struct Arguments {
    int64_t offset, count, output_offset;
    int64_t shares;  // The workgroups of the first launch.
  };
  enum class Part : uint8_t { ranges, bytes, both };

  Part part;
  bool is_aligned, subgroups;

  auto operator<=>(const Quantiser&) const = default;

  void generate(Builder& kernel, const Arguments& args) const {
    const Memory x = kernel.input();
    const auto scratch = part == Part::bytes ? std::optional(kernel.input()) : std::nullopt;
    const Memory output = kernel.output();
    const Val count = kernel.argument(args.count);
    const Val vec4s = (count + (kVec4 - 1)) / kVec4;
    // Places past the end repeat the last.
    const auto read = [&](Val vec4) {
      const Val start = kernel.argument(args.offset);
      if (is_aligned)
        return read_elements(x, DType::f32, start + min(vec4, vec4s - 1) * kVec4, kVec4);
      Vals values;
      for (int lane = 0; lane < kVec4; ++lane)
        values.push_back(
            read_elements(x, DType::f32, start + min(vec4 * kVec4 + lane, count - 1), 1)[0]);
      return values;
    };
    const auto read_round = [&](Val first) {
      std::vector<Vals> round;
      for (int i = 0; i < kInFlight; ++i)
        round.push_back(read(first + kernel.thread() + int64_t{i} * kernel.threads()));
      return round;
    };
    const int64_t round_vec4s = int64_t{kInFlight} * kernel.threads();
    const Val own = kernel.workgroup() * round_vec4s;
    const std::vector<Vals> values = read_round(own);

    // The range is held as the bits of -least and of most. Those order as the sizes do, with NaN
    // last.
    Vals ends;
    if (scratch) {
      ends = scratch->load(min(kernel.thread(), kernel.argument(args.shares, DType::u32) - 1),
                           2 * kWordBytes);
    } else {
      const std::vector<Variable> found = zeroed(kernel, 2, DType::u32);
      const Val step =
          part == Part::both ? round_vec4s : kernel.argument(args.shares) * round_vec4s;
      kernel.loop(part == Part::both ? 0 : own, vec4s, step, [&](Val first) {
        for (const Vals& vec4 : read_round(first)) widen(found, vec4);
      });
      ends = values_of(found);
    }
    ends = AllReduce(kernel, RowGroup::whole_workgroup(kernel.threads(), subgroups))(ends, max);
    if (part == Part::ranges) {
      kernel.when(equal(kernel.thread(), 0),
                  [&] { output.store(kernel.workgroup(), 2 * kWordBytes, ends); });
      return;
    }

    const Val below = from_words({ends.data(), 1}, DType::f32);
    const Val range = from_words({&ends[1], 1}, DType::f32) + below;
    const Val scale = select(equal(ends[0] | ends[1], 0), 1, rounded_quotient(range, UINT8_MAX));
    const auto byte_of = [&](Val value, Val zero) {
      return min(convert(apply(Op::round, rounded_quotient(value, scale)) + zero, DType::u32),
                 UINT8_MAX);
    };
    const Val zero = byte_of(below, 0);
    const auto write = [&](Val place, Val word) {
      output.store(kernel.argument(args.output_offset) + place, kWordBytes, {&word, 1});
    };
    constexpr int64_t kHeaderWords = Quantise::kHeader / kWordBytes;
    kernel.when(kernel.global_thread() < kHeaderWords, [&] {
      write(kernel.thread(), select(equal(kernel.thread(), 0), to_words(scale)[0], zero));
    });
    for (int64_t i = 0; i < kInFlight; ++i) {
      Val word = 0;
      for (int64_t lane = 0; lane < kVec4; ++lane)
        word = word | byte_of(values[i][lane], convert(zero, DType::f32)) << (CHAR_BIT * lane);
      const Val vec4 = own + kernel.thread() + i * kernel.threads();
      kernel.when(vec4 < vec4s, [&] { write(vec4 + kHeaderWords, word); });
    }
  }

  static void widen(const std::vector<Variable>& ends, const Vals& values) {
    constexpr int64_t kSign = int64_t{1} << (kWordBits - 1);
    for (const Val& value : values) {
      const Val bits = to_words(value)[0];
      const Val is_negative = kSign <= bits;
      ends[0].set(max(ends[0].get(), select(is_negative, bits ^ kSign, 0)));
      ends[1].set(max(ends[1].get(), select(is_negative, 0, bits)));
    }
  }
};

}  // namespace

void plan_quantise(Planner& planner, const Step& step) {
  // Up to here, reading all of x again costs a workgroup less than a launch does.
  constexpr int64_t kMostRoundsAlone = 8;
  const Operand& x = step.inputs[0];
  const int64_t count = x.layout.count();
  const int64_t rounds = ceil_div(ceil_div(count, kVec4), int64_t{kInFlight} * planner.threads());
  const Quantiser::Arguments args{.offset = x.layout.offset,
                                  .count = count,
                                  .output_offset = step.output.layout.offset,
                                  .shares = std::min<int64_t>(rounds, planner.threads())};
  const auto launch = [&](Quantiser::Part part, Grid grid) {
    planner.launch(Quantiser{.part = part,
                             .is_aligned = !is_ragged(x) && (count | args.offset) % kVec4 == 0,
                             .subgroups = planner.device().subgroups},
                   args, std::move(grid));
  };
  if (rounds <= kMostRoundsAlone && planner.offer("one pass"))
    launch(Quantiser::Part::both, {rounds, {x.slot, step.output.slot}});
  if (!planner.offer("two passes")) return;
  planner.reserve_scratch(round_up(args.shares * 2 * kWordBytes, kVectorBytes));
  launch(Quantiser::Part::ranges, {args.shares, {x.slot, kScratchSlot}});
  launch(Quantiser::Part::bytes, {rounds, {x.slot, kScratchSlot, step.output.slot}});
}

}  // namespace tilewright::gpu
