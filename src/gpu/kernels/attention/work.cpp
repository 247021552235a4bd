// The addressing of the attention kernels: which head, queries and keys a workgroup owns, and where
// their rows and results lie.
#include <limits>

#include "core/arithmetic.h"
#include "gpu/kernels/attention/attention.h"

namespace tilewright::gpu {

using enum AttentionProblem::Input;

AttentionForm::AttentionForm(const Step& step, const AttentionProblem& problem,
                             const Capabilities& device, bool splits)
    : head_sizes{static_cast<int>(problem.head), static_cast<int>(problem.head),
                 static_cast<int>(problem.columns.count())},
      output_lanes(splits ? kVec4 : alignment_of(head_sizes[kValues], kVec4)),
      signature(step,
                [&](int operand) {
                  if (splits && operand == step.input_count()) return Access::vector;
                  if (operand <= kValues && head_sizes[operand] % kVec4 != 0)
                    return Access::scattered;
                  const bool is_single =
                      operand > kValues &&
                      operand < std::ssize(step.inputs) + std::ssize(step.prologue.operands);
                  const int lanes = operand <= kValues ? kVec4 : output_lanes;
                  return access_for(problem.operands[operand], operand, is_single ? 1 : lanes,
                                    problem.columns, {&problem.batch, &problem.rows});
                }),
      batch_rank(problem.batch.rank()),
      masked(std::get<Attention>(step.primitive).masked),
      has_ends(problem.has_ends),
      has_window(problem.window > 0),
      has_sinks(problem.has_sinks),
      subgroups(device.subgroups),
      is_split(splits) {}

bool AttentionForm::has_halves(int run) const {
  return std::ranges::all_of(std::array{kQueries, kKeys, kValues}, [&](int input) {
    return signature.forms[input] == Signature::Form{DType::f16, Access::vector} &&
           head_sizes[input] % run == 0;
  });
}

void SharedTile::prefetch(int vectors, const std::function<Vals(Val row, Val vector)>& read) {
  vectors_ = vectors;
  prefetched_.clear();
  for (int first = 0; first < rows_ * vectors; first += kernel_.threads()) {
    const Val piece = kernel_.thread() + first;
    prefetched_.emplace_back(piece, read(piece / vectors, piece % vectors));
  }
}

void SharedTile::commit() const {
  const int pieces = rows_ * vectors_;
  for (const auto& [piece, loaded] : prefetched_) {
    Vals cells = loaded;
    for (Val& cell : cells) cell = type_ == kPair ? from_words({&cell, 1}, kPair) : cell;
    kernel_.when(pieces % kernel_.threads() == 0 ? 1 : piece < pieces,
                 [&] { put(piece / vectors_, piece % vectors_, cells); });
  }
}

// Workgroups are numbered row-major over [batch, split, tile of queries].
AttentionWork::AttentionWork(Builder& kernel, const AttentionForm& form, int queries,
                             const AttentionArguments& args)
    : kernel_(kernel),
      form_(form),
      args_(args),
      operands_(kernel, form.signature, args.operands),
      first_row_(kernel.workgroup() % kernel.argument(args.query_tiles) * queries),
      split_(form.is_split ? kernel.workgroup() / kernel.argument(args.query_tiles) %
                                 kernel.argument(args.splits)
                           : 0),
      batch_number_(kernel.workgroup() / kernel.argument(args.query_tiles) /
                    (form.is_split ? kernel.argument(args.splits) : 1)),
      batch_(kernel, args.batch, form.batch_rank, batch_number_) {}

Val AttentionWork::first_key() const {
  return window_start(0) +
         convert(split_, DType::u32) * kernel_.argument(args_.split_keys, DType::u32);
}

Val AttentionWork::stated_end(Val query) const {
  return to_words(max(operands_.read(kEnds, offset(kEnds, row_of(query), 0), 1)[0], 0))[0];
}

Val AttentionWork::window_start(Val query) const {
  if (!form_.has_window) return 0;
  const Val window = kernel_.argument(args_.window, DType::u32);
  return max(stated_end(query), window) - window;
}

Val AttentionWork::row_of(Val query) const {
  return min(first_row_ + query, kernel_.argument(args_.rows.count) - 1);
}

Val AttentionWork::offset(int operand, Val row, Val column) const {
  const bool is_contiguous =
      operand <= kValues && form_.signature.forms[operand].access == Access::vector;
  return batch_.offset(operand) + row * kernel_.argument(args_.rows.strides[operand][0]) +
         column * (is_contiguous ? 1 : kernel_.argument(args_.columns.strides[operand][0]));
}

Val AttentionWork::end_key(Val query) const {
  const Val keys = min(kernel_.argument(args_.keys, DType::u32),
                       first_key() + kernel_.argument(args_.split_keys, DType::u32));
  return form_.has_ends ? min(stated_end(query), keys) : keys;
}

Vals AttentionWork::read(AttentionProblem::Input input, Val row, Val vec4) const {
  const int size = form_.head_sizes[input];
  if (form_.signature.forms[input].access == Access::vector)
    return operands_.read(input, offset(input, row, min(vec4, size / kVec4 - 1) * kVec4), kVec4);
  Vals values;
  for (int lane = 0; lane < kVec4; ++lane) {
    const Val column = vec4 * kVec4 + lane;
    const Val value = operands_.read(input, offset(input, row, min(column, size - 1)), 1)[0];
    values.push_back(select(column < size, value, kernel_.literal(0.0, DType::f32)));
  }
  return values;
}

Vals AttentionWork::read_query(Val query, Val vec4) const {
  return read(kQueries, row_of(query), vec4);
}

Vals AttentionWork::read_words(AttentionProblem::Input input, Val row, Val vector) const {
  const Val start = offset(input, input == kQueries ? row_of(row) : row, vector * kVectorHalves);
  Vals words = operands_.read_words(input, start, kVec4);
  std::ranges::copy(operands_.read_words(input, start + kVec4, kVec4), std::back_inserter(words));
  return words;
}

Val AttentionWork::score(Val query, Val key, Val dot) const {
  return operands_.prologue([&](int operand, int) { return offset(operand, row_of(query), key); },
                            Vals{dot})[0];
}

// The first split takes it in as one more score.
void AttentionWork::add_sink(Val query, Vals& acc, Val& max, Val& sum) const {
  const Val sink = operands_.read(kSinks, offset(kSinks, row_of(query), 0), 1)[0];
  const Val counts = equal(split_, 0);
  const Val new_max = larger(max, select(counts, sink, least_score(kernel_)));
  const Val rescale = apply(Op::exp, max - new_max);
  for (Val& value : acc) value = value * rescale;
  sum = sum * rescale +
        select(counts, apply(Op::exp, sink - new_max), kernel_.literal(0.0, DType::f32));
  max = new_max;
}

void AttentionWork::store(Val query, Val vec4, Vals acc, Val max, Val sum) const {
  if (form_.has_sinks) add_sink(query, acc, max, sum);
  const Val row = first_row_ + query;
  kernel_.when(row < kernel_.argument(args_.rows.count), [&] {
    if (!form_.is_split) {
      const AttentionOutput output{form_.head_sizes[kValues], form_.output_lanes, form_.masked};
      output.store(kernel_, operands_, vec4, acc, sum,
                   [&](int operand, Val column) { return offset(operand, row, column); });
      return;
    }
    // split_kv.cpp describes the records.
    const int vec4s = form_.vec4s(kValues);
    const Val record = ((batch_number_ * kernel_.argument(args_.rows.count) + row) *
                            kernel_.argument(args_.splits) +
                        split_) *
                       (vec4s + 1);
    const auto write = [&](Val place, const Vals& values) {
      operands_.finish([&](int, int) { return (record + place) * kVec4; }, values);
    };
    kernel_.when(vec4 < vec4s, [&] { write(vec4, acc); });
    kernel_.when(equal(vec4, 0), [&] { write(vec4s, {max, sum, max, sum}); });
  });
}

void AttentionOutput::store(Builder& kernel, const Operands& operands, Val vec4, Vals acc, Val sum,
                            const std::function<Val(int, Val)>& offset) const {
  const Val if_all_masked = kernel.literal(
      masked == Attention::Masked::nan ? std::numeric_limits<double>::quiet_NaN() : 0.0,
      DType::f32);
  const Val is_all_masked =
      masked == Attention::Masked::zeros_for_any_nan ? !(0 < sum) : equal(sum, 0);
  for (Val& value : acc) value = select(is_all_masked, if_all_masked, value * (1 / sum));
  for (int first = 0; first < kVec4; first += lanes) {
    const Val column = vec4 * kVec4 + first;
    kernel.when(column < head_size, [&] {
      operands.finish([&](int operand, int lane) { return offset(operand, column + lane); },
                      part_of(acc, first, lanes));
    });
  }
}

}  // namespace tilewright::gpu
