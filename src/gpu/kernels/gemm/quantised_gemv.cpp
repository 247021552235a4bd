// GEMV on 2-, 4- or 8-bit weights, quantised in blocks along K:
// C[M, N] = epilogue(A[M, K] ((W[K, N] - zero) * scale)), where A is the prologue.
//
// Decoding is bound by reading the weights, so they stay packed until they are in registers, and
// nothing passes through workgroup memory but the final sums. A row group owns a vec4 of columns of
// C for a few rows, and its threads share K, a word of weights at a time.
//
//   acc[rows][4] = 0
//   for each of this thread's words along K:
//     w = unpack(a word of each column) - zero
//     for each row:  acc[row] += scale * dot(A[row, the word's k], w)
//   C = epilogue(all_reduce(acc))
//
// With one row, each weight meets A only once, and the prologue would cost more than the products.
// So the workgroup stages it: for each stretch of K, it starts to load the weights, works out that
// stretch of A once into workgroup memory, and then multiplies.
//
// A fused RMS norm also sums the squares of A, and scales the sums by that at the end. In a grouped
// GEMM, a workgroup first looks up which matrix its rows take. Its weights may be floats, of which
// a "word" here is as many real words as hold four.
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/common/row_group.h"
#include "gpu/kernels/gemm/gemm.h"

namespace tilewright::gpu {

using enum QuantisedProblem::Input;

namespace {

constexpr int64_t kPanel = QuantisedMatmul::kPanel;

int weights_in_word_of(int bits) { return std::max(kWordBits / bits, kVec4); }

struct QuantisedGemv {
  static constexpr auto kName = "quantised";
  struct Arguments {
    OperandArguments operands;
    SpaceArguments m, n;
    int64_t words, blocks;  // Along K.
    int64_t block_shift;    // From a word's number to its block's.
    int64_t n_workgroups, epsilon;
    int64_t panels, matrices;
  };

  Signature signature;
  RowGroup group;
  int bits, rows, unroll, output_lanes;
  bool has_zeros, normalises, is_staged;
  int choices;  // The operand that picks a matrix, or -1.

  auto operator<=>(const QuantisedGemv&) const = default;

  int weights_in_word() const { return weights_in_word_of(bits); }
  int word_vec4s() const { return weights_in_word() / kVec4; }

  // A word of each of a thread's columns.
  struct Loaded {
    Val word, inside;
    Vals weights, scales, zeros;
  };

  // As [k][column].
  Vals read_floats(const Operands& operands, const PanelColumns& columns, Val word,
                   Val words) const {
    const int real_words = kVec4 * bits / kWordBits;
    Vals weights;
    for (int i = 0; i < real_words; ++i) {
      const Vals stored =
          operands.read(kWeights, columns.offset(word * real_words + i, words * real_words), kVec4);
      for (int shift = 0; shift < kWordBits; shift += bits) {
        for (const Val& x : stored)
          weights.push_back(bits == kWordBits ? from_words({&x, 1}, DType::f32)
                                              : from_half(x >> shift));
      }
    }
    return weights;
  }

  // As [k][column].
  Vals unpack(const Vals& words, const Vals& zeros) const {
    Vals weights;
    for (int k = 0; k < weights_in_word(); ++k) {
      for (int lane = 0; lane < kVec4; ++lane)
        weights.push_back(centred_weight(words[lane], k, bits,
                                         has_zeros ? std::optional(zeros[lane]) : std::nullopt));
    }
    return weights;
  }

