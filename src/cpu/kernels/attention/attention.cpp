// Attention: O = epilogue(softmax(prologue(Q Kᵀ)) V), in which the scores never leave the cache.
//
// A task owns some queries of one head. A whole row of scores fits a CPU's cache, so this needs no
// online softmax, as flash attention does.
//
//   pack Kᵀ and V as panels for the GEMM microkernel
//   for each band of queries:
//     S = prologue(Q Kᵀ), from the first to the last key that the band sees
//     P = softmax of each row of S
//     O = epilogue(P V)
//
// A few queries, as in decoding, would not repay the packing. They meet the KV cache a block at a
// time, where it lies or as floats in L1, and the heads that share a cache go together.
#include <cmath>
#include <utility>

#include "cpu/kernels/common/epilogue.h"
#include "cpu/kernels/gemm/loops.h"
#include "cpu/kernels/planner.h"
#include "cpu/kernels/reduce/loops.h"

namespace tilewright::cpu {

namespace {

using enum AttentionProblem::Input;
constexpr int64_t kBandRows = 4 * GemmLoops::kMr;
constexpr int kBytes = sizeof(float);
constexpr int64_t kFewQueries = 4;
constexpr int64_t kCacheBlockBytes = 16 * kKiB;

class AttentionKernel : public Kernel {
 public:
  AttentionKernel(const Step& step, int threads)
      : problem_(step),
        prologue_(step.prologue, DType::f32),
        epilogue_(step),
        first_score_operand_(static_cast<int>(step.inputs.size())),
        score_operands_(static_cast<int>(step.prologue.operands.size())),
        masked_(std::get<Attention>(step.primitive).masked),
        is_direct_(problem_.rows.count() <= kFewQueries) {
    const auto is_shared = [&](int input) { return problem_.batch.strides[input].back() == 0; };
    if (problem_.rows.count() == 1 && is_shared(kKeys) && is_shared(kValues) &&
        (!problem_.has_ends || is_shared(kEnds))) {
      const Space single = std::exchange(problem_.rows, problem_.batch.pop_axis());
      // A cache's own rows are its keys.
      for (const int input : {kKeys, kValues}) problem_.rows.strides[input] = single.strides[input];
      problem_.batch = problem_.batch.merged();
    }
    const int64_t parts = threads > 1 ? ceil_div(2 * threads, problem_.batch.count()) : 1;
    task_rows_ = round_up(ceil_div(problem_.rows.count(), parts), is_direct_ ? 1 : kBandRows);
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const int64_t row_tasks = ceil_div(problem_.rows.count(), task_rows_);
    pool.run(problem_.batch.count() * row_tasks, [&](int64_t task) {
      const int64_t first = task % row_tasks * task_rows_;
      run_head(addresses, task / row_tasks, first,
               std::min(first + task_rows_, problem_.rows.count()));
    });
  }

 private:
  struct Keys {
    int64_t start, end;
  };
  struct CacheBlock {
    const std::byte* data;
    int64_t pitch, first, count;
  };

  Keys keys_of(const Patches& inputs, int64_t row) const {
    if (!problem_.has_ends) return {0, problem_.keys};
    const int64_t end =
        *reinterpret_cast<const int32_t*>(inputs[kEnds].moved(row, 0, sizeof(int32_t)).data);
    return {problem_.window > 0 ? std::clamp<int64_t>(end - problem_.window, 0, problem_.keys) : 0,
            std::clamp<int64_t>(end, 0, problem_.keys)};
  }

