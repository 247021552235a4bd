// The product kernel for ordinary arithmetic. Each thread keeps a block of sums in registers. The
// next stretch of both factors is fetched while the last is multiplied out of workgroup memory.
#include "core/arithmetic.h"
#include "gpu/kernels/product.h"

namespace tilewright::gpu {

namespace {

// A stage holds, for each depth, the lines in vectors of four. One spare vector at the end of each
// depth moves the next to other banks.
int pitch_of(int lines) { return lines + 4; }

// Brings a factor's part of the tile into workgroup memory. A thread takes pieces of four lines by
// `run_` depths, and turns them in registers, so that every store is a whole vector.
class Stage {
 public:
  Stage(Builder& k, const ProductPart& part, const Tile& tile, int factor, FactorForm form,
        DType type, const Memory& shared)
      : k_(k),
        part_(part),
        shared_(shared),
        type_(type),
        factor_(factor),
        depth_(tile.depth),
        lines_(factor == 0 ? tile.rows : tile.columns),
        start_(factor == 0 ? 0 : pitch_of(tile.rows) * tile.depth),
        line_lanes_(form.along_depth ? 1 : std::min(form.lanes, 4)),
        run_(form.along_depth
                 ? std::clamp(lines_ / 4 * depth_ / k.threads(), 1, std::min(form.lanes, 4))
                 : 1) {
    const int count = lines_ / 4 * (depth_ / run_);
    const int inner = form.along_depth ? depth_ / run_ : lines_ / 4;
    const Val thread = k.thread() % count;  // Spare threads repeat loads, and store nothing.
    stores_ = count < k.threads() ? k.thread() < count : 1;
    for (int first = 0; first < count; first += k.threads()) {
      const Val fast = thread % inner;
      const Val slow = thread / inner + first / inner;
      Piece piece{(form.along_depth ? slow : fast) * 4, form.along_depth ? fast : slow, {}};
      for (int line = 0; line < 4; line += line_lanes_)
        piece.lines.push_back(part.line(factor, piece.first_line + line, line_lanes_));
      pieces_.push_back(piece);
    }
  }

  void fetch(Val depth) {
    fetched_.clear();
    for (const Piece& piece : pieces_) {
      for (const auto& [offset, inside] :
           part_.addresses(factor_, piece.lines, depth + piece.run * run_)) {
        for (const Val& value : part_.operands.read(factor_, offset, line_lanes_ * run_))
          fetched_.emplace_back(value, inside);
      }
    }
  }

  void store(Val buffer) const {
    k_.when(stores_, [&] {
      for (size_t first = 0; const Piece& piece : pieces_) {
        for (int depth = 0; depth < run_; ++depth) {
          Vals values;
          for (int line = 0; line < 4; ++line) {
            const auto& [value, inside] =
                fetched_[first + static_cast<size_t>(line * run_ + depth)];
            values.push_back(select(inside, value, 0));
          }
          write_elements(shared_, type_,
                         (buffer + piece.run * (pitch_of(lines_) / 4) + piece.first_line / 4 +
                          place_of(depth)) *
                             4,
                         values);
        }
        first += size_t{4} * run_;
      }
    });
  }

  // The vector that holds these four lines at depth `first_depth`, a multiple of 4.
  Val origin(Val buffer, Val first_depth, Val group) const {
    return buffer + first_depth / run_ * (pitch_of(lines_) / 4) + group;
  }

  // A thread's `count` lines, which are groups of four spread evenly over the tile.
  Vals load(Val origin, int depth, int count) const {
    Vals values;
    for (int group = 0; group < count / 4; ++group) {
      std::ranges::copy(
          read_elements(shared_, type_, (origin + (place_of(depth) + group * (lines_ / count))) * 4,
                        4),
          std::back_inserter(values));
    }
    return values;
  }

 private:
  struct Piece {
    Val first_line, run;
    std::vector<WindowPlace> lines;
  };

  // Depths are stored by their place in a run first, so that neighbouring threads store neighbours.
  int64_t place_of(int depth) const {
    return (start_ + (depth % run_ * (depth_ / run_) + depth / run_) * pitch_of(lines_)) / 4;
  }

  Builder& k_;
  const ProductPart& part_;
  Memory shared_;
  DType type_;
  int factor_, depth_, lines_, start_, line_lanes_, run_;
  Val stores_;
  std::vector<Piece> pieces_;
  std::vector<std::pair<Val, Val>> fetched_;
};

// How many vectors of sums each thread hands over at a time, when slices add up.
int merged_at_once(const Tile& tile) { return std::min(tile.slices, 4); }

struct Generator {
  using Store = std::function<void(Val, const Vals&)>;

  const ProductForm& form;
  const Tile& tile;
  Unrolling unrolling;

  DType type() const { return compute_type(form.signature.forms[0].dtype); }
  int team() const { return tile.threads() / tile.slices; }

