#include "gpu/kernels/copy/box_layout.h"

#include <map>

#include "core/arithmetic.h"

namespace tilewright::gpu {

namespace {

// The coordinate of the runs that only pad the table.
constexpr int64_t kPaddingMark = 1 << 30;
// Neighbouring boxes share memory sectors, so they go to workgroups that run at about the same
// time.
constexpr int64_t kRecordsInWindow = 128;

template <class... Values>
void append(std::vector<uint32_t>& words, Values... values) {
  (words.push_back(static_cast<uint32_t>(values)), ...);
}

}  // namespace

BoxLayout BoxLayout::fit(const CopyProblem& problem, int64_t units) {
  const auto largest = [&](int64_t target_bias) {
    BoxLimits limits{units * unit_bytes(problem.bytes) / problem.bytes,
                     kSectorBytes / problem.bytes, problem.ragged_axes(), target_bias};
    // Runs that are not aligned take more units than their elements fill.
    for (;; limits.volume -= ceil_div(limits.volume, 16)) {
      BoxLayout layout(problem, limits);
      if (layout.units_needed() <= units) return layout;
    }
  };
  // Writing part of a sector costs more than reading it, which tells when the runs are short.
  constexpr int64_t kShortRunBytes = 8 * kSectorBytes;
  constexpr int64_t kShortRunBias = 4;
  const BoxLayout even = largest(1);
  const int64_t run_bytes = even.run_length(kTarget) * problem.bytes;
  return run_bytes % kSectorBytes != 0 && run_bytes < kShortRunBytes ? largest(kShortRunBias)
                                                                     : even;
}

BoxLayout::BoxLayout(const CopyProblem& problem, const BoxLimits& limits)
    : problem_(problem),
      space_(problem.space),
      in_unit_(unit_bytes(problem.bytes) / problem.bytes),
      box_(choose_box(space_, limits)),
      strides_(space_.strides[kSource]),
      fields_(Dims::filled(space_.rank(), 0)),
      spare_bits_(2 * kPaddingMark) {
  for (const int side : {kSource, kTarget}) {
    aligned_[side] = is_aligned(side);
    units_[side] = ceil_div(run_length(side) + (aligned_[side] ? 0 : in_unit_ - 1), in_unit_);
  }
  // Runs never share a unit, and each stride keeps the source's remainder.
  elements_ = run_length(kSource) + (aligned_[kSource] ? 0 : in_unit_ - 1);
  const Dims starts = box_.run_starts(kSource);
  for (int i = starts.size() - 1; i >= 0; --i) {
    int64_t& stride = strides_[starts[i]];
    stride = elements_ + ((stride - elements_) & (in_unit_ - 1));
    elements_ = stride * box_.extents[starts[i]];
  }
  for (int axis = 0, bit = 0; axis < space_.rank(); ++axis) {
    if (box_.extents[axis] == 1 ||
        (space_.shape[axis] % box_.extents[axis] == 0 && !limits.ragged_axes.contains(axis)))
      continue;
    fields_[axis] = int64_t{1} << bit;
    bit += log2_of(power_above(box_.extents[axis]));
    spare_bits_ |= int64_t{1} << bit++;
  }
}

int64_t BoxLayout::units_needed() const {
  const auto of_side = [&](int side) {
    return box_.extents.product() / run_length(side) * units_[side];
  };
  return std::max({ceil_div(elements_, in_unit_), of_side(kSource), of_side(kTarget)});
}

// Whether every run on that side starts and ends at the edge of a unit.
bool BoxLayout::is_aligned(int side) const {
  const Box::Run& run = box_.runs[side];
  int64_t bits = run.length | space_.shape.select(run.axes).product();
  for (const CopyProblem::Part& part : problem_.parts)
    bits |= part.offsets[side] |
            (problem_.pads && side == kTarget ? 0 : part.shape.select(run.axes).product());
  for (int axis = 0; axis < space_.rank(); ++axis)
    bits |= run.axes.contains(axis) || space_.shape[axis] == 1 ? 0 : space_.strides[side][axis];
  return bits % in_unit_ == 0;
}

// Over these axes of the box: the side's offset, the place in workgroup memory, and the
// coordinates.
Space BoxLayout::walk(int side, const Dims& axes) const {
  return Space{box_.extents, {space_.strides[side], strides_, fields_}}.select(axes).merged();
}

BoxLayout::Tables BoxLayout::tables(int64_t units, int64_t workgroups) const {
  Tables tables{};
  for (const int side : {kSource, kTarget})
    tables.arguments.sides[side] = append_runs(side, units, tables.words);
  tables.arguments.first_position = std::ssize(tables.words) / position_entry_words(in_unit_);
  append_positions(tables.words);
  append_records(workgroups, tables);
  tables.arguments.spare_bits = spare_bits_;
  tables.arguments.swizzle_shift = best_swizzle();
  return tables;
}

BoxArguments::Side BoxLayout::append_runs(int side, int64_t units,
                                          std::vector<uint32_t>& words) const {
  const int shift = log2_of(power_above(units * units_[side]));
  const BoxArguments::Side result{units_[side], ceil_div(int64_t{1} << shift, units_[side]), shift,
                                  std::ssize(words) / kVec4};
  const Space runs = walk(side, box_.run_starts(side));
  for (int64_t run = 0; run < runs.count(); ++run)
    append(words, runs.offset(0, run), runs.offset(0, run) >> kWordBits, runs.offset(1, run),
           runs.offset(2, run));
  for (int64_t run = runs.count(); run < ceil_div(units, units_[side]); ++run)
    append(words, 0, 0, 0, kPaddingMark);
  return result;
}

void BoxLayout::append_positions(std::vector<uint32_t>& words) const {
  const Space run = walk(kTarget, box_.runs[kTarget].axes);
  for (int skew = 0; skew < (aligned_[kTarget] ? 1 : in_unit_); ++skew) {
    for (int64_t i = 0; i < units_[kTarget] * in_unit_; ++i) {
      const auto place =
          static_cast<uint32_t>(run.offset(1, std::clamp<int64_t>(i - skew, 0, run.count() - 1)));
      if (in_unit_ > 1 && i % 2 == 1) {
        words.back() |= place << kPositionBits;
      } else {
        words.push_back(place);
      }
    }
  }
  words.resize(round_up(std::ssize(words), kVec4));
}

// For what the box at `corner` holds of `shape`. Both are zero if that is nothing.
std::array<uint32_t, 2> BoxLayout::limits_and_length(int side, const Dims& corner,
                                                     const Dims& shape) const {
  const Dims& run_axes = box_.runs[side].axes;
  int64_t limits = spare_bits_;
  int64_t length = run_length(side);
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int64_t present = std::min(shape[axis] - corner[axis], box_.extents[axis]);
    if (present <= 0) return {};
    limits += (present - 1) * fields_[axis];
    if (present < box_.extents[axis] && !run_axes.empty() && run_axes[0] == axis)
      length = length / box_.extents[axis] * present;
  }
  return {static_cast<uint32_t>(limits), static_cast<uint32_t>(length)};
}

