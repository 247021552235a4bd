// The addressing of the GEMM kernels: which tile of C a workgroup owns, where an element of A or B
// lies (for a convolution, by im2col), and where a result goes.
#include "core/arithmetic.h"
#include "gpu/kernels/gemm/gemm.h"

namespace tilewright::gpu {

using enum GemmProblem::Input;

namespace {

MatrixLayout layout_of(const GemmProblem& problem, GemmProblem::Input input) {
  const Operand& operand = problem.operands[input];
  const int most = kVectorBytes / size_of(operand.dtype);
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
                   Packing weights)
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
              packing.bits > 0 ? MatrixLayout{true, kVec4} : layout_of(problem, kB)},
      batch_rank(problem.batch.rank()),
      m_rank(problem.m.rank()),
      window_rank(problem.window ? problem.window->rank() : 0),
      has_partial_k_tile(problem.k % tile.k != 0 || is_open_from_end(problem.operands[kA], 1)) {}

// Workgroups are numbered row-major over [split, batch, M tile, N tile].
GemmWork::GemmWork(Builder& kernel, const GemmForm& form, const GemmTile& tile,
                   const GemmArguments& args)
    : operands(kernel, form.signature, args.operands), kernel_(kernel), form_(form), args_(args) {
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
}

WindowPlace GemmWork::line(GemmProblem::Input input, Val in_tile, int lanes) const {
  const SpaceArguments& lines = input == kA ? args_.m : args_.n;
  const int rank = input == kA ? form_.m_rank : 1;
  const Val number = min(first_line_[input] + in_tile, kernel_.argument(lines.count) - lanes);
  WindowPlace place = input == kA && form_.window_rank > 0
                          ? WindowPlace::of_pixel(kernel_, args_.window, form_.window_rank, number)
                          : WindowPlace{{}, Point(kernel_, lines, rank, number).offset(input)};
  place.offset = place.offset + batch_->offset(input);
  return place;
}

std::vector<GemmWork::Address> GemmWork::addresses(GemmProblem::Input input,
                                                   std::span<const WindowPlace> lines,
                                                   Val k) const {
  const Val exists = form_.has_partial_k_tile ? k < k_end : 1;
  k = select(exists, k, 0);
  WindowPlace tap{{}, k * kernel_.argument(args_.k_strides[input])};
  if (input == kA && form_.window_rank > 0) {
    // In im2col, K runs row-major over [tap of the window, channel].
    const Val channels = kernel_.argument(args_.group_channels);
    const Val number = k / channels;
    tap = WindowPlace::of_tap(
        kernel_, args_.window,
        window_sizes(kernel_, args_.window, Dims::filled(form_.window_rank, 0)), number);
    tap.offset = tap.offset + (k - number * channels);
  }
  std::vector<Address> result;
  for (const WindowPlace& line : lines) {
    const Val in_image = line.covers(kernel_, args_.window, tap);
    result.push_back(
        {.offset = select(in_image, line.offset + tap.offset, 0), .inside = exists && in_image});
  }
  return result;
}

PanelColumns GemmWork::packed_columns(Val in_tile) const {
  const Val n = first_line_[kB] + in_tile;
  return {.panel = select(n < kernel_.argument(args_.n.count), n / QuantisedMatmul::kPanel, 0),
          .n = n};
}

PackedRun GemmWork::packed_run(const PanelColumns& columns, Val k, int count) const {
  const auto [bits, has_zeros] = form_.packing;
  const int in_word = form_.packing.weights_in_word();
  const Val exists = form_.has_partial_k_tile ? k < k_end : 1;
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
          .zeros = has_zeros ? operands.read(kB + 2, block, kVec4) : Vals(),
          .inside = exists};
}

void GemmWork::store(Val m, Val n, const Vals& sums) const {
  m = first_line_[kA] + m;
  const Point row(kernel_, args_.m, form_.m_rank, m);
  for (int first = 0; first < kVec4; first += form_.output_lanes) {
    const Val place = first_line_[kB] + n + first;
    const Val exists =
        m < kernel_.argument(args_.m.count) && place < kernel_.argument(args_.n.count);
    kernel_.when(exists, [&] {
      const Point column(kernel_, args_.n, 1, place);
      const auto offsets = [&](int operand, int lane) {
        return batch_->offset(operand) + split_ * kernel_.argument(args_.split_stride) +
               row.offset(operand) + column.offset(operand, lane);
      };
      operands.finish(offsets, part_of(sums, first, form_.output_lanes));
    });
  }
}

}  // namespace tilewright::gpu
