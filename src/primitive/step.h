// The primitives: all that a back end has to compute. A step is one of them with its operands.
//
// Steps reach a back end already checked. The output has at least one element and overlaps no
// input, and each formula's operands are broadcast to the shape that the formula runs over.
#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "primitive/formula.h"

namespace tilewright {

// output = inputs[0], bit for bit, with any strides on either side.
struct Copy {
  // One sample's part of a copy whose first axis is a batch. The shapes leave out that axis.
  struct Region {
    int64_t start;  // Within the input's sample, in elements. In the output it is the origin.
    Dims shape;
    auto operator<=>(const Region&) const = default;
  };

  std::vector<Region> regions = {};  // If there are none, everything is copied.
  bool pads = false;                 // The output is zero outside the regions, and else untouched.
  auto operator<=>(const Copy&) const = default;
};

// output = epilogue.
struct Map {
  auto operator<=>(const Map&) const = default;
};

// output = epilogue(the prologue, reduced along `axes`). The output keeps those axes, at size 1.
struct Reduce {
  Op combine = Op::add;  // add, multiply, minimum or maximum.
  Sizes shape;           // Of the prologue. It is not empty.
  Dims axes;
  auto operator<=>(const Reduce&) const = default;
};

// output = epilogue(the prologue, normalised along `axes`), for floats.
struct Normalise {
  enum class Kind : uint8_t { softmax, layer, rms };
  // A row is held in registers. Longer ones are composed from reductions, which split them.
  static constexpr int64_t kMaxLength = 16384;

  Kind kind = Kind::softmax;
  Dims axes;
  uint64_t epsilon = 0;  // Its bits in the prologue's type.
  auto operator<=>(const Normalise&) const = default;
};

// output[..., m, n] = epilogue(inputs[0][..., m, k] times inputs[1][..., k, n]), for floats and
// k > 0. The leading axes are the same in all three.
struct Matmul {
  // If this is not 0, inputs[1] is one matrix of f32 or f16, stored as [n / panel, k, panel] and
  // padded with zeros.
  int64_t panel = 0;
  bool is_exact = false;  // Otherwise a GPU may multiply f16 in f16, and add short runs in it.
  auto operator<=>(const Matmul&) const = default;
};

// A window that slides over 1 to 3 spatial axes. Its tensors are [batch, spatial..., channels].
struct Window {
  static constexpr int kMaxRank = 3;
  Dims size, stride, dilation, pad_before, pad_after;