  void run_head(const Addresses& addresses, int64_t batch, int64_t first_row,
                int64_t last_row) const {
    const auto patches_at = [&](int first, int count, int64_t row) {
      return patches_of(
          problem_.operands, addresses, first, count, problem_.rows, problem_.columns,
          [&](int i) { return problem_.batch.offset(i, batch) + problem_.rows.offset(i, row); });
    };
    Patches inputs = patches_at(0, first_score_operand_, 0);
    // Keys are counted from the first that this task sees.
    const int64_t base = keys_of(inputs, first_row).start;
    for (const int input : {kKeys, kValues})
      inputs[input] = inputs[input].moved(base, 0, size_of(problem_.operands[input].dtype));
    const auto end_of = [&](int64_t row) { return keys_of(inputs, row).end - base; };
    const auto start_of = [&](int64_t row) { return keys_of(inputs, row).start - base; };
    const int64_t head = problem_.head;
    const int64_t width = problem_.columns.count();
    const int64_t count = end_of(last_row - 1);
    const int64_t pitch = round_up(count + 1, std::max(loops_.nr, kLineBytes / kBytes));
    const int64_t sums_pitch = round_up(width, loops_.nr);
    std::byte* keys =
        is_direct_ ? nullptr : thread_memory(Use::b, pitch * (head + sums_pitch) * kBytes);
    std::byte* values = is_direct_ ? nullptr : keys + pitch * head * kBytes;
    if (!is_direct_) {
      pack_panels(loops_,
                  {inputs[kKeys].data, inputs[kKeys].column_stride, inputs[kKeys].row_stride},
                  problem_.operands[kKeys].dtype, {head, count}, keys);
      pack_panels(loops_, inputs[kValues], problem_.operands[kValues].dtype, {count, width},
                  values);
    }

    std::byte* queries = thread_memory(Use::a, kBandRows * head * kBytes);
    std::byte* dots = thread_memory(Use::results, kBandRows * (2 * pitch + sums_pitch) * kBytes);
    std::byte* weights = dots + kBandRows * pitch * kBytes;
    std::byte* sums = weights + kBandRows * pitch * kBytes;
    const DType query_type = problem_.operands[kQueries].dtype;
    for (int64_t row = first_row; row < last_row; row += kBandRows) {
      const int64_t rows = std::min(kBandRows, last_row - row);
      const int64_t skipped = start_of(row) / loops_.nr * loops_.nr;
      const int64_t end = end_of(row + rows - 1) - skipped;
      for (int64_t i = 0; i < rows; ++i)
        load_loop(query_type)(inputs[kQueries].moved(row + i, 0, size_of(query_type)).data,
                              inputs[kQueries].column_stride, queries + i * head * kBytes, 1, head);
      if (is_direct_) {
        for_each_block(inputs, kKeys, skipped, {end, head}, head, [&](const CacheBlock& block) {
          for (int64_t i = 0; i < rows; ++i)
            loops_.gemv(block.data, block.pitch, {block.count, head}, queries + i * head * kBytes,
                        dots + (i * pitch + block.first) * kBytes);
        });
      } else {
        multiply({.a = queries,
                  .b = keys + skipped * head * kBytes,
                  .c = dots,
                  .a_pitch = head,
                  .b_pitch = loops_.nr,
                  .c_pitch = pitch,
                  .k = head},
                 head, {rows, end});
      }
      Patches scored = patches_at(first_score_operand_, score_operands_, row);
      for (int i = 0; i < score_operands_; ++i)
        scored[i] = scored[i].moved(0, base + skipped,
                                    size_of(problem_.operands[first_score_operand_ + i].dtype));
      scored[score_operands_] = {dots, pitch, 1};
      if (end > 0) prologue_.write(scored, {weights, pitch, 1}, {rows, end});
      for (int64_t i = 0; i < rows; ++i) {
        const auto* sink =
            problem_.has_sinks ? inputs[kSinks].moved(row + i, 0, kBytes).data : nullptr;
        softmax_row({reinterpret_cast<float*>(weights) + i * pitch, static_cast<size_t>(end)},
                    {start_of(row + i) - skipped, std::min(end_of(row + i) - skipped, end)},
                    reinterpret_cast<const float*>(sink));
      }
      MicroTile tile{.a = weights,
                     .b = nullptr,
                     .c = sums,
                     .a_pitch = pitch,
                     .b_pitch = loops_.nr,
                     .c_pitch = sums_pitch,
                     .k = end};
      if (is_direct_) {
        std::fill_n(reinterpret_cast<float*>(sums), rows * sums_pitch, 0.0F);
        tile.accumulates = true;
        for_each_block(inputs, kValues, skipped, {end, width}, sums_pitch,
                       [&](const CacheBlock& block) {
                         tile.a = weights + block.first * kBytes;
                         tile.b = block.data;
                         tile.b_pitch = block.pitch;
                         tile.k = block.count;
                         multiply(tile, 1, {rows, width});
                       });
      } else {
        tile.b = values + skipped * loops_.nr * kBytes;
        multiply(tile, count, {rows, width});
      }
      epilogue_.write({sums, sums_pitch, 1}, {rows, width}, problem_.operands, addresses,
                      problem_.rows, problem_.columns, [&](int i) {
                        return problem_.batch.offset(i, batch) + problem_.rows.offset(i, row);
                      });
    }
  }

