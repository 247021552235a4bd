// The product kernel for matrix units, with f16 factors and f32 sums. The factors pass through
// workgroup memory unchanged, in the orientation that they have in their tensors.
#include "gpu/kernels/product.h"

namespace tilewright::gpu {

namespace {

// Of f16 in a vector. One spare vector after each row moves the next to other banks.
constexpr int kLanes = 8;

// Room for either orientation.
int stage_elements(int lines, int depth) { return lines * depth + kLanes * std::max(lines, depth); }
int buffer_elements(const Tile& tile) {
  return stage_elements(tile.rows, tile.depth) + stage_elements(tile.columns, tile.depth);
}

// Each subgroup turns one matrix of sums at a time into values of its threads.
int64_t exchange_bytes(const Tile& tile) { return int64_t{tile.threads()} * 8 * 4; }

// Brings a factor's part of the tile into workgroup memory, a vector at a time.
class MatrixStage {
 public:
  MatrixStage(Builder& k, const ProductPart& part, const Tile& tile, int factor, FactorForm form,
              const Memory& shared)
      : part_(part),
        shared_(shared),
        form_(form),
        factor_(factor),
        start_(factor == 0 ? 0 : stage_elements(tile.rows, tile.depth)) {
    const int lines = factor == 0 ? tile.rows : tile.columns;
    const int inner = (form.along_depth ? tile.depth : lines) / kLanes;
    pitch_ = (inner + 1) * kLanes;
    for (int first = 0; first < lines * tile.depth / kLanes; first += k.threads()) {
      const Val fast = k.thread() % inner;
      const Val slow = k.thread() / inner + first / inner;
      Piece piece{
          slow * (inner + 1) + fast + start_ / kLanes, form.along_depth ? fast * kLanes : slow, {}};
      if (form.along_depth) piece.lines = {part.line(factor, slow, 1)};
      for (int lane = 0; !form.along_depth && lane < kLanes; lane += form.lanes)
        piece.lines.push_back(part.line(factor, fast * kLanes + lane, form.lanes));
      pieces_.push_back(piece);
    }
  }

  void fetch(Val depth) {
    fetched_.clear();
    for (const Piece& piece : pieces_) {
      for (int lane = 0; lane < (form_.along_depth ? kLanes : 1); lane += form_.lanes) {
        for (const auto& [offset, inside] :
             part_.addresses(factor_, piece.lines, depth + piece.depth + lane)) {
          for (const Val& word : part_.operands.read_words(factor_, offset, form_.lanes))
            fetched_.emplace_back(word, inside);
        }
      }
    }
  }

  // `buffer` counts vectors.
  void store(Val buffer) const {
    auto next = fetched_.begin();
    const auto take = [&] {
      const auto& [word, inside] = *next++;
      return select(inside, word, 0);
    };
    for (const Piece& piece : pieces_) {
      Vals words(4);
      for (Val& word : words) {
        word = take();
        if (form_.lanes == 1) word = word | take() << 16;
      }
      shared_.store(buffer + piece.place, kVectorBytes, words);
    }
  }

  // The matrix `line` lines past `first_line`.
  Val load(Val buffer, Val first_line, int line, int depth) const {
    const int line_stride = form_.along_depth ? pitch_ : 1;
    const Val offset = buffer * kLanes + first_line * line_stride +
                       (start_ + line * line_stride + depth * (form_.along_depth ? 1 : pitch_));
    return shared_.load_matrix(offset, pitch_,
                               (factor_ == 1 ? kRightFactor : 0) |
                                   (form_.along_depth == (factor_ == 1) ? kColumnMajor : 0));
  }

 private:
  struct Piece {
    Val place, depth;
    std::vector<WindowPlace> lines;
  };

  const ProductPart& part_;
  Memory shared_;
  FactorForm form_;
  int factor_, start_, pitch_ = 0;
  std::vector<Piece> pieces_;
  std::vector<std::pair<Val, Val>> fetched_;
};

}  // namespace

int64_t MatrixKernel::shared_bytes(const Tile& tile) {
  return int64_t{2} * buffer_elements(tile) * tile.buffers + exchange_bytes(tile);
}

void MatrixKernel::generate(Builder& k, const Arguments& arguments) const {
  k.set_threads(tile.threads());
  const int side = tile.matrix_side;
  const ProductPart part(k, form, tile, arguments);
  const Memory shared = k.shared(shared_bytes(tile) - exchange_bytes(tile));
  const Memory exchange = k.shared(exchange_bytes(tile));
  std::array stages = {MatrixStage(k, part, tile, 0, form.factors[0], shared),
                       MatrixStage(k, part, tile, 1, form.factors[1], shared)};

  const Val subgroup = k.thread() / tile.subgroup_size();
  const Val first_row = subgroup / (tile.columns / tile.thread_columns) * tile.thread_rows;
  const Val first_column = subgroup % (tile.columns / tile.thread_columns) * tile.thread_columns;
  const int across = tile.thread_columns / side;
  std::vector<Variable> totals;
  for (int i = 0; i < tile.thread_rows / side * across; ++i)
    totals.emplace_back(k.zero_matrix(side));

  for_each_stretch(k, part, tile, stages, buffer_elements(tile) / kLanes, unrolling, [&](Val now) {
    for (int i = 0; i < tile.depth; i += side) {
      Vals right;
      for (int column = 0; column < tile.thread_columns; column += side)
        right.push_back(stages[1].load(now, first_column, column, i));
      for (int row = 0, next = 0; row < tile.thread_rows; row += side) {
        const Val left = stages[0].load(now, first_row, row, i);
        for (const Val& matrix : right) {
          totals[next].set(multiply_add(left, matrix, totals[next].get()));
          ++next;
        }
      }
    }
  });

  const Val own = subgroup * (int64_t{side} * side);
  const auto finish = [&](Val number, const Variable& total) {
    if (!number.is(0)) k.barrier();
    exchange.store_matrix(own, side, total.get());
    k.barrier();
    const auto finish_vector = [&](Val half) {
      const Val vector = k.thread() % tile.subgroup_size() + half;
      part.finish(first_row + number / across * side + vector / (side / 4),
                  first_column + number % across * side + vector % (side / 4) * 4,
                  read_elements(exchange, DType::f32, own + vector * 4, 4));
    };
    if (!unrolling.epilogue)
      return k.loop(0, 2 * tile.subgroup_size(), tile.subgroup_size(), finish_vector);
    for (const int half : {0, tile.subgroup_size()}) finish_vector(half);
  };
  if (unrolling.epilogue) {
    for (int64_t i = 0; i < std::ssize(totals); ++i) finish(i, totals[i]);
    return;
  }
  // The loop takes the first matrix, and moves the others up, so that all stay in registers.
  k.loop(0, std::ssize(totals), 1, [&](Val number) {
    finish(number, totals[0]);
    for (size_t i = 1; i < totals.size(); ++i) totals[i - 1].set(totals[i].get());
  });
}

}  // namespace tilewright::gpu
