#include "cpu/kernels/common/evaluator.h"

#include <cstring>
#include <utility>

#include "core/arithmetic.h"
#include "cpu/kernels/common/idioms.h"
#include "cpu/thread_pool.h"

namespace tilewright::cpu {

namespace {

// The spare lines keep the values of a formula from sharing cache sets.
constexpr int64_t kPlaceBytes = Evaluator::kCapacity * 8 + 5 * kLineBytes;
// Rows shorter than this would be mostly tail, so they are gathered into one long row.
constexpr int64_t kShortRow = 16;

}  // namespace

struct Evaluator::State {
  State(int places, size_t nodes) : memory(thread_memory(Use::registers, places * kPlaceBytes)) {
    std::fill_n(gathered.begin(), nodes, nullptr);
  }

  std::byte* memory;
  std::array<View, kMaxInstructions> views;
  // Where each input was last gathered from. A broadcast row is then gathered only once.
  std::array<const std::byte*, kMaxInstructions> gathered;
};

Evaluator::Evaluator(const Formula& formula, DType output)
    : type_(formula.type()), output_(output), store_(store_loop(output)), stream_(stream_loop()) {
  // Most layers end in a sum that is clamped by constants, which one pass can do.
  auto clamped = final_clamp(formula);
  if (clamped && (clamped->value == formula.last() || formula.code[clamped->value].op != Op::add))
    clamped.reset();
  Code code(formula.code.begin(),
            clamped ? formula.code.begin() + clamped->value + 1 : formula.code.end());
  std::vector<std::optional<LevelChange>> changes(code.size());
  std::vector<ArithmeticLoop> idioms(code.size());
  std::vector<size_t> last_use(code.size());
  const LevelLoops levels = level_loops();
  for (size_t i = code.size(); i-- > 0;) {
    if (i + 1 < code.size() && last_use[i] == 0) continue;
    changes[i] = level_change(formula, static_cast<int>(i));
    // Here the op only says how many arguments an idiom has.
    if (changes[i] && changes[i]->quantises) {
      const std::vector<int> arguments = quantised_arguments(formula, changes[i]->value);
      const size_t form = arguments.size() - 1;
      idioms[i] = levels.to_words[form];
      if (i + 1 == code.size() && size_of(output) == 1) to_bytes_ = levels.to_bytes[form];
      code[i] = {std::array{Op::cast, Op::add, Op::select}[form], code[i].type};
      std::ranges::copy(arguments, code[i].arguments.begin());
    } else if (changes[i]) {
      idioms[i] = levels.from_words;
      code[i] = {Op::cast, code[i].type, {changes[i]->value}};
    } else if (const auto product = product_then(formula, static_cast<int>(i));
               product && !(clamped && i + 1 == code.size())) {
      idioms[i] = product_loop(code[i].op, product->converts);
      code[i] = {Op::select, code[i].type, product->arguments};
    }
    for (int j = 0; j < arity(code[i].op); ++j)
      last_use[code[i].arguments[j]] = std::max(last_use[code[i].arguments[j]], i);
  }
  std::vector<int> free_places;
  for (const Instruction& instruction : code) {
    const size_t number = nodes_.size();
    Node node{instruction.op, instruction.type, instruction.arguments};
    if (number + 1 < code.size() && last_use[number] == 0) {
      nodes_.push_back(node);  // Nothing needs it.
      continue;
    }
    if (node.op == Op::constant) {
      for (size_t i = 0; i < kLineBytes; i += size_of(node.dtype))
        std::memcpy(&node.constant[i], &formula.constants[instruction.index], size_of(node.dtype));
    } else if (arity(node.op) == 0) {
      node.patch =
          node.op == Op::input ? instruction.index : static_cast<int>(formula.operands.size());
      if (node.op == Op::input) node.dtype = formula.operands[instruction.index].dtype;
      node.load = load_loop(node.dtype);
      node.place = places_++;
    } else {
      const DType argument_type = code[node.arguments[node.op == Op::select ? 1 : 0]].type;
      const std::optional<LevelChange>& change = changes[number];
      if (change) std::memcpy(node.constant.data(), &change->levels, sizeof change->levels);
      node.loop = idioms[number] ? idioms[number] : vector_loop(instruction, argument_type);
      if (!node.loop) node.loop = scalar_loop(instruction, argument_type);
      if (free_places.empty()) free_places.push_back(places_++);
      node.place = free_places.back();
      free_places.pop_back();
      for (size_t earlier = 0; earlier < nodes_.size(); ++earlier) {
        if (nodes_[earlier].loop && last_use[earlier] == nodes_.size())
          free_places.push_back(nodes_[earlier].place);
      }
    }
    needed_.push_back(static_cast<int>(number));
    if (node.load) loaded_.push_back(static_cast<int>(number));
    nodes_.push_back(node);
  }
  has_one_loop_ = std::ranges::count_if(nodes_, [](const Node& node) { return node.loop; }) == 1;
  if (clamped) {
    nodes_.back().loop = clamped_sum_loop();
    std::memcpy(nodes_.back().constant.data(), clamped->bounds.data(), sizeof clamped->bounds);
  }
}

View Evaluator::input(int number, State& state, const Patch& patch, Extent extent,
                      bool is_flat) const {
  const Node& node = nodes_[number];
  const int stored = size_of(node.dtype);
  const int bytes = size_of(compute_type(node.dtype));
  const bool is_dense =
      extent.rows == 1 || patch.row_stride == extent.columns * patch.column_stride;
  if (stored == bytes && patch.column_stride == 1 && (is_dense || !is_flat))
    return {patch.data, patch.row_stride * bytes, 1};

  std::byte* place = state.memory + node.place * kPlaceBytes;
  // A repeated value takes a whole line, which short rows have no room for.
  const bool repeats = patch.column_stride == 0 && (is_dense || extent.columns >= kShortRow);
  const int64_t columns = repeats ? kLineBytes / bytes : extent.columns;
  const int64_t rows = patch.row_stride == 0 && (repeats || !is_flat) ? 1 : extent.rows;
  if (std::exchange(state.gathered[number], patch.data) != patch.data) {
    if (is_dense && !repeats) {
      node.load(patch.data, patch.column_stride, place, 1, extent.rows * columns);
    } else if (is_flat && !repeats) {
      for (int64_t i = 0; i < columns; ++i)
        node.load(patch.moved(0, i, stored).data, patch.row_stride, place + i * bytes, columns,
                  rows);
    } else {
      for (int64_t i = 0; i < rows; ++i)
        node.load(patch.moved(i, 0, stored).data, patch.column_stride, place + i * columns * bytes,
                  1, columns);
    }
  }
  return {place, rows == 1 ? 0 : columns * bytes, repeats ? 0 : 1};
}

View Evaluator::evaluate(State& state, const Patches& inputs, Extent extent, Patch target) const {
  const bool is_flat = extent.columns < kShortRow && nodes_.size() > 1;
  if (is_flat && target.row_stride != extent.columns) target.data = nullptr;
  for (const int i : needed_) {
    const Node& node = nodes_[i];
    if (!node.loop) {
      state.views[i] = node.load ? input(i, state, inputs[node.patch], extent, is_flat)
                                 : View{node.constant.data(), 0, 0};
      continue;
    }
    std::array<View, kParameters + 1> arguments;
    arguments[kParameters] = {node.constant.data(), 0, 0};
    for (int j = 0; j < arity(node.op); ++j) arguments[j] = state.views[node.arguments[j]];
    const bool is_direct = target.data && i + 1 == std::ssize(nodes_);
    std::byte* place = is_direct ? target.data : state.memory + node.place * kPlaceBytes;
    const int64_t pitch =
        is_direct ? target.row_stride * size_of(output_) : extent.columns * size_of(node.dtype);
    (is_direct && to_bytes_ ? to_bytes_ : node.loop)(
        arguments.data(), place, pitch, is_flat ? Extent{1, extent.rows * extent.columns} : extent);
    state.views[i] = {place, pitch, 1};
  }
  return state.views[nodes_.size() - 1];
}

View Evaluator::read(const Patches& inputs, Extent extent) const {
  State state(places_, nodes_.size());
  return evaluate(state, inputs, extent, {});
}

// Streaming stores mostly wait for memory, so the largest input's next patch is fetched meanwhile.
Prefetcher Evaluator::prepare_to_stream(const Patches& inputs, const Patch& output,
                                        Extent extent) const {
  const auto end_of = [&](const Patch& patch, DType dtype) {
    return patch.moved(extent.rows - 1, extent.columns, size_of(dtype)).data;
  };
  // A line that is shared with the next patch must be read, and would hold up the stores after it.
  if (const std::byte* end = end_of(output, output_);
      reinterpret_cast<uintptr_t>(end) % kLineBytes != 0)
    prefetch_line<1, 3>(end);
  Prefetcher ahead;
  int64_t widest = -1;
  for (const int number : loaded_) {
    const Node& node = nodes_[number];
    const Patch& patch = inputs[node.patch];
    if (patch.column_stride != 1 || patch.row_stride <= widest) continue;
    widest = patch.row_stride;
    ahead = {end_of(patch, node.dtype), extent.rows * extent.columns * size_of(node.dtype)};
  }
  return ahead;
}

void Evaluator::store(const View& values, const Patch& output, Extent extent,
                      const Prefetcher* ahead) const {
  const int bytes = size_of(output_);
  if (values.step == 1 && values.pitch == extent.columns * size_of(type_) &&
      output.row_stride == extent.columns * output.column_stride) {
    extent = {1, extent.rows * extent.columns};
  }
  const bool is_copy = bytes == size_of(type_) && values.step == 1 && output.column_stride == 1;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const std::byte* from = values.data + row * values.pitch;
    std::byte* to = output.moved(row, 0, bytes).data;
    if (!is_copy) {
      store_(from, values.step, to, output.column_stride, extent.columns);
    } else if (ahead) {
      stream_(from, to, extent.columns * bytes, *ahead);
    } else {
      std::memcpy(to, from, extent.columns * bytes);
    }
  }
}