  int rank() const { return size.size(); }
  // How many positions fit along an axis of the input. Zero or less if the window is too large.
  Size positions(int axis, Size input_size, bool ceil_mode) const;
  auto operator<=>(const Window&) const = default;
};

// output = epilogue(inputs[0] convolved with inputs[1]), for floats. Both are row-major, and the
// weights are [window positions * channels in a group, output channels]. A depthwise one whose
// output has the channels of its input may have a prologue, as a pool may.
struct Conv {
  Window window;
  int64_t groups = 1;
  int64_t panel = 0;  // As for a matmul.
  // For a GPU, and one group: both inputs have any strides, and the channel is the outer index of
  // the weights' rows. So neither need be rearranged from [batch, channels, spatial...].
  bool is_planar = false;
  auto operator<=>(const Conv&) const = default;
};

// The transforms of Winograd's F(4×4, 3×3), in f32, for a convolution of one group whose window is
// 3 by 3 and has no gaps. The output pixels are
// cut into tiles of kTile by kTile, which are numbered row-major over [batch, down, across].
//
// Without `is_output`, output[kPoints, tile, channel] is the transform of inputs[0], the image.
// With it, inputs[2] is the product of that and the transformed weights, and the step gives what a
// Conv of its first two inputs does.
struct Winograd {
  static constexpr int kTile = 4, kSide = kTile + 2, kPoints = kSide * kSide;
  Window window;
  bool is_output = false;
  auto operator<=>(const Winograd&) const = default;
};

// output = epilogue(each window of inputs[0], reduced). The input is row-major, of floats; or of
// bytes, of which a prologue with no operands makes floats.
struct Pool {
  enum class Kind : uint8_t { maximum, mean, mean_with_padding };
  Kind kind = Kind::maximum;
  Window window;
  auto operator<=>(const Pool&) const = default;
};

// output[a, i, b] = inputs[0][a, inputs[1][i], b], all row-major, with i32 or i64 indices.
// A negative index counts from the end. One still out of range is clamped; the graph reports it.
struct Gather {
  auto operator<=>(const Gather&) const = default;
};

// The epilogue runs over the shape of inputs[0], which holds i32 positions along `axis`. Each value
// goes to its own place in the output but for that position, or nowhere if that is out of range. No
// two go to one place, and the rest of the output is untouched.
struct Scatter {
  int axis = 0;
  auto operator<=>(const Scatter&) const = default;
};

// output[a, i, b] = inputs[0][a, 0 to i, b], reduced. The input has a compute type, and the output
// is row-major.
struct Scan {
  Op combine = Op::add;  // add or multiply.
  auto operator<=>(const Scan&) const = default;
};

// Each row of the output, of i32, lists the positions in that row of inputs[0], of u32 or u64, by
// rising value and then position. Both are row-major matrices.
struct Sort {
  auto operator<=>(const Sort&) const = default;
};

// Takes the first inputs[1][row] boxes of inputs[0][row] in order, and keeps each that overlaps no
// box kept before by more than the threshold. A box is four f32: its least corner, then its
// greatest. output[row, box], a u32, is 1 for those kept and else 0. All are row-major.
struct Suppress {
  int64_t most = 0;        // Kept in a row.
  uint64_t threshold = 0;  // The bits of an f32: a share of the two boxes' union.
  auto operator<=>(const Suppress&) const = default;
};

// output[..., s, e] = epilogue(softmax(prologue(queries times keys)) times values), in f32. The
// inputs are queries [..., s, d], keys [..., t, d] and values [..., t, e], with the same leading
// axes. The prologue runs over
// [..., s, t]. A fourth input [..., s, 1] of i32, which may not fall with s, ends each query's keys
// early. A fifth of that shape, of f32, is a sink: one more score, which has no value.
struct Attention {
  static constexpr int64_t kMaxHead = 256;  // Of d and e.
  // What a query gives whose every key is masked. With ends, it is not NaN.
  enum class Masked : uint8_t { nan, zeros, zeros_for_any_nan } masked = Masked::nan;
  // If this is not 0, a query sees only so many keys before its end. The ends then rise by at most
  // one from a query to the next.
  int64_t window = 0;
  auto operator<=>(const Attention&) const = default;
};

// The recurrence of linear attention, in f32. The inputs are queries and keys [..., t, d], values
// [..., t, e], a state S [..., d, e] and gains [..., t, d], with the same leading axes. For each t:
//
//   S = gains[t] * S;  S += keys[t] ⊗ u;  output[t] = queries[t] S
//
// u is values[t]. Given a sixth input, rates [..., t, 1], it is the delta rule's
// rates[t] * (values[t] - keys[t] S). The output is row-major [..., t + states * d, e]: the rows
// above, and then S after each of the last `states` steps.
struct LinearAttention {
  static constexpr int64_t kMaxHead = 4096;  // Of d, since S is held in registers.
  int64_t states = 1;                        // From 1 to t.
  auto operator<=>(const LinearAttention&) const = default;
};

// output[m, n] = epilogue(prologue[m, k] times (weights[k, n] - zeros[k / block, n]) * scales[k /
// block, n]), in f32. The inputs are the weights, as u32 words that each hold neighbours in k from
// the low bits up; the scales, which a GPU also takes in f16; and the zeros, which are otherwise
// half of the weights' range. They are row-major [panel, k, kPanel]: the columns are cut into
// panels, and the last is padded.
struct QuantisedMatmul {
  static constexpr int64_t kPanel = 16;
  // Every workgroup computes the prologue anew, which only this many rows repay.
  static constexpr int64_t kFewRows = 4;

  int bits = 4;        // 2, 4 or 8; or 16 or 32, for floats, whose zero is 0.
  int64_t block = 32;  // A power of two that divides k, and at least 16.
  // Given its bits, each row is also divided by sqrt(epsilon + the mean square of that row of the
  // prologue's first operand).
  std::optional<uint64_t> epsilon = {};
  // If this is not 0, it is a grouped GEMM, as in a mixture of experts. The panels of several
  // matrices follow each other, and a last input, a row-major list of i32, picks one for each tile
  // of this many rows: 1, 4 or 8. A number past the last matrix picks zeros.
  int64_t tile_rows = 0;
  bool may_narrow =
      false;  // Each block of a row of the prologue may be rounded to multiples in i8.
  auto operator<=>(const QuantisedMatmul&) const = default;
};

// output[m, n] = epilogue((inputs[0][m, k] - inputs[1][m]) times (weights[k, n] - their zero[n])),
// in i32, for k > 0. The first two inputs are u8, and the first's rows are contiguous. The third is
// words [panel, row, kPanel]: the columns are cut into panels, and the last is padded. A word holds
// kQuad weights of i8, which are neighbours in k from the low bits up, or zeros past its end. A row
// for each Term follows those.
//
// With a window it is a convolution. The first input is then a row-major image, m and k are as for
// a Conv, and every row has the same zero, which is also the padding.
struct IntegerMatmul {
  static constexpr int64_t kPanel = 16;
  static constexpr int kQuad = 4;
  // Of a column: the sum of (weight - zero), the zero, and the sum of weight[2i] * weight[2i + 1].
  // If they are centred, the size of its largest weight takes the place of the zero. Only the CPU
  // reads that and the last.
  enum Term : uint8_t { kSum, kZero, kPairProducts, kTerms, kLargest = kZero };

