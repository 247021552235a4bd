// A workgroup reads one box by its source runs into workgroup memory, and writes it by its target
// runs. A table, the same for every box, says where each run starts, so the kernel does not depend
// on the permutation.
//
// Threads move units of at least a word. The box lies in workgroup memory with every element at the
// same place in its word as in the source, so the source's words are stored as they come, whatever
// their alignment. Each word of the target is then gathered from its elements.
#include <set>
#include <utility>

#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/copy.h"
#include "gpu/kernels/operands.h"
#include "primitive/box.h"

namespace tilewright::gpu {

namespace {

constexpr int kSource = CopyProblem::kSource;
constexpr int kTarget = CopyProblem::kTarget;
constexpr int kBankBytes = 128;
constexpr int kSectorBytes = 32;

// A run's coordinates on the axes that the tensor's edge may cut are packed in a word, each with a
// spare bit above it. One subtraction from the limits then borrows from a spare bit if any is too
// large. The top field marks the table's padding.
constexpr uint32_t kPaddingMark = 1U << 30;

int unit_bytes(int bytes) { return std::max(bytes, 4); }

struct BoxKernel {
  static constexpr auto kName = "transpose_boxes";
  struct Side {
    int64_t offset;
    int64_t units;         // In a run.
    int64_t magic, shift;  // Divide by `units`.
    int64_t first_run;     // In the table.
    // A run's length is `length`, plus these times the box's extents.
    int64_t length;
    std::array<int64_t, kMaxRank> length_factors;
  };
  struct Arguments {
    SpaceArguments boxes;
    std::array<int64_t, kMaxRank> sizes, extents, field_factors;
    std::array<Side, 2> sides;
    int64_t spare_bits, first_position, swizzle_shift;
  };

  int bytes, rank;
  int items;          // Units for each thread.
  bool whole_units;   // No unit of the target is shared between runs.

  auto operator<=>(const BoxKernel&) const = default;

  // One unit of one run.
  struct Item {
    Val exists;
    Val number;     // In its run.
    Val skew;       // The elements before the run's first one, in its unit.
    Val end;        // The same for the end of the run.
    Val place;      // In the tensor, in units.
    Val run_start;  // In workgroup memory, in elements.
  };

  void generate(Builder& k, const Arguments& arguments) const {
    const int unit = unit_bytes(bytes);
    const int in_unit = unit / bytes;
    const Memory source = k.input();
    const Memory target = k.output();
    const Memory table = k.table();
    const Memory box = k.shared(int64_t{kThreads} * items * unit);
    const auto word = [&](const int64_t& field) { return k.argument(field, DType::u32); };

    const Point point(k, arguments.boxes, rank, k.workgroup());
    Val limits = word(arguments.spare_bits);
    std::array<Val, 2> lengths = {word(arguments.sides[0].length), word(arguments.sides[1].length)};
    for (int axis = 0; axis < rank; ++axis) {
      const Val extent = k.argument(arguments.extents[axis]);
      const Val present = convert(min(k.argument(arguments.sizes[axis]) - point.coordinate(axis) * extent, extent), DType::u32);
      limits = limits + (present - 1) * word(arguments.field_factors[axis]);
      for (const int side : {kSource, kTarget}) lengths[side] = lengths[side] + present * word(arguments.sides[side].length_factors[axis]);
    }
    std::array<Val, 2> bases;
    for (const int side : {kSource, kTarget}) bases[side] = k.argument(arguments.sides[side].offset) + point.offset(side);
    const Val box_skew = convert(bases[kSource] % in_unit, DType::u32);

    const auto item_of = [&](int side, int i) {
      const Side& own = arguments.sides[side];
      const Val index = k.thread() + int64_t{i} * kThreads;
      const Val run = (index * word(own.magic)) >> word(own.shift);
      const Vals entry = table.load(word(own.first_run) + run, kVectorBytes);
      const Val start = bases[side] + from_words(entry, bases[side].type);
      Item item;
      item.number = index - run * word(own.units);
      item.skew = side == kTarget && whole_units ? 0 : convert(start % in_unit, DType::u32);
      item.end = item.skew + lengths[side];
      item.place = start / in_unit + item.number;
      item.run_start = box_skew + entry[2];
      item.exists = equal((limits - entry[3]) & word(arguments.spare_bits), word(arguments.spare_bits)) && item.number * in_unit < item.end;
      return item;
    };
    const auto swizzled = [&](Val place) { return place ^ ((place >> word(arguments.swizzle_shift)) % (kBankBytes / unit)); };

    // Every load is issued before the first is needed.
    std::vector<std::pair<Item, Vals>> loaded;
    for (int i = 0; i < items; ++i) {
      const Item item = item_of(kSource, i);
      loaded.emplace_back(item, source.load(select(item.exists, item.place, bases[kSource] / in_unit), unit));
    }
    for (const auto& [item, words] : loaded) {
      k.when(item.exists, [&] { box.store(swizzled(item.run_start / in_unit + item.number), unit, words); });
    }
    k.barrier();

    for (int i = 0; i < items; ++i) {
      const Item item = item_of(kTarget, i);
      const Vals positions = table.load(word(arguments.first_position) + item.skew * word(arguments.sides[kTarget].units) + item.number, in_unit == 4 ? 8 : 4);
      Vals words = {0};
      for (int element = 0; element < in_unit; ++element) {
        const Val place = item.run_start + ((positions[element / 2] >> (element % 2 * 16)) & 0xFFFF);
        const Vals holder = box.load(swizzled(place / in_unit), unit);
        const int bits = 8 * bytes;
        words = in_unit == 1 ? holder : Vals{words[0] | ((holder[0] >> (place % in_unit * bits)) & ((1 << bits) - 1)) << (element * bits)};
      }
      k.when(item.exists, [&] { write(k, target, item, words); });
    }
  }

