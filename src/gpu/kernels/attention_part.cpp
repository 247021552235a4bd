#include <limits>

#include "core/arithmetic.h"
#include "gpu/kernels/attention.h"

namespace tilewright::gpu {

using enum AttentionProblem::Input;

namespace {

// A finite start keeps a stretch of masked scores from subtracting one infinity from another.
Val least_score(Builder& k) {
  return k.literal(double{std::numeric_limits<float>::lowest()}, DType::f32);
}

// `offsets` takes an operand and a column.
void write_result(Builder& k, const Operands& operands, int width, int lanes,
                  Attention::Masked masked, Val quad, Vals sums, Val total,
                  const std::function<Val(int, Val)>& offsets) {
  const Val none =
      k.literal(masked == Attention::Masked::nan ? std::numeric_limits<double>::quiet_NaN() : 0.0,
                DType::f32);
  const Val has_none =
      masked == Attention::Masked::zeros_for_any_nan ? !(0 < total) : equal(total, 0);
  for (Val& sum : sums) sum = select(has_none, none, sum * (1 / total));
  for (int first = 0; first < 4; first += lanes) {
    const Val column = quad * 4 + first;
    k.when(column < width, [&] {
      operands.finish([&](int operand, int lane) { return offsets(operand, column + lane); },
                      Vals(sums.begin() + first, sums.begin() + first + lanes));
    });
  }
}

}  // namespace

AttentionForm::AttentionForm(const Step& step, const AttentionProblem& problem,
                             const Capabilities& device, bool splits)
    : widths{static_cast<int>(problem.head), static_cast<int>(problem.head),
             static_cast<int>(problem.columns.count())},
      output_lanes(splits ? 4 : alignment_of(widths[kValues], 4)),
      signature(step,
                [&](int operand) {
                  if (splits && operand == step.input_count()) return Access::vector;
                  if (operand <= kValues && widths[operand] % 4 != 0) return Access::scattered;
                  const bool is_single =
                      operand > kValues &&
                      operand < std::ssize(step.inputs) + std::ssize(step.prologue.operands);
                  const int lanes = operand <= kValues ? 4 : output_lanes;
                  return access_for(problem.operands[operand], operand, is_single ? 1 : lanes,
                                    problem.columns, {&problem.batch, &problem.rows});
                }),
      batch_rank(problem.batch.rank()),
      masked(std::get<Attention>(step.primitive).masked),
      has_ends(problem.has_ends),
      subgroups(device.subgroups),
      is_split(splits) {}

AttentionPart::AttentionPart(Builder& k, const AttentionForm& form, int rows,
                             const AttentionArguments& arguments)
    : k_(k),
      form_(form),
      arguments_(arguments),
      operands_(k, form.signature, arguments.operands),
      first_row_(k.workgroup() % k.argument(arguments.row_tiles) * rows),
      split_(form.is_split
                 ? k.workgroup() / k.argument(arguments.row_tiles) % k.argument(arguments.splits)
                 : 0),
      batch_number_(k.workgroup() / k.argument(arguments.row_tiles) /
                    (form.is_split ? k.argument(arguments.splits) : 1)),
      batch_(k, arguments.batch, form.batch_rank, batch_number_) {}

Val AttentionPart::begin() const {
  return convert(split_, DType::u32) * k_.argument(arguments_.split_keys, DType::u32);
}

Val AttentionPart::query_of(Val row) const {
  return min(first_row_ + row, k_.argument(arguments_.rows.count) - 1);
}

Val AttentionPart::offset(int operand, Val row, Val column) const {
  const bool is_contiguous =
      operand <= kValues && form_.signature.forms[operand].access == Access::vector;
  return batch_.offset(operand) + row * k_.argument(arguments_.rows.strides[operand][0]) +
         column * (is_contiguous ? 1 : k_.argument(arguments_.columns.strides[operand][0]));
}

Val AttentionPart::end_of(Val row) const {
  const Val keys = min(k_.argument(arguments_.keys, DType::u32),
                       begin() + k_.argument(arguments_.split_keys, DType::u32));
  if (!form_.has_ends) return keys;
  return min(to_words(max(operands_.read(kEnds, offset(kEnds, query_of(row), 0), 1)[0], 0))[0],
             keys);
}

Vals AttentionPart::read(int input, Val row, Val quad) const {
  const int width = form_.widths[input];
  if (form_.signature.forms[input].access == Access::vector)
    return operands_.read(input, offset(input, row, min(quad, width / 4 - 1) * 4), 4);
  Vals values;
  for (int lane = 0; lane < 4; ++lane) {
    const Val column = quad * 4 + lane;
    const Val value = operands_.read(input, offset(input, row, min(column, width - 1)), 1)[0];
    values.push_back(select(column < width, value, k_.literal(0.0, DType::f32)));
  }
  return values;
}

Vals AttentionPart::read_query(Val row, Val quad) const {
  return read(kQueries, query_of(row), quad);
}

Val AttentionPart::score(Val row, Val key, Val product) const {
  return operands_.prologue([&](int operand, int) { return offset(operand, query_of(row), key); },
                            Vals{product})[0];
}

void AttentionPart::finish(Val row, Val quad, const Vals& sums, Val peak, Val total) const {
  const Val query = first_row_ + row;
  k_.when(query < k_.argument(arguments_.rows.count), [&] {
    if (!form_.is_split) {
      write_result(k_, operands_, form_.widths[kValues], form_.output_lanes, form_.masked, quad,
                   sums, total,
                   [&](int operand, Val column) { return offset(operand, query, column); });
      return;
    }
    const int quads = form_.quads(kValues);
    const Val record = ((batch_number_ * k_.argument(arguments_.rows.count) + query) *
                            k_.argument(arguments_.splits) +
                        split_) *
                       (quads + 1);
    const auto store = [&](Val place, const Vals& values) {
      operands_.finish([&](int, int) { return (record + place) * 4; }, values);
    };
    k_.when(quad < quads, [&] { store(quad, sums); });
    k_.when(equal(quad, 0), [&] { store(quads, {peak, total, peak, total}); });
  });
}

void AttentionMerge::generate(Builder& k, const Arguments& arguments) const {
  const Operands operands(k, signature, arguments.operands);
  const int quads = (width + 3) / 4;
  const Val query = k.global_thread() / quads;
  const Val quad = k.global_thread() % quads;
  const Val rows = k.argument(arguments.rows.count);
  k.when(query < k.argument(arguments.batch.count) * rows, [&] {
    const RunningSoftmax softmax(k, 4);
    TeamFold alone(k, {kThreads, 1, false, 1, false});
    const Val first = query * k.argument(arguments.splits);
    k.loop(first, first + k.argument(arguments.splits), 1, [&](Val record) {
      const Vals scale = operands.read(0, (record * (quads + 1) + quads) * 4, 4);
      softmax.add(0, softmax.weigh(alone, {scale[0]}, {1}, scale[1])[0],
                  operands.read(0, (record * (quads + 1) + quad) * 4, 4));
    });
    const Point batch(k, arguments.batch, batch_rank, query / rows);
    const Point row(k, arguments.rows, 1, query % rows);
    write_result(k, operands, width, output_lanes, masked, quad, softmax.sums(0),
                 softmax.total(alone), [&](int operand, Val column) {
                   return batch.offset(operand) + row.offset(operand) +
                          Point(k, arguments.columns, 1, column).offset(operand);
                 });
  });
}

RunningSoftmax::RunningSoftmax(Builder& k, int sums)
    : k_(k), peak_(least_score(k)), total_(k.literal(0.0, DType::f32)) {
  for (int i = 0; i < sums; ++i) sums_.emplace_back(k.literal(0.0, DType::f32));
}

Vals RunningSoftmax::weigh(TeamFold& team, const Vals& scores, const Vals& inside,
                           Val count) const {
  Val peak = peak_.get();
  for (size_t i = 0; i < scores.size(); ++i)
    peak = larger(peak, select(inside[i], scores[i], least_score(k_)));
  peak = team({peak}, larger)[0];
  const Val decay = apply(Op::exp, peak_.get() - peak);
  peak_.set(peak);
  for (const Variable& sum : sums_) sum.set(sum.get() * decay);
  Vals weights;
  Val total = total_.get() * decay;
  for (size_t i = 0; i < scores.size(); ++i)
    total = total +
            weights.emplace_back(select(inside[i], apply(Op::exp, scores[i] - peak), 0)) * count;
  total_.set(total);
  return weights;
}

void RunningSoftmax::add(int quad, Val weight, const Vals& values) const {
  for (int lane = 0; lane < 4; ++lane) {
    const Variable& sum = sums_[4 * quad + lane];
    sum.set(multiply_add(weight, values[lane], sum.get()));
  }
}

Vals RunningSoftmax::sums(int quad) const {
  Vals values;
  for (int lane = 0; lane < 4; ++lane) values.push_back(sums_[4 * quad + lane].get());
  return values;
}

}  // namespace tilewright::gpu