  // Visits some rows of a cache, from `start` on, as floats. Each may be read up to `padded`.
  template <class Visitor>
  void for_each_block(const Patches& inputs, int input, int64_t start, Extent extent,
                      int64_t padded, const Visitor& visit) const {
    const DType dtype = problem_.operands[input].dtype;
    const ConvertLoop load = load_loop(dtype);
    const bool has_rows = inputs[input].column_stride == 1 && padded == extent.columns;
    const int64_t most = ceil_div(kCacheBlockBytes, padded * kBytes);
    for (int64_t first = 0; first < extent.rows; first += most) {
      const Patch cache = inputs[input].moved(start + first, 0, size_of(dtype));
      const int64_t count = std::min(most, extent.rows - first);
      if (has_rows && dtype == DType::f32) {
        visit(CacheBlock{cache.data, cache.row_stride, first, count});
        continue;
      }
      std::byte* floats = thread_memory(Use::b, most * padded * kBytes);
      if (padded > extent.columns) std::fill_n(floats, count * padded * kBytes, std::byte{0});
      const int64_t together = has_rows && cache.row_stride == padded ? count : 1;
      for (int64_t i = 0; i < count; i += together)
        load(cache.moved(i, 0, size_of(dtype)).data, cache.column_stride,
             floats + i * padded * kBytes, 1, together * extent.columns);
      visit(CacheBlock{floats, padded, first, count});
    }
  }

  void multiply(const MicroTile& corner, int64_t packed_k, Extent extent) const {
    const int64_t wide = GemmLoops::kRowPanels * loops_.nr;
    int64_t column = 0;
    for (; extent.rows == 1 && column + wide <= extent.columns; column += wide) {
      MicroTile tile = corner;
      tile.b += column * packed_k * kBytes;
      tile.c += column * kBytes;
      tile.panel_pitch = packed_k * loops_.nr;
      loops_.one_row(tile);
    }
    for (; column < extent.columns; column += loops_.nr) {
      for (int64_t row = 0; row < extent.rows; row += GemmLoops::kMr) {
        MicroTile tile = corner;
        tile.a += row * tile.a_pitch * kBytes;
        tile.b += column * packed_k * kBytes;
        tile.c += (row * tile.c_pitch + column) * kBytes;
        loops_.multiply(tile, {extent.rows - row, extent.columns - column});
      }
    }
  }

  // Makes the scores of the keys that are seen into weights, and the rest into zeros. There is room
  // after the row for its sink, which may be null.
  void softmax_row(std::span<float> row, Keys seen, const float* sink) const {
    float* scores = row.data();
    int64_t count = seen.end;
    std::fill_n(scores, std::min(seen.start, count), -INFINITY);
    if (masked_ == Attention::Masked::zeros &&
        std::all_of(scores, scores + count, [](float score) { return score == -INFINITY; }))
      count = 0;
    if (sink) scores[count] = *sink;
    if (count > 0) softmax_(reinterpret_cast<std::byte*>(scores), count + (sink != nullptr), 0);
    if (masked_ == Attention::Masked::zeros_for_any_nan && std::isnan(scores[0])) count = 0;
    std::fill(scores + count, scores + row.size(), 0.0F);
  }

  AttentionProblem problem_;
  Evaluator prologue_;
  Epilogue epilogue_;
  int first_score_operand_, score_operands_;
  Attention::Masked masked_;
  bool is_direct_;
  int64_t task_rows_ = 0;
  GemmLoops loops_ = gemm_loops(DType::f32);
  NormaliseLoop softmax_ = normalise_loop(Normalise::Kind::softmax, DType::f32);
};

}  // namespace

std::unique_ptr<Kernel> plan_attention(Chooser& chooser, const Step& step, int threads) {
  return chooser.offer("heads") ? std::make_unique<AttentionKernel>(step, threads) : nullptr;
}

}  // namespace tilewright::cpu