  void generate(Builder& k, const ProductArguments& arguments) const {
    k.set_threads(tile.threads());
    // Leaves a thread 128 registers, so that one workgroup computes while another waits.
    k.set_resident(size_of(type()) == 4 ? 512 / tile.threads() : 1);
    const ProductPart part(k, form, tile, arguments);
    const Memory shared = k.shared(TileKernel::shared_bytes(tile, type()));
    std::array stages = {Stage(k, part, tile, 0, form.factors[0], type(), shared),
                         Stage(k, part, tile, 1, form.factors[1], type(), shared)};

    // Thirty-two neighbouring threads cover 4 by 8 blocks, so they share most of what they load.
    const int across = tile.columns / tile.thread_columns;
    const int patch = std::min(across, 8);
    const Val member = k.thread() % team();
    const Val x = member % patch + member / 32 % (across / patch) * patch;
    const Val y = member % 32 / patch + member / 32 / (across / patch) * (32 / patch);
    const Val slice = k.thread() / team();
    const int slice_depth = tile.depth / tile.slices;

    std::vector<Variable> totals;
    for (int i = 0; i < tile.thread_rows * tile.thread_columns; ++i)
      totals.emplace_back(k.literal(0.0, type()));
    const auto current = [&] {
      Vals sums(totals.size());
      std::ranges::transform(totals, sums.begin(), &Variable::get);
      return sums;
    };
    const int64_t buffer_vectors =
        int64_t{pitch_of(tile.rows) + pitch_of(tile.columns)} * tile.depth / 4;

    for_each_stretch(k, part, tile, stages, buffer_vectors, unrolling, [&](Val now) {
      const int unrolled = std::min(slice_depth, unrolling.depth);
      const auto multiply = [&](Val done) {
        const Val first_depth = (tile.slices > 1 ? slice * slice_depth : 0) + done;
        const std::array origins = {stages[0].origin(now, first_depth, y),
                                    stages[1].origin(now, first_depth, x)};
        Vals sums = current();
        for (int i = 0; i < unrolled; ++i) {
          const Vals left = stages[0].load(origins[0], i, tile.thread_rows);
          const Vals right = stages[1].load(origins[1], i, tile.thread_columns);
          for (size_t j = 0; j < sums.size(); ++j)
            sums[j] = multiply_add(left[j / right.size()], right[j % right.size()], sums[j]);
        }
        for (size_t j = 0; j < sums.size(); ++j) totals[j].set(sums[j]);
      };
      unrolled == slice_depth ? multiply(0) : k.loop(0, slice_depth, unrolled, multiply);
    });

    finish(k, shared, totals, [&](Val vector, const Vals& sums) {
      const Val row = vector / (tile.thread_columns / 4);
      const Val group = vector % (tile.thread_columns / 4);
      part.finish((row / 4 * (tile.rows / tile.thread_rows) + y) * 4 + row % 4,
                  (group * across + x) * 4, sums);
    });
  }

  // Gives `store` each of a thread's vectors of sums, with its number, once the slices are added.
  void finish(Builder& k, const Memory& shared, const std::vector<Variable>& totals,
              const Store& store) const {
    // A loop takes the first few, and moves the others up, so that all stay in registers.
    const auto count = std::ssize(totals);
    const int64_t group = unrolling.epilogue ? count : 16;
    const auto finish_group = [&](Val start) {
      Vals sums(group);
      std::transform(totals.begin(), totals.begin() + group, sums.begin(),
                     std::mem_fn(&Variable::get));
      for (int64_t i = group; i < count; ++i) totals[i - group].set(totals[i].get());
      finish_some(k, shared, sums, start, store);
    };
    group == count ? finish_group(0) : k.loop(0, count / 4, group / 4, finish_group);
  }

  void finish_some(Builder& k, const Memory& shared, const Vals& sums, Val start,
                   const Store& store) const {
    const auto vector = [&](int64_t i) {
      return Vals(sums.begin() + 4 * i, sums.begin() + 4 * i + 4);
    };
    const int at_once = merged_at_once(tile);
    for (int64_t first = 0; first < std::ssize(sums) / 4; first += at_once) {
      if (tile.slices == 1) {
        store(start + first, vector(first));
        continue;
      }
      if (!(start + first).is(0)) k.barrier();
      for (int64_t i = 0; i < at_once; ++i)
        write_elements(shared, type(), (k.thread() + i * tile.threads()) * 4, vector(first + i));
      k.barrier();
      // Slice i adds up vector i.
      const Val slice = k.thread() / team();
      k.when(tile.slices > at_once ? slice < at_once : 1, [&] {
        Vals total(4);
        for (int64_t other = 0; other < tile.slices; ++other) {
          const Vals theirs =
              read_elements(shared, type(),
                            (slice * tile.threads() + k.thread() % team() + other * team()) * 4, 4);
          for (int lane = 0; lane < 4; ++lane) total[lane] = total[lane] + theirs[lane];
        }
        store(slice + start + first, total);
      });
    }
  }
};

}  // namespace

int64_t TileKernel::shared_bytes(const Tile& tile, DType type) {
  const int64_t staged =
      int64_t{pitch_of(tile.rows) + pitch_of(tile.columns)} * tile.depth * tile.buffers;
  return std::max<int64_t>(
             staged, tile.slices > 1 ? int64_t{4} * tile.threads() * merged_at_once(tile) : 0) *
         size_of(type);
}

void TileKernel::generate(Builder& k, const Arguments& arguments) const {
  Generator{form, tile, unrolling}.generate(k, arguments);
}

}  // namespace tilewright::gpu