  void write(Builder& k, const Memory& target, const Item& item, const Vals& words) const {
    Val is_whole = 1;
    if (!whole_units) {
      constexpr int64_t kOnes = 0xFFFFFFFF;
      const int in_unit = 4 / bytes;
      const Val before = select(equal(item.number, 0), item.skew, 0);
      const Val after = in_unit - min(item.end - item.number * in_unit, in_unit);
      is_whole = equal(before | after, 0);
      k.when(!is_whole, [&] { target.store_masked(item.place, words[0], (kOnes << before * bytes * 8) & (kOnes >> after * bytes * 8)); });
    }
    k.when(is_whole, [&] { target.store(item.place, unit_bytes(bytes), words); });
  }
};

// A box, and how it lies in workgroup memory.
class BoxLayout {
 public:
  BoxLayout(const CopyProblem& problem, int64_t volume)
      : problem_(problem), space_(problem.space), in_unit_(unit_bytes(problem.bytes) / problem.bytes),
        box_(choose_box(space_, {volume, kSectorBytes / problem.bytes})), strides_(space_.strides[kSource]), fields_(Dims::filled(space_.rank(), 0)) {
    for (const int side : {kSource, kTarget}) {
      aligned_[side] = is_aligned(side);
      units_[side] = ceil_div(box_.runs[side].length + (aligned_[side] ? 0 : in_unit_ - 1), in_unit_);
    }
    // Runs never share a unit, and each stride keeps the source's remainder.
    elements_ = box_.runs[kSource].length + (aligned_[kSource] ? 0 : in_unit_ - 1);
    const Dims starts = box_.run_starts(kSource);
    for (int i = starts.size() - 1; i >= 0; --i) {
      int64_t& stride = strides_[starts[i]];
      stride = elements_ + ((stride - elements_) & (in_unit_ - 1));
      elements_ = stride * box_.extents[starts[i]];
    }
    for (int axis = 0, bit = 0; axis < space_.rank(); ++axis) {
      if (space_.shape[axis] % box_.extents[axis] == 0) continue;
      fields_[axis] = int64_t{1} << bit;
      bit += log2_of(power_above(box_.extents[axis]));
      spare_bits_ |= int64_t{1} << bit++;
    }
  }

  // A multiple of 4, which bounds the number of kernels.
  int items() const {
    const int64_t units = std::max({ceil_div(elements_, in_unit_), run_count(kSource) * units_[kSource], run_count(kTarget) * units_[kTarget]});
    return static_cast<int>(round_up(ceil_div(units, kThreads), 4));
  }

  std::string name() const { return text("box {}x{} items={}", box_.runs[kSource].length, box_.runs[kTarget].length, items()); }

  void launch(Planner& planner, const Step& step) const {
    BoxKernel::Arguments arguments{};
    std::vector<uint32_t> table;
    for (const int side : {kSource, kTarget}) arguments.sides[side] = describe(side, table);
    arguments.first_position = std::ssize(table) / (in_unit_ == 4 ? 2 : 1);
    append_positions(table);
    arguments.spare_bits = spare_bits_;
    arguments.swizzle_shift = best_swizzle();

    Space boxes{{}, {{}, {}}};
    for (int axis = 0; axis < space_.rank(); ++axis) {
      const int64_t extent = box_.extents[axis];
      if (extent == space_.shape[axis]) continue;
      const int i = boxes.rank();
      boxes.shape.push_back(ceil_div(space_.shape[axis], extent));
      arguments.sizes[i] = space_.shape[axis];
      arguments.extents[i] = extent;
      arguments.field_factors[i] = fields_[axis];
      for (const int side : {kSource, kTarget}) {
        boxes.strides[side].push_back(space_.strides[side][axis] * extent);
        if (box_.runs[side].axes[0] != axis) continue;
        arguments.sides[side].length_factors[i] = std::exchange(arguments.sides[side].length, 0) / extent;
      }
    }
    // Unit axes, which cost little, bound the number of kernels too.
    while (boxes.rank() == 0 || (boxes.rank() % 3 != 0 && boxes.rank() < kMaxRank)) {
      arguments.sizes[boxes.rank()] = arguments.extents[boxes.rank()] = 1;
      boxes.shape.push_back(1);
      for (Dims& strides : boxes.strides) strides.push_back(0);
    }
    arguments.boxes = SpaceArguments(boxes);
    planner.launch(BoxKernel{problem_.bytes, boxes.rank(), items(), aligned_[kTarget]}, arguments, {step.inputs[0].slot, step.output.slot}, boxes.count(), std::move(table));
  }