  void generate(Builder& kernel, const Arguments& args) const {
    kernel.set_threads(group.threads);
    const Operands operands(kernel, signature, args.operands);
    const Val n_workgroups = kernel.argument(args.n_workgroups);
    const Val first_m = kernel.workgroup() / n_workgroups * rows;
    const Val n = (kernel.workgroup() % n_workgroups * group.rows_in_workgroup() +
                   group.row_in_workgroup(kernel)) *
                  kVec4;
    const Val m_size = kernel.argument(args.m.count);
    const Val n_size = kernel.argument(args.n.count);
    PanelColumns columns{.panel = select(n < n_size, n / kPanel, 0), .n = n};
    const Val words = kernel.argument(args.words);
    Val end = words;
    if (choices >= 0) {
      const Val choice =
          convert(to_words(operands.read(choices, first_m / rows, 1)[0])[0], words.type);
      columns.panel = columns.panel + choice * kernel.argument(args.panels);
      end = select(choice < kernel.argument(args.matrices), words, 0);
    }
    const std::vector<Variable> acc = zeroed(kernel, rows * kVec4, DType::f32);
    const std::vector<Variable> squares = zeroed(kernel, rows, DType::f32);

    // Places past an edge read the last.
    const auto output_offsets = [&](int row, int lane) -> Operands::Offsets {
      const Point down(kernel, args.m, 1, min(first_m + row, m_size - 1));
      const Point along(kernel, args.n, 1, min(n + lane, n_size - output_lanes));
      return
          [=](int operand, int next) { return down.offset(operand) + along.offset(operand, next); };
    };
    // A token's kernels are so short that one more wait for memory at the end would show.
    std::optional<Operands::Inputs> early;
    if (is_staged && output_lanes == kVec4)
      early = operands.epilogue_inputs(output_offsets(0, 0), kVec4);

    const auto read_a = [&](int row, Val k, Val inside) {
      const Point down(kernel, args.m, 1, min(first_m + row, m_size - 1));
      const Point along(kernel, args.n, 1, k);
      const auto offsets = [&](int operand, int lane) {
        return down.offset(operand) + along.offset(operand, lane);
      };
      for (const Val& x :
           normalises ? operands.read(signature.prologue_start, offsets, kVec4) : Vals())
        squares[row].set(multiply_add(select(inside, x, 0), x, squares[row].get()));
      return operands.prologue(offsets, kVec4);
    };
    // A clamped index in place of a branch lets the loads go out together.
    const auto load = [&](Val word, Val inside) {
      word = select(inside, word, 0);
      const Val block =
          columns.offset(word >> kernel.argument(args.block_shift), kernel.argument(args.blocks));
      return Loaded{.word = word,
                    .inside = inside,
                    .weights = bits > CHAR_BIT
                                   ? read_floats(operands, columns, word, words)
                                   : operands.read(kWeights, columns.offset(word, words), kVec4),
                    .scales = operands.read(kScales, block, kVec4),
                    .zeros = has_zeros ? operands.read(kZeros, block, kVec4) : Vals()};
    };
    // `a_vec4` gives a row's elements that meet the word, a vec4 at a time.
    const auto add_word = [&](const Loaded& loaded, const std::function<Vals(int, int)>& a_vec4) {
      const Vals w = bits > CHAR_BIT ? loaded.weights : unpack(loaded.weights, loaded.zeros);
      for (int row = 0; row < rows; ++row) {
        Vals a;
        for (int vec4 = 0; vec4 < word_vec4s(); ++vec4)
          std::ranges::copy(a_vec4(row, vec4), std::back_inserter(a));
        for (int lane = 0; lane < kVec4; ++lane) {
          Val dot = a[0] * w[lane];
          for (int k = 1; k < weights_in_word(); ++k)
            dot = multiply_add(a[k], w[k * kVec4 + lane], dot);
          const Variable& sum = acc[row * kVec4 + lane];
          sum.set(multiply_add(select(loaded.inside, dot, 0), loaded.scales[lane], sum.get()));
        }
      }
    };
    const int stretch = group.size * unroll;
    if (is_staged) {
      // As [vec4 of a word][word], so that neighbouring threads read neighbouring banks.
      const int vec4s = stretch * word_vec4s();
      const Memory staged = kernel.shared(int64_t{vec4s} * kVectorBytes);
      kernel.loop(0, words, stretch, [&](Val first) {
        std::vector<Loaded> loads;
        for (int i = 0; i < stretch; i += group.size)
          loads.push_back(
              load(first + group.rank(kernel) + i, first + group.rank(kernel) + i < words));
        for (int done = 0; done < vec4s; done += group.threads) {
          const Val vec4 = kernel.thread() + done;
          const Val k = first * weights_in_word() + vec4 * kVec4;
          const Val inside = k < words * weights_in_word();
          kernel.when(vec4s < group.threads ? vec4 < vec4s : 1, [&] {
            write_cells(staged, DType::f32, vec4 % word_vec4s() * stretch + vec4 / word_vec4s(),
                        read_a(0, select(inside, k, 0), inside));
          });
        }
        kernel.barrier();
        for (int i = 0; i < unroll; ++i) {
          add_word(loads[i], [&](int, int vec4) {
            return read_cells(staged, DType::f32,
                              group.rank(kernel) + (vec4 * stretch + i * group.size));
          });
        }
        kernel.barrier();
      });
    } else {
      kernel.loop(convert(group.rank(kernel), words.type), end, stretch, [&](Val first) {
        for (int i = 0; i < stretch; i += group.size) {
          const Loaded loaded = load(first + i, i == 0 ? 1 : first + i < words);
          add_word(loaded, [&](int row, int vec4) {
            return read_a(row, loaded.word * weights_in_word() + vec4 * kVec4, loaded.inside);
          });
        }
      });
    }

    AllReduce all_reduce(kernel, group);
    AllReduce everyone(
        kernel, {.threads = group.threads, .size = group.threads, .subgroups = group.subgroups});
    for (int row = 0; row < rows; ++row) {
      Vals sums = all_reduce(values_of(std::span(acc).subspan(row * kVec4, kVec4)), std::plus<>());
      if (normalises) {
        const Val mean =
            (is_staged ? everyone : all_reduce)({squares[row].get()}, std::plus<>())[0] /
            convert(words * weights_in_word(), DType::f32);
        for (Val& sum : sums)
          sum = sum * (1 / apply(Op::sqrt, mean + kernel.argument(args.epsilon, DType::f32)));
      }
      // Each row's epilogue goes to another thread.
      for (int lane = 0; lane < kVec4; lane += output_lanes) {
        const Val stores = equal(group.rank(kernel), row % group.size) && first_m + row < m_size &&
                           n + lane < n_size;
        kernel.when(stores, [&] {
          const Operands::Offsets offsets = output_offsets(row, lane);
          operands.finish(offsets, part_of(sums, lane, output_lanes),
                          early ? *early : operands.epilogue_inputs(offsets, output_lanes));
        });
      }
    }
  }
};

void offer_packed(Planner& planner, const Step& step, const QuantisedProblem& problem, int rows,
                  int group_size, int staged_words = 0) {
  constexpr int64_t kMaxWordsInFlight = 4;
  if (!planner.offer(staged_words > 0 ? text("staged team={} words={}", group_size, staged_words)
                                      : text("packed rows={} team={}", rows, group_size)))
    return;
  const RowGroup group{.threads = staged_words > 0 ? group_size * static_cast<int>(kPanel / kVec4)
                                                   : planner.threads(),
                       .size = group_size,
                       .across = true,
                       .lanes = kVec4,
                       .subgroups = planner.device().subgroups};
  const int64_t words = problem.k / weights_in_word_of(problem.bits);
  const int output_lanes = alignment_of(problem.n.count(), kVec4);
  const Signature signature(step, [&](int operand) {
    const bool is_read_along_k =
        operand < std::ssize(step.inputs) + std::ssize(step.prologue.operands);
    return access_for(problem.operands[operand], operand, is_read_along_k ? kVec4 : output_lanes,
                      problem.n, {&problem.m});
  });
  const int64_t unroll = rows > 1 ? 1 : std::min(ceil_div(words, group_size), kMaxWordsInFlight);
  const int64_t n_workgroups = group.workgroups(round_up(problem.n.count(), kVec4));
  planner.launch(QuantisedGemv{.signature = signature,
                               .group = group,
                               .bits = problem.bits,
                               .rows = rows,
                               .unroll = staged_words > 0 ? staged_words : static_cast<int>(unroll),
                               .output_lanes = output_lanes,
                               .has_zeros = problem.has_zeros,
                               .normalises = problem.epsilon.has_value(),
                               .is_staged = staged_words > 0,
                               .choices = problem.tile_rows > 0 ? problem.choices : -1},
                 {.operands = OperandArguments(step),
                  .m = SpaceArguments(problem.m),
                  .n = SpaceArguments(problem.n),
                  .words = words,
                  .blocks = problem.k / problem.block,
                  .block_shift = log2_of(problem.block / weights_in_word_of(problem.bits)),
                  .n_workgroups = n_workgroups,
                  .epsilon = static_cast<int64_t>(problem.epsilon.value_or(0)),
                  .panels = problem.panels,
                  .matrices = problem.matrices},
                 {.workgroups = n_workgroups * ceil_div(problem.m.count(), rows),
                  .slots = slots_of(problem.operands)});
}

// A workgroup takes one panel. Where there are few, wider workgroups keep more loads in flight, and
// are left for tuning to try.
void offer_staged(Planner& planner, const Step& step, const QuantisedProblem& problem) {
  constexpr int kInPanel = kPanel / kVec4;
  constexpr int kMostThreads = 1024;
  constexpr int64_t kMostWords = 4;
  const Capabilities& device = planner.device();
  const int in_word = weights_in_word_of(problem.bits);
  const int64_t words = problem.k / in_word;
  const int64_t filling =
      std::min(power_above(int64_t{kMostThreads} * device.compute_units / problem.panels),
               power_below(words) * kInPanel);
  const auto widest =
      static_cast<int>(std::clamp<int64_t>(filling, planner.threads(), kMostThreads));
  for (const int threads : {planner.threads(), widest, std::max(widest / 2, planner.threads())}) {
    const int team = threads / kInPanel;
    const int64_t room = (device.shared_bytes - int64_t{threads} * (kVectorBytes + kWordBytes)) /
                         (int64_t{team} * in_word * kWordBytes);
    if (threads > device.max_threads || room < 1) continue;
    offer_packed(planner, step, problem, 1, team,
                 static_cast<int>(std::min(
                     {kMostWords, power_above(ceil_div(words, team)), power_below(room)})));
  }
}

}  // namespace

void plan_quantised(Planner& planner, const Step& step) {
  constexpr int64_t kMaxGroupSize = 64;
  // More rows share each unpacked word, but leave fewer threads to fill the device.
  constexpr int kShortPromptRows = 4;
  constexpr int kLongPromptRows = 8;
  constexpr int64_t kLongPrompt = 64;
  constexpr int64_t kMostStreamedRows = 32;
  const QuantisedProblem problem(step);
  const int64_t m = typical_space(problem.m, step.output.open_axes != 0, planner.device()).count();
  // A tile of mostly empty rows costs more than reading the weights a few times.
  const bool has_matrices =
      planner.device().matrices && step.prologue.operands[0].dtype == DType::f16;
  const bool can_tile = problem.m.count() > QuantisedMatmul::kFewRows && problem.is_plain_product;
  const bool prefers_tiles = has_matrices || problem.m.count() > kMostStreamedRows;
  if (can_tile && prefers_tiles) offer_packed_gemm(planner, step);
  int rows = m == 1 ? 1 : (m < kLongPrompt ? kShortPromptRows : kLongPromptRows);
  if (problem.tile_rows > 0) rows = static_cast<int>(problem.tile_rows);
  const int64_t groups = ceil_div(m, rows) * ceil_div(problem.n.count(), kVec4);
  // Half of the threads that a unit holds cover the latency of memory.
  const int64_t busy = int64_t{planner.device().compute_units} * planner.device().unit_threads / 2;
  const int64_t filling = std::min(power_above(busy / groups),
                                   power_below(problem.k / weights_in_word_of(problem.bits)));
  if (rows == 1 && problem.tile_rows == 0 && problem.bits <= CHAR_BIT)
    offer_staged(planner, step, problem);
  // Each round of a thread's loop waits for memory, which one row has too little work to hide.
  if (rows == 1)
    offer_packed(planner, step, problem, rows,
                 static_cast<int>(std::min<int64_t>(filling, planner.threads())));
  const auto size = static_cast<int>(std::min(filling, kMaxGroupSize));
  for (const int group_size : {size, std::max(size / 2, 1), std::max(size / 4, 1), 2 * size})
    offer_packed(planner, step, problem, rows, group_size);
  if (can_tile && !prefers_tiles) offer_packed_gemm(planner, step);
}

}  // namespace tilewright::gpu
