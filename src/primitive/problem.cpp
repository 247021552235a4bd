#include "primitive/problem.h"

#include <cstdlib>
#include <limits>

#include "core/arithmetic.h"

namespace tilewright {

namespace {

Space space_of(const Dims& shape, const std::vector<Operand>& operands) {
  Space space{shape, {}};
  space.strides.reserve(operands.size());
  for (const Operand& operand : operands) space.strides.push_back(operand.layout.strides);
  return space;
}

// The prologue operand with the most distinct elements, whose layout decides the walk.
int leading_operand(const Step& step) {
  int leader = 0;
  int64_t most = 0;
  for (int i = 0; const Operand& operand : step.prologue.operands) {
    int64_t distinct = 1;
    for (int axis = 0; axis < operand.layout.rank(); ++axis) {
      if (operand.layout.strides[axis] != 0) distinct *= operand.layout.shape[axis];
    }
    if (distinct > most) std::tie(leader, most) = std::pair(i, distinct);
    ++i;
  }
  return leader;
}

}  // namespace

std::vector<Operand> operands_of(const Step& step) {
  std::vector<Operand> operands;
  operands.reserve(step.input_count() + 1);
  for_each_input(step, [&](const Operand& operand) { operands.push_back(operand); });
  operands.push_back(step.output);
  return operands;
}

MapProblem::MapProblem(const Step& step)
    : operands(operands_of(step)), space(space_of(step.output.layout.shape, operands)) {
  if (const auto* scatter = std::get_if<Scatter>(&step.primitive)) {
    space.shape = step.inputs[0].layout.shape;
    space.strides.back()[scatter->axis] = 0;
  }
  space = space.select(step.output.layout.memory_order()).merged();
}

CopyProblem::CopyProblem(const Step& step, int max_bytes)
    : bytes(size_of(step.output.dtype)),
      space(MapProblem(step).space),
      offsets{step.inputs[0].layout.offset, step.output.layout.offset} {
  if (std::get<Copy>(step.primitive).regions.empty()) {
    widen(max_bytes);
    parts = {{offsets, space.shape}};
  } else {
    take_regions(step);
  }
}

void CopyProblem::take_regions(const Step& step) {
  const auto& copy = std::get<Copy>(step.primitive);
  pads = copy.pads;
  Space all = space_of(step.output.layout.shape, operands_of(step));
  const Dims sample = Dims::iota(all.rank()).slice(1, all.rank());
  const Dims order = falling_order(all.strides[kTarget].select(sample));
  space = all.select(sample).select(order);
  if (!pads) space.shape = Dims::filled(space.rank(), 1);
  for (int64_t i = 0; const Copy::Region& region : copy.regions) {
    parts.push_back({{offsets[kSource] + i * all.strides[kSource][0] + region.start,
                      offsets[kTarget] + i * all.strides[kTarget][0]},
                     region.shape.select(order)});
    for (int axis = 0; axis < space.rank(); ++axis)
      space.shape[axis] = std::max(space.shape[axis], parts.back().shape[axis]);
    ++i;
  }
}

Dims CopyProblem::ragged_axes() const {
  Dims axes;
  for (int axis = 0; axis < space.rank(); ++axis) {
    if (std::ranges::any_of(
            parts, [&](const Part& part) { return part.shape[axis] != space.shape[axis]; }))
      axes.push_back(axis);
  }
  return axes;
}

void CopyProblem::widen(int max_bytes) {
  const int inner = space.rank() - 1;
  if (unit_axis(kSource) != inner || unit_axis(kTarget) != inner) return;
  int factor = alignment_of(space.shape[inner], std::max(max_bytes / bytes, 1));
  for (const int side : {kSource, kTarget}) {
    factor = alignment_of(offsets[side], factor);
    for (int axis = 0; axis < inner; ++axis)
      factor = alignment_of(space.strides[side][axis], factor);
  }
  bytes *= factor;
  space.shape[inner] /= factor;
  for (const int side : {kSource, kTarget}) {
    offsets[side] /= factor;
    for (int axis = 0; axis < inner; ++axis) space.strides[side][axis] /= factor;
  }
  space = space.merged();
}

int CopyProblem::unit_axis(int side) const {
  for (int axis = space.rank() - 1; axis >= 0; --axis) {
    if (space.strides[side][axis] == 1) return axis;
  }
  return -1;
}

RowProblem::RowProblem(const Step& step, std::optional<int> chosen_leader)
    : operands(operands_of(step)), leader(chosen_leader.value_or(leading_operand(step))) {
  const auto* reduce = std::get_if<Reduce>(&step.primitive);
  const Dims& axes = reduce ? reduce->axes : std::get<Normalise>(step.primitive).axes;
  Space all = space_of(reduce ? reduce->shape : step.output.layout.shape, operands);
  if (reduce) {
    for (int i = static_cast<int>(step.prologue.operands.size()); i < all.operands(); ++i) {
      for (const int64_t axis : axes) all.strides[i][axis] = 0;
    }
  }
  // Axes that the leader is broadcast along go outermost.
  Dims order_key = all.strides[leader];
  std::replace(order_key.begin(), order_key.end(), int64_t{0}, std::numeric_limits<int64_t>::max());
  Dims kept_axes;
  Dims reduced_axes;
  for (const int64_t axis : falling_order(order_key)) {
    if (all.shape[axis] == 1) continue;
    across = !axes.contains(axis);
    (across ? kept_axes : reduced_axes).push_back(axis);
  }
  kept = all.select(kept_axes).merged();
  reduced = all.select(reduced_axes).merged();
}

GemmProblem::GemmProblem(const Step& step)
    : operands(operands_of(step)),
      panel(step.is<Conv>() ? std::get<Conv>(step.primitive).panel
                            : std::get<Matmul>(step.primitive).panel) {
  const Layout& a = operands[kA].layout;
  const Layout& b = operands[kB].layout;
  const int rank = step.output.layout.rank();
  Space all = space_of(step.output.layout.shape, operands);
  k = b.shape[b.rank() - 2];
  k_strides = {a.strides.back(), b.strides[b.rank() - 2]};

  if (const auto* conv = std::get_if<Conv>(&step.primitive)) {
    window = conv->window;
    group_channels = a.shape.back() / conv->groups;
    all.strides[kA] = all.strides[kB] = Dims::filled(rank, 0);
    is_planar = conv->is_planar;
    all.strides[kB].back() = is_planar ? int64_t{b.strides.back()} : 1;
    batch = n = all.pop_axis();
    n.shape[0] /= conv->groups;
    batch.shape[0] = conv->groups;
    for (Dims& strides : batch.strides) strides[0] *= n.shape[0];
    batch.strides[kA][0] = group_channels;
    m = all.merged();
    return;
  }

  all.strides[kA][rank - 1] = 0;
  all.strides[kB][rank - 2] = 0;
  n = all.pop_axis();
  Dims batch_axes;
  Dims m_axes;
  for (int axis = 0; axis < rank - 1; ++axis) {
    (all.strides[kB][axis] == 0 ? m_axes : batch_axes).push_back(axis);
  }
  batch = all.select(batch_axes).merged();
  m = all.select(m_axes).merged();
}

AttentionProblem::AttentionProblem(const Step& step)
    : operands(operands_of(step)),
      batch(space_of(step.output.layout.shape, operands)),
      keys(operands[kKeys].layout.shape[batch.rank() - 2]),
      head(operands[kKeys].layout.shape.back()),
      window(std::get<Attention>(step.primitive).window),
      has_ends(step.inputs.size() > kEnds),
      has_sinks(step.inputs.size() > kSinks) {
  columns = batch.pop_axis();
  rows = batch.pop_axis();
  batch = batch.merged();
}

LinearAttentionProblem::LinearAttentionProblem(const Step& step)
    : LinearAttention(std::get<LinearAttention>(step.primitive)),
      operands(operands_of(step)),
      batch(space_of(step.output.layout.shape, operands)),
      steps(operands[kKeys].layout.shape[batch.rank() - 2]),
      head(operands[kKeys].layout.shape.back()),
      has_rates(step.inputs.size() > kRates) {
  columns = batch.pop_axis();
  rows = batch.pop_axis();
  batch = batch.merged();
}

RecurrentProblem::RecurrentProblem(const Step& step)
    : Recurrent(std::get<Recurrent>(step.primitive)),
      strides(space_of({}, step.inputs).strides),
      steps(step.output.layout.shape[0] - kStateRows),
      directions(step.output.layout.shape[1]),
      batch(step.output.layout.shape[2]),
      units(step.output.layout.shape[3]),
      panels(ceil_div(units, kPanel)) {}

QuantisedProblem::QuantisedProblem(const Step& step)
    : QuantisedMatmul(std::get<QuantisedMatmul>(step.primitive)),
      operands(operands_of(step)),
      m(space_of(step.output.layout.shape, operands)),
      k(step.inputs[kScales].layout.shape[1] * block),
      has_zeros(step.inputs.size() - (tile_rows > 0) > kZeros),
      choices(static_cast<int>(step.inputs.size()) - 1),
      panels(ceil_div(step.output.layout.shape[1], kPanel)),
      matrices(step.inputs[kScales].layout.shape[0] / panels),
      is_plain_product(tile_rows == 0 && bits <= 8 && !epsilon && step.prologue.code.size() == 1) {
  for (size_t i = kWeights; i < step.inputs.size(); ++i) m.strides[i] = {0, 0};
  n = m.pop_axis();
}

IntegerProblem::IntegerProblem(const Step& step)
    : IntegerMatmul(std::get<IntegerMatmul>(step.primitive)),
      operands(operands_of(step)),
      m(space_of(step.output.layout.shape, operands)),
      k(step.inputs[kBytes].layout.shape.back() * window.size.product()) {
  for (const Input input : {kBytes, kRowZeros, kPanels}) {
    m.strides[input] = Dims::filled(m.rank(), 0);
    if (window.rank() == 0 && input != kPanels)
      m.strides[input][0] = operands[input].layout.strides[0];
  }
  n = m.pop_axis();
  m = m.merged();
}

WindowProblem::WindowProblem(const Step& step)
    : operands(operands_of(step)),
      multiplier(step.output.layout.shape.back() / step.inputs[0].layout.shape.back()) {
  const auto* pooling = std::get_if<Pool>(&step.primitive);
  window = pooling ? pooling->window : std::get<Conv>(step.primitive).window;
  if (pooling) pool = pooling->kind;
  Space all = space_of(step.output.layout.shape, operands);
  for (size_t i = 0; i < step.inputs.size(); ++i) all.strides[i] = Dims::filled(all.rank(), 0);
  channels = all.pop_axis();
  pixels = all.merged();
}

}  // namespace tilewright