// The axes along which each side's runs go on come last, so that both sides' neighbours come soon.
Dims BoxLayout::visiting_order() const {
  Dims order = Dims::iota(space_.rank());
  const auto urgency = [&](int64_t axis) {
    const auto continues = [&](const Box::Run& run) {
      return !run.axes.empty() && run.axes[0] == axis;
    };
    return std::ranges::any_of(box_.runs, continues)
               ? 1.0 / static_cast<double>(ceil_div(space_.shape[axis], box_.extents[axis]))
               : 0;
  };
  std::ranges::stable_sort(order, {}, urgency);
  return order;
}

// A workgroup takes boxes that are alike: cut the same way, and with the same skews.
void BoxLayout::append_records(int64_t workgroups, Tables& tables) const {
  const auto covered = [&](const CopyProblem::Part& part) -> const Dims& {
    return problem_.pads ? space_.shape : part.shape;
  };
  int64_t elements = 0;
  for (const CopyProblem::Part& part : problem_.parts) elements += covered(part).product();
  const int64_t in_record =
      std::clamp<int64_t>(elements / box_.extents.product() / workgroups, 1, kMaxBoxesInRecord);
  std::vector<uint32_t>& words = tables.words;
  tables.arguments.first_record = std::ssize(words) / kVec4;
  tables.arguments.record_length = kRecordHeader + in_record;

  std::map<std::array<uint32_t, 5>, std::vector<std::array<int64_t, 2>>> window;
  int64_t in_window = 0;
  const Dims order = visiting_order();
  const auto flush = [&] {
    for (const auto& [kind, boxes] : window) {
      const int64_t records = ceil_div(std::ssize(boxes), in_record);
      for (int64_t first = 0; first < records; ++first, ++tables.workgroups) {
        append(words, kind[0], kind[1], kind[2], kind[3],
               ceil_div(std::ssize(boxes) - first, records), 0, 0, 0);
        for (int64_t i = first; i < std::ssize(boxes); i += records)
          append(words, boxes[i][0], boxes[i][0] >> kWordBits, boxes[i][1],
                 boxes[i][1] >> kWordBits);
        words.resize(kVec4 * (tables.arguments.first_record +
                              (tables.workgroups + 1) * tables.arguments.record_length));
      }
    }
    window.clear();
    in_window = 0;
  };
  for (const CopyProblem::Part& part : problem_.parts) {
    const Dims& shape = covered(part);
    Dims corner = Dims::filled(shape.size(), 0);
    for (int carry = shape.product() > 0 ? 0 : -1; carry >= 0;) {
      std::array<int64_t, 2> offsets = part.offsets;
      for (int i = 0; i < shape.size(); ++i) {
        for (const int side : {kSource, kTarget})
          offsets[side] += corner[i] * space_.strides[side][i];
      }
      const auto source = limits_and_length(kSource, corner, part.shape);
      const auto target = limits_and_length(kTarget, corner, shape);
      if (source[1] == 0) offsets[kSource] = problem_.offsets[kSource] / in_unit_ * in_unit_;
      const auto skews = static_cast<uint32_t>(offsets[kSource] % in_unit_ * kWordBytes +
                                               offsets[kTarget] % in_unit_);
      window[{source[0], target[0], source[1], target[1], skews}].push_back(offsets);
      if (++in_window == kRecordsInWindow * in_record) flush();
      for (carry = order.size() - 1; carry >= 0; --carry) {
        const int64_t axis = order[carry];
        corner[axis] += box_.extents[axis];
        if (corner[axis] < shape[axis]) break;
        corner[axis] = 0;
      }
    }
  }
  flush();
}

