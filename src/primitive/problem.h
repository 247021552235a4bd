// Steps with their axes simplified, as every back end schedules them.
//
// In the spaces here, operands are numbered in the order of `operands`: the step's own inputs, the
// prologue's, the epilogue's, and last the output.
#pragma once

#include <vector>

#include "core/space.h"
#include "primitive/step.h"

namespace tilewright {

std::vector<Operand> operands_of(const Step& step);

// A map, a copy or a scatter, walked in the output's memory order. A scatter's output stays at
// position 0.
struct MapProblem {
  std::vector<Operand> operands;
  Space space;

  explicit MapProblem(const Step& step);
};

// The operands of a CopyProblem.
constexpr int kSource = 0;
constexpr int kTarget = 1;

// A copy in units of `bytes`: the widest power of two, up to `max_bytes`, that strides allow.
struct CopyProblem {
  int bytes;
  Space space;  // In the target's memory order.
  std::array<int64_t, 2> offsets;

  // What is copied, from the origin of `space`, which spans them all. Without regions, all of it.
  struct Part {
    std::array<int64_t, 2> offsets;
    Dims shape;
  };
  std::vector<Part> parts;
  bool pads = false;

  CopyProblem(const Step& step, int max_bytes);

  // The axis along which that side is contiguous, or -1.
  int unit_axis(int side) const;
  // Those along which some part is shorter than the space.
  Dims ragged_axes() const;

 private:
  void widen(int max_bytes);
  void take_regions(const Step& step);
};

// A reduction or a normalisation: `kept` numbers the rows, and `reduced` the elements of each.
struct RowProblem {
  std::vector<Operand> operands;
  Space kept, reduced;
  // Whether neighbours in memory belong to different rows, as in a sum over the first axis.
  bool across = false;
  int leader;  // The operand whose layout decides the walk: by default, the largest.

  explicit RowProblem(const Step& step, std::optional<int> chosen_leader = {});
};

// C[M, N] = A[M, K] B[K, N] for a batch of matrices: a matmul, or a convolution whose A is the
// im2col of its input. Axes that B is broadcast along count as M, so that such a batch becomes one
// tall GEMM.
struct GemmProblem {
  enum Input : uint8_t { kA, kB };
  std::vector<Operand> operands;
  Space batch, m, n;  // N has rank 1. A convolution's batch is its groups.
  int64_t k;
  std::array<int64_t, 2> k_strides{};
  // For a convolution, A's strides along M and K give way to the window.
  std::optional<Window> window;
  bool is_planar = false;
  int64_t group_channels = 0;
  int64_t panel;  // As in Matmul.

  explicit GemmProblem(const Step& step);
};

// Attention. Each operand has rows and columns of its own, whose strides `rows` and `columns` hold.
struct AttentionProblem {
  enum Input : uint8_t { kQueries, kKeys, kValues, kEnds, kSinks };
  std::vector<Operand> operands;
  Space batch, rows, columns;  // Of the output. The last two have rank 1.
  int64_t keys, head, window;
  bool has_ends, has_sinks;

  explicit AttentionProblem(const Step& step);
};

// Linear attention. As for attention, `rows` and `columns` hold each operand's own strides.
struct LinearAttentionProblem : LinearAttention {
  enum Input : uint8_t { kQueries, kKeys, kValues, kState, kGains, kRates };
  std::vector<Operand> operands;
  Space batch, rows, columns;
  int64_t steps, head;
  bool has_rates;

  explicit LinearAttentionProblem(const Step& step);
};

struct RecurrentProblem : Recurrent {
  enum Input : uint8_t {
    kFedTable,
    kGateWeights,
    kExtraTable,
    kFirstHidden,
    kFirstMemory,
    kLengths
  };
  std::vector<Dims> strides;  // By input.
  int64_t steps, directions, batch, units, panels;

  explicit RecurrentProblem(const Step& step);
  bool is_reversed(int64_t direction) const { return (reversed >> direction & 1) != 0; }
};

// A GEMM whose B is quantised. A is the prologue, whose operands have their strides along K in `n`.
struct QuantisedProblem : QuantisedMatmul {
  enum Input : uint8_t { kWeights, kScales, kZeros };
  std::vector<Operand> operands;
  Space m, n;  // Both have rank 1.
  int64_t k;
  bool has_zeros;
  int choices;               // The input that picks each tile's matrix, if it is grouped.
  int64_t panels, matrices;  // The first counts those of one matrix.

  bool is_plain_product;  // Of whole-number weights, with a prologue that only reads A.

  explicit QuantisedProblem(const Step& step);
};

// An integer GEMM. Its weights have no strides in these spaces.
struct IntegerProblem : IntegerMatmul {
  enum Input : uint8_t { kBytes, kRowZeros, kPanels };
  std::vector<Operand> operands;
  Space m, n;  // N has rank 1.
  int64_t k;

  explicit IntegerProblem(const Step& step);
};

// A pool or a depthwise convolution. The step's own inputs have no strides in these spaces.
struct WindowProblem {
  std::vector<Operand> operands;
  Space pixels, channels;  // Of the output. Channels have rank 1.
  Window window;
  std::optional<Pool::Kind> pool;
  int64_t multiplier;  // Output channels for each input channel.

  explicit WindowProblem(const Step& step);
};

}  // namespace tilewright