 private:
  // Whether every run on that side starts and ends at the edge of a unit.
  bool is_aligned(int side) const {
    const Box::Run& run = box_.runs[side];
    int64_t bits = problem_.offsets[side] | run.length | space_.shape.select(run.axes).product();
    for (int axis = 0; axis < space_.rank(); ++axis) bits |= run.axes.contains(axis) ? 0 : space_.strides[side][axis];
    return bits % in_unit_ == 0;
  }

  int64_t run_count(int side) const { return box_.extents.product() / box_.runs[side].length; }

  // Over these axes of the box: the side's offset, the place in workgroup memory, and the fields.
  Space walk(int side, const Dims& axes) const { return Space{box_.extents, {space_.strides[side], strides_, fields_}}.select(axes).merged(); }

  BoxKernel::Side describe(int side, std::vector<uint32_t>& table) const {
    const int64_t indices = int64_t{items()} * kThreads;
    const int shift = log2_of(power_above(indices * units_[side]));
    const BoxKernel::Side result{problem_.offsets[side], units_[side], ceil_div(int64_t{1} << shift, units_[side]), shift, std::ssize(table) / 4, box_.runs[side].length, {}};
    const Space runs = walk(side, box_.run_starts(side));
    for (int64_t run = 0; run < ceil_div(indices, units_[side]); ++run) {
      std::array<int64_t, 4> entry = {0, 0, 0, kPaddingMark};
      if (run < runs.count()) entry = {runs.offset(0, run), runs.offset(0, run) >> 32, runs.offset(1, run), runs.offset(2, run)};
      table.insert(table.end(), entry.begin(), entry.end());
    }
    return result;
  }

  // For each skew and each unit of a target run, where its elements lie, in 16 bits each.
  void append_positions(std::vector<uint32_t>& table) const {
    const Space run = walk(kTarget, box_.runs[kTarget].axes);
    for (int skew = 0; skew < (aligned_[kTarget] ? 1 : in_unit_); ++skew) {
      for (int64_t i = 0; i < units_[kTarget] * in_unit_; ++i) {
        const auto place = static_cast<uint32_t>(run.offset(1, std::clamp<int64_t>(i - skew, 0, run.count() - 1)));
        if (in_unit_ > 1 && i % 2 == 1) {
          table.back() |= place << 16;
        } else {
          table.push_back(place);
        }
      }
    }
  }

  // Which higher bits of a place to mix into its bank, found by trying each on the first threads.
  int best_swizzle() const {
    constexpr int kNoSwizzle = 16;
    const int banks = kBankBytes / unit_bytes(problem_.bytes);
    const Space order = walk(kTarget, box_.run_starts(kTarget) + box_.runs[kTarget].axes);
    std::pair best(INT64_MAX, kNoSwizzle);
    for (int shift = kNoSwizzle; shift >= log2_of(banks); --shift) {
      int64_t turns = 0;
      for (int group = 0; group < 4; ++group) {
        std::array<std::set<int64_t>, kBankBytes / 4> wanted;
        for (int64_t thread = 0; thread < banks; ++thread) {
          const int64_t place = order.offset(1, (int64_t{group} * banks + thread) * in_unit_ % order.count()) / in_unit_;
          wanted[(place ^ (place >> shift)) % banks].insert(place);
        }
        turns += std::ssize(std::ranges::max(wanted, {}, &std::set<int64_t>::size));
      }
      if (turns < best.first) best = {turns, shift};
    }
    return best.second;
  }

  const CopyProblem& problem_;
  const Space& space_;
  int in_unit_;
  Box box_;
  Dims strides_;  // In workgroup memory.
  Dims fields_;   // The lowest bit of each axis's field, or 0.
  int64_t spare_bits_ = int64_t{kPaddingMark} << 1;
  int64_t elements_ = 0;
  std::array<bool, 2> aligned_{};
  std::array<int64_t, 2> units_{};
};

}  // namespace

void offer_boxes(Planner& planner, const Step& step, const CopyProblem& problem, int64_t box_bytes) {
  // Runs that are not aligned take more units than their elements fill.
  for (int64_t volume = box_bytes / problem.bytes;; volume -= ceil_div(volume, 8)) {
    const BoxLayout layout(problem, volume);
    if (layout.items() > 4 && int64_t{layout.items()} * kThreads * unit_bytes(problem.bytes) > box_bytes) continue;
    if (planner.offer(layout.name())) layout.launch(planner, step);
    return;
  }
}

}  // namespace tilewright::gpu