void Evaluator::write(const Patches& inputs, const Patch& output, Extent extent,
                      bool streams) const {
  State state(places_, nodes_.size());
  const bool is_direct =
      (to_bytes_ || (!streams && size_of(output_) == size_of(type_))) && output.column_stride == 1;
  const int64_t width = std::min(extent.columns, kCapacity);
  // One loop that goes from the operands to the output leaves nothing to keep in L1.
  const bool is_whole = is_direct && !streams && has_one_loop_ && width >= kShortRow &&
                        std::ranges::all_of(loaded_, [&](int number) {
                          const Node& node = nodes_[number];
                          return size_of(node.dtype) == size_of(compute_type(node.dtype)) &&
                                 inputs[node.patch].column_stride == 1;
                        });
  if (is_whole) {
    evaluate(state, inputs, extent, output);
    return;
  }
  const int64_t height = extent.rows * width <= kCapacity ? extent.rows : kCapacity / width;
  Extent last{height, width};
  for (int64_t row = 0; row < extent.rows; row += height) {
    for (int64_t column = 0; column < extent.columns; column += width) {
      const Extent part{std::min(height, extent.rows - row),
                        std::min(width, extent.columns - column)};
      if (part.rows != last.rows || part.columns != last.columns)
        std::fill_n(state.gathered.begin(), nodes_.size(), nullptr);
      last = part;
      Patches moved;
      for (const int number : loaded_) {
        const Node& node = nodes_[number];
        moved[node.patch] = inputs[node.patch].moved(row, column, size_of(node.dtype));
      }
      const Patch target = output.moved(row, column, size_of(output_));
      const Prefetcher ahead = streams ? prepare_to_stream(moved, target, part) : Prefetcher();
      const View values = evaluate(state, moved, part, is_direct ? target : Patch{});
      if (values.data != target.data) store(values, target, part, streams ? &ahead : nullptr);
    }
  }
}

}  // namespace tilewright::cpu
