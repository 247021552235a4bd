// The tables that drive the box transpose: how a box lies in workgroup memory, and where the boxes
// are.
//
// Threads move units of at least a word. A box lies in workgroup memory with every element at the
// same place in its word as in the source, so the source's words are stored as they come, whatever
// their alignment. Each word of the target is then gathered from its elements.
//
// The table has, in vectors of four words:
// - for each side, each run's offset (two words), its place in workgroup memory, and its
//   coordinates;
// - for each skew and each unit of a target run, the places of its elements, in 16 bits each;
// - for each workgroup, a record: both sides' limits and run lengths, the number of its boxes, and
//   then both sides' offsets (two words each) for every box.
#pragma once

#include "gpu/kernels/common/operands.h"
#include "primitive/box.h"

namespace tilewright::gpu {

constexpr int kBankBytes = 128;
constexpr int kRecordHeader = 2;  // In vectors.
constexpr int kPositionBits = 16;
// A workgroup works out its threads' places once, which costs as much as moving two boxes.
constexpr int64_t kMaxBoxesInRecord = 16;

constexpr int unit_bytes(int bytes) { return std::max(bytes, kWordBytes); }
// For the places of the elements of one unit of a target run.
constexpr int position_entry_words(int in_unit) {
  return std::max(in_unit * kPositionBits / kWordBits, 1);
}

struct BoxArguments {
  struct Side {
    int64_t units;         // In a run.
    int64_t magic, shift;  // Divide by `units`.
    int64_t first_run;
  };
  std::array<Side, 2> sides;
  // A run's coordinates on the axes that an edge may cut are packed in a word, each with a spare
  // bit above it. One subtraction from the limits then borrows from a spare bit if any is too
  // large.
  int64_t spare_bits;
  int64_t first_position, first_record, record_length, swizzle_shift;
};

class BoxLayout {
 public:
  // The largest box that takes at most `units`.
  static BoxLayout fit(const CopyProblem& problem, int64_t units);

  int64_t run_length(int side) const { return box_.runs[side].length; }
  // Whether no unit of the target is shared between runs.
  bool has_whole_units() const { return aligned_[kTarget]; }

  struct Tables {
    BoxArguments arguments;
    std::vector<uint32_t> words;
    int64_t workgroups;
  };
  // For workgroups that each have `units` in a box. There are at least about `workgroups` of them.
  Tables tables(int64_t units, int64_t workgroups) const;

 private:
  BoxLayout(const CopyProblem& problem, const BoxLimits& limits);

  int64_t units_needed() const;
  bool is_aligned(int side) const;
  Space walk(int side, const Dims& axes) const;
  BoxArguments::Side append_runs(int side, int64_t units, std::vector<uint32_t>& words) const;
  void append_positions(std::vector<uint32_t>& words) const;
  Dims visiting_order() const;
  void append_records(int64_t workgroups, Tables& tables) const;
  std::array<uint32_t, 2> limits_and_length(int side, const Dims& corner, const Dims& shape) const;
  int best_swizzle() const;

  const CopyProblem& problem_;
  const Space& space_;
  int in_unit_;
  Box box_;
  Dims strides_;  // In workgroup memory.
  Dims fields_;   // The lowest bit of each axis's coordinate, or 0.
  int64_t spare_bits_, elements_ = 0;
  std::array<bool, 2> aligned_{};
  std::array<int64_t, 2> units_{};
};

}  // namespace tilewright::gpu