  bool is_centred = false;  // The zero of every column is 0.
  Window window = {};
  auto operator<=>(const IntegerMatmul&) const = default;
};

// Dynamic quantisation of inputs[0], a row-major list of f32, to the u8 that span its range and 0.
// The output is words: the scale as an f32, the zero point, and from byte kHeader on the values.
struct Quantise {
  static constexpr int64_t kHeader = 16;
  auto operator<=>(const Quantise&) const = default;
};

// A recurrent layer, in f32 or f64. For each direction and each step, in its own order:
//
//   sums[gate] = hidden times weights[gate];  hidden, memory = update(sums, fed[step], ...)
//
// The inputs are fed [steps, batch, directions, gates * units]; the weights [directions, panel,
// units, gates, kPanel], whose columns are cut into panels; and extras [directions, kExtraCount,
// units]. Those are row-major. Then come the first hidden state and memory, [directions, batch,
// units], and each sample's number of steps, of i32. The output is row-major [steps + kStateRows,
// directions, batch, units]: the hidden states, with zeros past a sample's end; the last one; the
// last memory; and a spare row.
struct Recurrent {
  static constexpr int kMaxGates = 4, kExtraCount = 3, kStateRows = 3;
  static constexpr int64_t kPanel = 16;
  // The first variables of a cell, for one unit.
  enum Variable : uint8_t {
    kSums = 0,
    kFed = kMaxGates,
    kExtras = 2 * kMaxGates,
    kHidden = kExtras + kExtraCount,
    kMemory
  };

  // Formulas in order, whose operands' slots are variables.
  struct Cell {
    struct Stage {
      Formula formula;
      Operand target;
      auto operator<=>(const Stage&) const = default;
    };
    int variables = 0;
    std::vector<Stage> stages = {};
    std::vector<int> results = {};
    auto operator<=>(const Cell&) const = default;
  };

  int gates = 1;
  int reversed = 0;  // A bit for each direction.
  // If there is a reset, the last gate's sum is of its result in place of the hidden state.
  Cell update, reset = {};
  auto operator<=>(const Recurrent&) const = default;
};

using Primitive = std::variant<Copy, Map, Reduce, Normalise, Matmul, Conv, Pool, Gather, Scatter,
                               Scan, Sort, Suppress, Attention, QuantisedMatmul, IntegerMatmul,
                               LinearAttention, Recurrent, Quantise, Winograd>;

// WebGPU promises 8 buffers: these, the output, and one spare for a tensor that needs two bindings.
constexpr int kMaxInputs = 6;

struct Step {
  Primitive primitive;
  std::vector<Operand> inputs = {};
  Formula prologue = {};
  Formula epilogue = {};
  Operand output = {};

  template <class Kind>
  bool is() const {
    return std::holds_alternative<Kind>(primitive);
  }
  std::string_view name() const;
  bool uses(DType type) const;  // In memory, or in a formula.
  int input_count() const {
    return static_cast<int>(inputs.size() + prologue.operands.size() + epilogue.operands.size());
  }

  auto operator<=>(const Step&) const = default;
};

// Visits every operand that a step, const or not, reads.
template <class AnyStep, class Visitor>
void for_each_input(AnyStep& step, const Visitor& visit) {
  for (auto& operand : step.inputs) visit(operand);
  for (auto& operand : step.prologue.operands) visit(operand);
  for (auto& operand : step.epilogue.operands) visit(operand);
}

// Visits every size in a step, const or not, that may be open.
template <class AnyStep, class Visitor>
  requires std::same_as<const AnyStep, const Step>
void for_each_size(AnyStep& step, const Visitor& visit) {
  for_each_input(step, [&](auto& operand) { for_each_size(operand.layout, visit); });
  for_each_size(step.output.layout, visit);
  for (auto* formula : {&step.prologue, &step.epilogue})
    std::ranges::for_each(formula->sizes, visit);
  if (auto* reduce = std::get_if<Reduce>(&step.primitive))
    std::ranges::for_each(reduce->shape, visit);
}

// Puts a number in place of each open size.
void close_sizes(Step& step, const std::function<int64_t(Size)>& value_of);

// The value that leaves any other unchanged when they are combined.
Number identity_of(Op combine, DType type);

// Whether each output channel of a convolution reads a single input channel.
bool is_depthwise(const Step& conv);

// The same copy as a map, which reads the elements as unsigned integers and so keeps their bits.
Step copy_as_map(const Step& copy);

// A QuantisedMatmul whose prologue only reads A, as a matmul whose further inputs are the scales
// and the zeros. Those and B have no strides, since a kernel finds its own way in them.
Step packed_as_matmul(const Step& quantised);

// The same matmul as a sum over broadcast operands. It suits GEMV, which reuses little, and
// serves the types that have no tiled kernel.
Step matmul_as_reduce(const Step& matmul);

}  // namespace tilewright
