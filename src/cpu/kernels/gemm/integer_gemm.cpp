// Integer GEMM, exact in i32: C[M, N] = epilogue((A[M, K] - a_zero) (B[K, N] - b_zero)), of bytes.
//
// The zero points stay out of the inner loop, since the product expands to
// A B - a_zero Σₖ(B - b_zero) - (Σₖ A) b_zero. B comes packed, with its terms.
//
//   for each band of rows of A that fits L2:
//     pack its rows, and sum each; those of a convolution are gathered from the image first
//     for each task, which owns a block of the band's rows and some columns:
//       for each NR of those columns, and each MR of those rows:
//         C[MR, NR] = the microkernel, over the whole of K          simd_integer.cpp
//       run the epilogue on the block, while it is in cache
//
// Where there are rows enough, each thread takes whole bands, and waits for no other.
#include "cpu/kernels/common/epilogue.h"
#include "cpu/kernels/common/row_span.h"
#include "cpu/kernels/gemm/loops.h"
#include "cpu/kernels/window/sliding.h"

namespace tilewright::cpu {

namespace {

// Whether the pixels of the image are the rows of A, as they are without a window.
bool is_pointwise(const Window& window) {
  const Dims none = Dims::filled(window.rank(), 0);
  return window.size.product() == 1 && window.stride.product() == 1 && window.pad_before == none &&
         window.pad_after == none;
}

class IntegerGemm : public Kernel {
 public:
  IntegerGemm(const Step& step, int threads)
      : problem_(step),
        epilogue_(step),
        quads_(ceil_div(problem_.k, IntegerMatmul::kQuad)),
        // Packing stores whole vectors. An odd number of lines spreads the rows over the cache.
        a_pitch_(round_up(quads_, kLineWords) * loops_.quad_words | kLineWords) {
    if (const Window& window = problem_.window; is_pointwise(window)) {
      if (window.rank() > 0) row_pitch_ = problem_.k;
    } else {
      sliding_.emplace(window, step);
    }
    const int64_t m = problem_.m.count();
    const int64_t n = problem_.n.count();
    const int64_t most_rows =
        std::clamp<int64_t>(kBlockBytes / (a_pitch_ * kWordBytes), loops_.mr, kMaxBlockRows);
    shares_bands_ = threads > 1 && m < kLeastOwnRows * threads;
    const int64_t all_blocks = round_up(ceil_div(m, most_rows), shares_bands_ ? 1 : threads);
    block_.rows = round_up(ceil_div(m, all_blocks), loops_.mr);
    band_rows_ = block_.rows * (shares_bands_ ? threads : 1);
    const int64_t blocks = ceil_div(std::min(m, band_rows_), block_.rows);
    // Several tasks for each thread, so that a slow one holds up little.
    const int64_t even = shares_bands_ ? ceil_div(n * blocks, kTasksPerThread * threads) : n;
    const int64_t least = ceil_div(kLeastTaskMultiplies, block_.rows * problem_.k);
    block_.columns = round_up(std::min(std::max(even, least), kMaxBlockColumns),
                              std::max(loops_.nr, IntegerMatmul::kPanel));
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const int64_t m = problem_.m.count();
    const int64_t n_blocks = ceil_div(problem_.n.count(), block_.columns);
    const IntegerLoops& loops = has_small_weights(addresses) ? small_->loops : loops_;
    if (!shares_bands_) {
      return pool.run(ceil_div(m, band_rows_), [&](int64_t task) {
        const Band band = band_from(loops, task * band_rows_, Use::a);
        pack(addresses, band, 0, band.rows);
        for (int64_t i = 0; i < n_blocks; ++i) multiply(addresses, band, 0, i * block_.columns);
      });
    }
    for (int64_t first = 0; first < m; first += band_rows_) {
      const Band band = band_from(loops, first, Use::shared);
      const int64_t task_rows = ceil_div(kPackedTaskBytes, problem_.k + kRowBytes);
      pool.run(ceil_div(band.rows, task_rows), [&](int64_t task) {
        pack(addresses, band, task * task_rows, std::min((task + 1) * task_rows, band.rows));
      });
      pool.run(ceil_div(band.rows, block_.rows) * n_blocks, [&](int64_t task) {
        multiply(addresses, band, task / n_blocks * block_.rows, task % n_blocks * block_.columns);
      });
    }
  }

