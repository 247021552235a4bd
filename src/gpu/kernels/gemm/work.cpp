// The addressing of the GEMM kernels: which tile of C a workgroup owns, where an element of A or B
// lies (for a convolution, by im2col), and where a result goes.
#include "core/arithmetic.h"
#include "gpu/kernels/gemm/gemm.h"

namespace tilewright::gpu {

using enum GemmProblem::Input;

namespace {

constexpr int kRowZeros = kB + 1;

MatrixLayout layout_of(const GemmProblem& problem, GemmProblem::Input input) {
  const Operand& operand = problem.operands[input];
  const int most = kVectorBytes / size_of(operand.dtype);
  if (input == kA && problem.is_planar) return {.is_k_major = false, .lanes = 1};
  if (input == kA && problem.window)
    return {.is_k_major = true,
            .lanes = alignment_of(problem.group_channels | operand.layout.offset, most)};

  const Space& lines = input == kA ? problem.m : problem.n;
  const Dims& strides = lines.strides[input];
  const int64_t k_stride = problem.k_strides[input];
  const bool is_k_major = lines.count() == 1 || std::abs(k_stride) < std::abs(strides.back());
  if ((is_k_major ? k_stride : strides.back()) != 1 || is_ragged(operand)) return {is_k_major, 1};
  int64_t bits = operand.layout.offset |
                 (is_k_major ? problem.k | strides.back() : lines.shape.back() | k_stride);
  for (const int64_t stride : problem.batch.strides[input] + strides.slice(0, strides.size() - 1))
    bits |= stride;
  return {is_k_major, alignment_of(bits, most)};
}

}  // namespace

GemmForm::GemmForm(const Step& step, const GemmProblem& problem, const GemmTile& tile,
                   Packing weights, const Capabilities& device)
    : packing(weights),
      output_lanes(is_ragged(step.output) ? 1 : alignment_of(problem.n.count(), kVec4)),
      signature(step,
                [&](int operand) {
                  return operand <= kB
                             ? Access::vector
                             : access_for(problem.operands[operand], operand, output_lanes,
                                          problem.n, {&problem.batch, &problem.m});
                }),
      layouts{layout_of(problem, kA),
              packing.bits > 0 ? MatrixLayout{true, kVectorBytes} : layout_of(problem, kB)},
      batch_rank(problem.batch.rank()),
      m_rank(problem.m.rank()),
      window_rank(problem.window ? problem.window->rank() : 0),
      has_partial_k_tile(problem.k % tile.k != 0 || is_open_from_end(problem.operands[kA], 1)),
      has_byte_dots(packing.is_integer && device.byte_dots),
      is_planar(problem.is_planar) {}

// Workgroups are numbered row-major over [split, batch, M tile, N tile].
GemmWork::GemmWork(Builder& kernel, const GemmForm& problem, const GemmTile& tile,
                   const GemmArguments& args)
    : form(problem), operands(kernel, form.signature, args.operands), kernel_(kernel), args_(args) {
  Val outer = kernel.workgroup();
  const auto next_coordinate = [&](const int64_t& size) {
    const Val index = outer;
    outer = index / kernel.argument(size);
    return index - outer * kernel.argument(size);
  };
  first_line_[kB] = next_coordinate(args.n_tiles) * tile.n;
  first_line_[kA] = next_coordinate(args.m_tiles) * tile.m;
  batch_.emplace(kernel, args.batch, form.batch_rank, next_coordinate(args.batch.count));
  split_ = outer;
  k_begin = split_ * kernel.argument(args.split_k);
  k_end = min(k_begin + kernel.argument(args.split_k), kernel.argument(args.k));
  if (form.packing.is_integer && form.window_rank > 0)
    padding_ = operands.read(kRowZeros, Val(0), 1)[0] * kEachByte;
}

WindowPlace GemmWork::line(GemmProblem::Input input, Val in_tile, int lanes) const {
  const SpaceArguments& lines = input == kA ? args_.m : args_.n;
  const int rank = input == kA ? form.m_rank : 1;
  const Val number = min(first_line_[input] + in_tile, kernel_.argument(lines.count) - lanes);
  WindowPlace place = input == kA && form.window_rank > 0
                          ? WindowPlace::of_pixel(kernel_, args_.window, form.window_rank, number)
                          : WindowPlace{{}, Point(kernel_, lines, rank, number).offset(input)};
  place.offset = place.offset + batch_->offset(input);
  return place;
}

std::vector<GemmWork::Address> GemmWork::addresses(GemmProblem::Input input,
                                                   std::span<const WindowPlace> lines,
                                                   Val k) const {
  const Val exists = form.has_partial_k_tile ? k < k_end : 1;
  k = select(exists, k, 0);
  WindowPlace tap{{}, k * kernel_.argument(args_.k_strides[input])};
  if (input == kA && form.window_rank > 0) {
    // In im2col, K runs row-major over [tap of the window, channel], or the reverse if it is
    // planar.
    const Val outer = k / kernel_.argument(args_.inner_k);
    const Val inner = k - outer * kernel_.argument(args_.inner_k);
    tap =
        WindowPlace::of_tap(kernel_, args_.window,
                            window_sizes(kernel_, args_.window, Dims::filled(form.window_rank, 0)),
                            form.is_planar ? inner : outer);
    tap.offset =
        tap.offset + (form.is_planar ? outer * kernel_.argument(args_.k_strides[kA]) : inner);
  }
  Val padding = form.packing.is_integer ? kByteBias * kEachByte : 0;
  if (!padding_.is_known()) padding = select(exists, padding_, padding);
  std::vector<Address> result;
  for (const WindowPlace& line : lines) {
    const Val in_image = line.covers(kernel_, args_.window, tap);
    result.push_back({.offset = select(in_image, line.offset + tap.offset, 0),
                      .inside = exists && in_image,
                      .padding = padding});
  }
  return result;
}

PanelColumns GemmWork::packed_columns(Val in_tile) const {
  const Val n = first_line_[kB] + in_tile;
  return {.panel = select(n < kernel_.argument(args_.n.count), n / QuantisedMatmul::kPanel, 0),
          .n = n};
}

PackedRun GemmWork::packed_run(const PanelColumns& columns, Val k, int count) const {
  const int bits = form.packing.bits;
  const int in_word = form.packing.weights_in_word();
  const Val exists = form.has_partial_k_tile ? k < k_end : 1;
  k = select(exists, k, 0);
  const Val k_size = kernel_.argument(args_.k);
  const Val block_shift = kernel_.argument(args_.block_shift);
  const Val block = columns.offset(k >> block_shift, k_size >> block_shift);
  Vals words;
  for (int word = 0; word * in_word < count; ++word)
    std::ranges::copy(
        operands.read(kB, columns.offset(k / in_word + word, k_size / in_word), kVec4),
        std::back_inserter(words));
  return {.bits = bits,
          .words = words,
          .shift = count < in_word ? convert(k % in_word * bits, DType::u32) : 0,
          .scales = operands.read(kB + 1, block, kVec4),
          .zeros = form.packing.has_zeros ? operands.read(kB + 2, block, kVec4) : Vals(),
          .inside = exists};
}

Val GemmWork::quad_rows() const {
  return (kernel_.argument(args_.k) + (kQuads - 1)) / int64_t{kQuads};
}

Vals GemmWork::quads(const PanelColumns& columns, Val k) const {
  const Val exists = form.has_partial_k_tile ? k < k_end : 1;
  // Past the end A is zeros, so any words will do.
  return operands.read_words(kB,
                             columns.offset(select(exists, k, 0) / int64_t{kQuads},
                                            quad_rows() + int64_t{IntegerMatmul::kTerms}),
                             kVec4);
}

Vals GemmWork::terms(Val in_tile, IntegerMatmul::Term term) const {
  return operands.read(kB,
                       packed_columns(in_tile).offset(quad_rows() + int64_t{term},
                                                      quad_rows() + int64_t{IntegerMatmul::kTerms}),
                       kVec4);
}

GemmWork::Target GemmWork::target(Val m, Val n) const {
  const Val rows = kernel_.argument(args_.m.count);
  const Val columns = kernel_.argument(args_.n.count);
  m = first_line_[kA] + m;
  // Places past an edge read the last.
  const Point row(kernel_, args_.m, form.m_rank, min(m, rows - 1));
  Target target;
  if (form.packing.is_integer) {
    // So far A has lost its bias, and not its zero point. The first split makes that up.
    const Val zero = convert(operands.read(kRowZeros, row.offset(kRowZeros), 1)[0], DType::i32);
    target.zero_rest = select(equal(split_, 0), kByteBias - zero, 0);
    target.column_sums = terms(n, IntegerMatmul::kSum);
  }
  for (int first = 0; first < kVec4; first += form.output_lanes) {
    const Val place = first_line_[kB] + n + first;
    const Point column(kernel_, args_.n, 1, min(place, columns - form.output_lanes));
    const auto offsets = [this, row, column](int operand, int lane) {
      return batch_->offset(operand) + split_ * kernel_.argument(args_.split_stride) +
             row.offset(operand) + column.offset(operand, lane);
    };
    target.parts.push_back({m < rows && place < columns, offsets,
                            operands.epilogue_inputs(offsets, form.output_lanes)});
  }
  return target;
}

void GemmWork::store(const Target& target, Vals sums) const {
  for (size_t lane = 0; lane < target.column_sums.size(); ++lane)
    sums[lane] = sums[lane] + target.zero_rest * target.column_sums[lane];
  for (int first = 0; const Target::Part& part : target.parts) {
    kernel_.when(part.exists, [&] {
      operands.finish(part.offsets, part_of(sums, first, form.output_lanes), part.inputs);
    });
    first += form.output_lanes;
  }
}

}  // namespace tilewright::gpu