// Which higher bits of a place to mix into its bank, found by trying each on the first threads.
int BoxLayout::best_swizzle() const {
  constexpr int kNoSwizzle = 16;
  constexpr int64_t kGroupsTried = 4;
  const int banks = kBankBytes / unit_bytes(problem_.bytes);
  const Space order = walk(kTarget, box_.run_starts(kTarget) + box_.runs[kTarget].axes);
  std::array<int, kNoSwizzle + 1> conflicts{};
  for (int64_t group = 0; group < kGroupsTried; ++group) {
    std::vector<int64_t> places(banks);
    for (int thread = 0; thread < banks; ++thread)
      places[thread] =
          order.offset(1, (group * banks + thread) * in_unit_ % order.count()) / in_unit_;
    std::ranges::sort(places);
    places.erase(std::ranges::unique(places).begin(), places.end());
    for (int shift = log2_of(banks); shift <= kNoSwizzle; ++shift) {
      std::array<int, kBankBytes / kWordBytes> wanted{};
      for (const int64_t place : places) ++wanted[(place ^ (place >> shift)) % banks];
      conflicts[shift] += std::ranges::max(wanted);
    }
  }
  return static_cast<int>(std::min_element(conflicts.begin() + log2_of(banks), conflicts.end()) -
                          conflicts.begin());
}

}  // namespace tilewright::gpu
