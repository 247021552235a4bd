#include "core/arithmetic.h"
#include "gpu/kernels/product.h"

namespace tilewright::gpu {

namespace {

constexpr int kLeft = ProductProblem::kLeft;

FactorForm form_of(const ProductProblem& problem, int factor) {
  const Operand& operand = problem.operands[factor];
  const int most = kVectorBytes / size_of(operand.dtype);
  if (factor == kLeft && problem.window)
    return {true, alignment_of(problem.group_channels | operand.layout.offset, most)};

  const Space& lines = factor == kLeft ? problem.rows : problem.columns;
  const Dims& strides = lines.strides[factor];
  const int64_t depth_stride = problem.depth_strides[factor];
  const bool along_depth = lines.count() == 1 || std::abs(depth_stride) < std::abs(strides.back());
  if ((along_depth ? depth_stride : strides.back()) != 1) return {along_depth, 1};
  int64_t bits = operand.layout.offset |
                 (along_depth ? problem.depth | strides.back() : lines.shape.back() | depth_stride);
  for (const int64_t stride : problem.batch.strides[factor] + strides.slice(0, strides.size() - 1))
    bits |= stride;
  return {along_depth, alignment_of(bits, most)};
}

}  // namespace

ProductForm::ProductForm(const Step& step, const ProductProblem& problem, const Tile& tile)
    : output_lanes(alignment_of(problem.columns.count(), 4)),
      signature(step,
                [&](int operand) {
                  return operand < 2 ? Access::vector
                                     : access_for(problem.operands[operand], operand, output_lanes,
                                                  problem.columns, {&problem.batch, &problem.rows});
                }),
      factors{form_of(problem, 0), form_of(problem, 1)},
      batch_rank(problem.batch.rank()),
      row_rank(problem.rows.rank()),
      window_rank(problem.window ? problem.window->rank() : 0),
      ragged_depth(problem.depth % tile.depth != 0) {}

ProductPart::ProductPart(Builder& k, const ProductForm& form, const Tile& tile,
                         const ProductArguments& arguments)
    : operands(k, form.signature, arguments.operands), k_(k), form_(form), arguments_(arguments) {
  split_ = k.workgroup();
  const auto take = [&](const int64_t& count) {
    const Val rest = split_;
    split_ = rest / k.argument(count);
    return rest - split_ * k.argument(count);
  };
  corner_[1] = take(arguments.column_tiles) * tile.columns;
  corner_[0] = take(arguments.row_tiles) * tile.rows;
  batch_.emplace(k, arguments.batch, form.batch_rank, take(arguments.batch.count));
  begin = split_ * k.argument(arguments.split_depth);
  end = min(begin + k.argument(arguments.split_depth), k.argument(arguments.depth));
}

WindowPlace ProductPart::line(int factor, Val in_tile, int lanes) const {
  const SpaceArguments& lines = factor == kLeft ? arguments_.rows : arguments_.columns;
  const Val number = min(corner_[factor] + in_tile, k_.argument(lines.count) - lanes);
  WindowPlace place =
      factor == kLeft && form_.window_rank > 0
          ? WindowPlace::of_pixel(k_, arguments_.window, form_.window_rank, number)
          : WindowPlace{
                {}, Point(k_, lines, factor == kLeft ? form_.row_rank : 1, number).offset(factor)};
  place.offset = place.offset + batch_->offset(factor);
  return place;
}

std::vector<ProductPart::Address> ProductPart::addresses(int factor,
                                                         std::span<const WindowPlace> lines,
                                                         Val depth) const {
  const Val exists = form_.ragged_depth ? depth < end : 1;
  depth = select(exists, depth, 0);
  WindowPlace tap{{}, depth * k_.argument(arguments_.depth_strides[factor])};
  if (factor == kLeft && form_.window_rank > 0) {
    const Val channels = k_.argument(arguments_.group_channels);
    const Val number = depth / channels;
    tap = WindowPlace::of_tap(
        k_, arguments_.window,
        window_sizes(k_, arguments_.window, Dims::filled(form_.window_rank, 0)), number);
    tap.offset = tap.offset + (depth - number * channels);
  }
  std::vector<Address> result;
  for (const WindowPlace& line : lines) {
    const Val covered = line.covers(k_, arguments_.window, tap);
    result.push_back({select(covered, line.offset + tap.offset, 0), exists && covered});
  }
  return result;
}

void ProductPart::finish(Val row, Val column, const Vals& sums) const {
  row = corner_[0] + row;
  const Point row_point(k_, arguments_.rows, form_.row_rank, row);
  for (int first = 0; first < 4; first += form_.output_lanes) {
    const Val place = corner_[1] + column + first;
    k_.when(
        row < k_.argument(arguments_.rows.count) && place < k_.argument(arguments_.columns.count),
        [&] {
          const Point column_point(k_, arguments_.columns, 1, place);
          const auto offsets = [&](int operand, int lane) {
            return batch_->offset(operand) + split_ * k_.argument(arguments_.split_stride) +
                   row_point.offset(operand) + column_point.offset(operand, lane);
          };
          operands.finish(offsets,
                          Vals(sums.begin() + first, sums.begin() + first + form_.output_lanes));
        });
  }
}

}  // namespace tilewright::gpu