 private:
  using enum IntegerProblem::Input;
  static constexpr int64_t kWordBytes = sizeof(int32_t);
  static constexpr int64_t kLineWords = kLineBytes / kWordBytes;
  // A block's packed rows take half of a small L2, and its sums a part of the rest.
  static constexpr int64_t kBlockBytes = 256 * kKiB;
  static constexpr int64_t kMaxBlockRows = 132;
  static constexpr int64_t kMaxBlockColumns = 128;
  static constexpr int64_t kTasksPerThread = 4;
  static constexpr int64_t kLeastTaskMultiplies = 512 * kKiB;
  static constexpr int64_t kPackedTaskBytes = 32 * kKiB;
  static constexpr int64_t kGatheredBytes = 4 * kKiB;
  static constexpr int64_t kRowBytes = 128;  // Packing so many takes as long as starting a row.
  // With fewer, reading all of B takes a thread too much of its time.
  static constexpr int64_t kLeastOwnRows = 48;

  // Some rows of A, packed, with their terms.
  struct Band {
    const IntegerLoops& loops;
    int64_t first, rows;
    int32_t* a;
    RowTerms* terms;
  };

  bool has_small_weights(const Addresses& addresses) const {
    if (!small_ || !problem_.is_centred) return false;
    constexpr int64_t kPanel = IntegerMatmul::kPanel;
    const auto* words = reinterpret_cast<const int32_t*>(addresses[kPanels]);
    for (int64_t n = 0; n < problem_.n.count(); n += kPanel) {
      const std::span largest(words + n * (quads_ + IntegerMatmul::kTerms) +
                                  (quads_ + IntegerMatmul::kLargest) * kPanel,
                              kPanel);
      if (std::ranges::max(largest) > small_->largest) return false;
    }
    return true;
  }

  Band band_from(const IntegerLoops& loops, int64_t first, Use use) const {
    const int64_t rows = std::min(band_rows_, problem_.m.count() - first);
    auto* words = reinterpret_cast<int32_t*>(
        thread_memory(use, rows * (a_pitch_ * kWordBytes + sizeof(RowTerms))));
    return {loops, first, rows, words, reinterpret_cast<RowTerms*>(words + rows * a_pitch_)};
  }

  void pack(const Addresses& addresses, const Band& band, int64_t begin, int64_t end) const {
    const auto* image = reinterpret_cast<const uint8_t*>(addresses[kBytes]);
    const int64_t zero_pitch = problem_.m.strides[kRowZeros][0];
    ByteRows rows{.bytes = image + (band.first + begin) * row_pitch_,
                  .zeros = reinterpret_cast<const uint8_t*>(addresses[kRowZeros]) +
                           (band.first + begin) * zero_pitch,
                  .count = end - begin,
                  .k = problem_.k,
                  .pitch = row_pitch_,
                  .zero_pitch = zero_pitch,
                  .needs_sums = !problem_.is_centred};
    if (!sliding_)
      return band.loops.pack_rows(rows, band.a + begin * a_pitch_, a_pitch_, band.terms + begin);
    const int64_t together = ceil_div(kGatheredBytes, rows.k);
    auto* gathered = reinterpret_cast<uint8_t*>(thread_memory(Use::results, together * rows.k));
    rows.bytes = gathered;
    rows.pitch = rows.k;
    Sliding::Place origin = sliding_->origin(band.first + begin);
    for (int64_t row = begin; row < end; row += together) {
      rows.count = std::min(together, end - row);
      for (int64_t i = 0; i < rows.count; ++i, sliding_->advance(origin))
        gather(image, origin, *rows.zeros, gathered + i * rows.k);
      band.loops.pack_rows(rows, band.a + row * a_pitch_, a_pitch_, band.terms + row);
    }
  }

