// The transposing kernels, which read and write whole runs of neighbours.
#pragma once

#include "gpu/kernels/common/elements.h"
#include "gpu/kernels/planner.h"
#include "primitive/problem.h"

namespace tilewright::gpu {

// What a thread holds of a tile or a box. This leaves room for several workgroups on a unit.
constexpr int kUsualThreadBytes = 2 * kVectorBytes;
constexpr int64_t kWholeWord = 0xFFFFFFFF;

// The word that starts so many bits, fewer than its own, into `low`.
inline Val funnel(Val low, Val high, Val bits) { return low >> bits | (high << 1) << (31 - bits); }
// Takes and gives the words of each row of a square of elements.
std::vector<Vals> transpose_in_registers(std::vector<Vals> rows, int bytes);

inline bool has_narrow_indices(const Step& copy) {
  return std::max({int64_t{copy.inputs[0].layout.end()}, int64_t{copy.output.layout.end()},
                   int64_t{copy.output.layout.count()}}) <= INT32_MAX;
}

// Square tiles of whole vectors, for a problem with two long, aligned, contiguous axes.
// Returns the share of the tiles' area that holds elements, or 0 if the problem does not suit them.
double tile_coverage(const CopyProblem& problem);
void offer_tiles(Planner& planner, const Step& step, const CopyProblem& problem);

// Tiles over flattened axes, of any alignment. The first offers the best, if it is likely to beat
// the boxes. The second offers the best few, whatever they are.
void offer_good_flat(Planner& planner, const Step& step, const CopyProblem& problem);
void offer_flats(Planner& planner, const Step& step, const CopyProblem& problem, int thread_bytes,
                 int count);

// Regions of images with a few channels of 8 or 16 bits, to planes.
void offer_deinterleave(Planner& planner, const Step& step, const CopyProblem& problem);

// Boxes of any shape and alignment, in which each of `threads` moves `items` words or elements.
void offer_boxes(Planner& planner, const Step& step, const CopyProblem& problem, int threads,
                 int items);

}  // namespace tilewright::gpu
