// Loads a patch of A or B along whichever axis is contiguous, and hands it out in any order.
#include "gpu/kernels/gemm/gemm.h"

namespace tilewright::gpu {

Patch::Patch(const GemmWork& work, GemmProblem::Input input, Val first_line, int lines, int steps)
    : work_(&work),
      input_(input),
      dtype_(work.form.signature.forms[input].dtype),
      lines_(lines),
      steps_(steps) {
  if (work.is_packed(input)) {
    columns_ = work.packed_columns(first_line);
    return;
  }
  const MatrixLayout layout = work.form.layouts[input];
  (layout.is_k_major ? k_lanes_ : line_lanes_) =
      std::min(layout.lanes, layout.is_k_major ? steps : lines);
  for (int line = 0; line < lines; line += line_lanes_)
    places_.push_back(work.line(input, first_line + line, line_lanes_));
}

void Patch::fetch(Val k) {
  if (columns_ && work_->form.packing.is_integer) {
    quads_.clear();
    for (int step = 0; step < steps_; step += kQuads)
      std::ranges::copy(work_->quads(*columns_, k + step), std::back_inserter(quads_));
    return;
  }
  if (columns_) {
    packed_ = work_->packed_run(*columns_, k, steps_);
    return;
  }
  const int size = size_of(dtype_);
  const int lanes = line_lanes_ * k_lanes_;
  elements_.resize(size_t{1} * lines_ * steps_);
  for (int step = 0; step < steps_; step += k_lanes_) {
    for (int line = 0; const auto& address : work_->addresses(input_, places_, k + step)) {
      const Vals words = work_->operands.read_words(input_, address.offset, lanes);
      for (int lane = 0; lane < lanes; ++lane) {
        elements_[(line + lane % line_lanes_) * steps_ + step + lane % k_lanes_] = {
            part_of(words, lane * size / kWordBytes, std::max(size / kWordBytes, 1)),
            lane * size % kWordBytes * CHAR_BIT, address.inside, address.padding};
      }
      line += line_lanes_;
    }
  }
}

Val Patch::value(int line, int k) const {
  if (packed_) return packed_->weight(line, k);
  Element element = elements_[line * steps_ + k];
  for (Val& word : element.words) word = select(element.inside, word, 0);
  return element_of(element.words, element.shift, dtype_);
}

Val Patch::word(int line, int k, bool is_along_k) const {
  constexpr int kHalfBits = kWordBits / 2;
  if (!quads_.empty()) return quads_[k / kQuads * kVec4 + line];
  if (packed_) return to_half(value(line, k)) | to_half(value(line, k + 1)) << kHalfBits;
  const int bits = CHAR_BIT * size_of(dtype_);
  // As many bits as one load has left side by side.
  const int run = std::min(bits * (is_along_k ? k_lanes_ : line_lanes_), kWordBits);
  Val word = 0;
  for (int done = 0; done < kWordBits; done += run) {
    const Element& element = elements_[line * steps_ + k + done / bits * (is_along_k ? 1 : steps_)];
    Val field = select(element.inside, element.words[0], element.padding);
    if (element.shift == done && run < kWordBits) {
      field = field & (((int64_t{1} << run) - 1) << done);
    } else {
      field = field >> element.shift;
      if (std::max(done, element.shift) + run < kWordBits) field = field & ((1 << run) - 1);
      field = field << done;
    }
    word = word | field;
  }
  return dtype_ == DType::u8 ? word ^ (kByteBias * kEachByte) : word;
}

Val Patch::pair(int line, int k) const {
  if (packed_) return pair_of(value(line, k), value(line, k + 1));
  return from_words(Vals{word(line, k)}, kPair);
}

}  // namespace tilewright::gpu