  // The window at `origin` as one run of bytes. Taps that are neighbours in the image move
  // together.
  void gather(const uint8_t* image, const Sliding::Place& origin, uint8_t zero,
              uint8_t* target) const {
    const std::vector<Sliding::Place>& taps = sliding_->taps();
    const bool is_inside =
        sliding_->covers(origin, taps.front()) && sliding_->covers(origin, taps.back());
    const int64_t together =
        is_inside && problem_.window.dilation.back() == 1 ? problem_.window.size.back() : 1;
    for (int64_t tap = 0; tap < std::ssize(taps); tap += together) {
      if (is_inside || sliding_->covers(origin, taps[tap])) {
        std::copy_n(image + origin.offset + taps[tap].offset, together * channels_,
                    target + tap * channels_);
      } else {
        std::fill_n(target + tap * channels_, channels_, zero);
      }
    }
  }

  void multiply(const Addresses& addresses, const Band& band, int64_t first_row,
                int64_t first_column) const {
    const IntegerLoops& loops = band.loops;
    const Extent extent{std::min(block_.rows, band.rows - first_row),
                        std::min(block_.columns, problem_.n.count() - first_column)};
    const int64_t c_pitch = block_.columns + kLineWords;
    std::byte* c = thread_memory(Use::results, extent.rows * c_pitch * kWordBytes);
    const int64_t padded = round_up(extent.columns, IntegerMatmul::kPanel);
    const int64_t ahead_step =
        std::min(ceil_div(loops.nr, ceil_div(extent.rows, loops.mr)), kLineWords);
    for (int64_t n = 0; n < extent.columns;) {
      const bool is_row = extent.rows == 1 && n + loops.row_columns <= padded;
      const bool is_wide = n + loops.nr <= padded;
      int64_t width = is_wide ? loops.nr : IntegerMatmul::kPanel;
      if (is_row) width = loops.row_columns;
      // B comes from main memory, so each tile prefetches a part of the next columns.
      int64_t ahead = (first_column + n + width) * (quads_ + IntegerMatmul::kTerms);
      for (int64_t m = 0; m < extent.rows; m += loops.mr, ahead += ahead_step * quads_) {
        const int64_t row = first_row + m;
        const auto& by_rows = is_wide ? loops.wide : loops.one_panel;
        (is_row ? loops.one_row : by_rows[std::min<int64_t>(extent.rows - m, loops.mr) - 1])(
            {.a = band.a + row * a_pitch_,
             .a_terms = band.terms + row,
             .b = reinterpret_cast<const int32_t*>(addresses[kPanels]),
             .c = reinterpret_cast<int32_t*>(c) + m * c_pitch + n,
             .n = first_column + n,
             .quads = quads_,
             .a_pitch = a_pitch_,
             .c_pitch = c_pitch,
             .ahead = ahead,
             .ahead_step = ahead_step,
             .is_centred = problem_.is_centred,
             .is_uniform = is_uniform_});
      }
      n += width;
    }
    const int64_t begin = band.first + first_row;
    for_each_row_span(problem_.m, begin, begin + extent.rows, [&](const RowSpan& rows) {
      epilogue_.write({c + (rows.begin - begin) * c_pitch * kWordBytes, c_pitch, 1},
                      {rows.length, extent.columns}, problem_.operands, addresses, problem_.m,
                      problem_.n,
                      [&](int i) { return rows.offset(i) + problem_.n.offset(i, first_column); });
    });
  }

  IntegerProblem problem_;
  Epilogue epilogue_;
  std::optional<Sliding> sliding_;
  IntegerLoops loops_ = integer_loops();
  std::optional<SmallWeightLoops> small_ = small_weight_loops();
  int64_t quads_, a_pitch_, band_rows_ = 0;
  int64_t channels_ = problem_.k / problem_.window.size.product();
  int64_t row_pitch_ = problem_.m.strides[kBytes][0];
  Extent block_{};
  bool shares_bands_ = false;
  bool is_uniform_ = problem_.is_centred && problem_.m.strides[kRowZeros][0] == 0;
};

}  // namespace

std::unique_ptr<Kernel> plan_integer(Chooser& chooser, const Step& step, int threads) {
  return chooser.offer("panels") ? std::make_unique<IntegerGemm>(step, threads) : nullptr;
}

}  // namespace tilewright::cpu
