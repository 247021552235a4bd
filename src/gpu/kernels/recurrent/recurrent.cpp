// A recurrent layer. A row group owns one unit of a few samples in one direction, and its threads
// share the sum over the hidden state.
//
//   hidden, memory = where the last launch left them, or the initial state
//   for each step of this launch:
//     sums[gate] = all_reduce(this thread's share of hidden times weights[gate, unit])
//     hidden, memory = the cell's formulas;  store hidden
//
// Every unit needs all of the last step's hidden state. If one workgroup has all the units, that
// passes through workgroup memory and a launch takes thousands of steps. A wider layer would leave
// one compute unit to read all the weights, so it has a launch for each step, and reads the state
// from its own output. A cell with a reset, whose last gate needs a second exchange, then has two.
#include "core/arithmetic.h"
#include "core/text.h"
#include "gpu/kernels/common/row_group.h"

namespace tilewright::gpu {

using enum RecurrentProblem::Input;

namespace {

constexpr int64_t kUnitPanel = Recurrent::kPanel;

struct RecurrentArguments {
  OperandArguments operands;
  std::array<std::array<int64_t, 3>, 2> state_strides;
  int64_t length_stride;
  int64_t steps, batch, directions, units, panels, reversed;
  int64_t unit_workgroups, first_step, end_step;
};

// What a launch does of each step.
enum class Phase : uint8_t { loop, reset, update };

struct RecurrentKernel {
  static constexpr auto kName = "recurrent";
  using Arguments = RecurrentArguments;

  Recurrent layer;
  DType type;
  RowGroup group;
  int rows;
  Phase phase;

  void generate(Builder& kernel, const Arguments& args) const;
  auto operator<=>(const RecurrentKernel&) const = default;
};

// The cell's results, from its first variables.
Vals evaluate_cell(Builder& kernel, const Recurrent::Cell& cell, Vals variables) {
  variables.resize(cell.variables);
  for (const auto& stage : cell.stages) {
    const Formula& formula = stage.formula;
    variables[stage.target.slot] = evaluate(formula.code, [&](const Instruction& leaf) {
      if (leaf.op == Op::input) return variables[formula.operands[leaf.index].slot];
      const auto* bits = reinterpret_cast<const std::byte*>(&formula.constants[leaf.index]);
      return kernel.literal(read_number(bits, leaf.type), leaf.type);
    });
  }
  Vals results;
  for (const int slot : cell.results) results.push_back(variables[slot]);
  return results;
}

// Workgroups are numbered row-major over [samples, direction, units].
class RecurrentWork {
 public:
  RecurrentWork(Builder& kernel, const RecurrentKernel& variant, const RecurrentArguments& args)
      : kernel_(kernel), variant_(variant), args_(args), units_(kernel.argument(args.units)) {
    for (int i = 0; i <= kLengths; ++i) memories_.push_back(kernel.input());
    memories_.push_back(kernel.output());
    const Val across = kernel.argument(args.unit_workgroups);
    const Val outer = kernel.workgroup() / across;
    const Val own = kernel.workgroup() % across * variant.group.rows_in_workgroup() +
                    variant.group.row_in_workgroup(kernel);
    unit = min(own, units_ - 1);
    stores_ = own < units_ && equal(variant.group.rank(kernel), 0);
    direction_ = outer % kernel.argument(args.directions);
    first_sample_ = outer / kernel.argument(args.directions) * variant.rows;
    is_reversed_ = equal(kernel.argument(args.reversed) >> convert(direction_, DType::u32) & 1, 1);
  }

  Val time_of(Val step) const { return select(is_reversed_, steps() - 1 - step, step); }
  Val steps() const { return kernel_.argument(args_.steps); }
  Val is_running(int row, Val time) const {
    const Val length =
        read_elements(memories_[kLengths], DType::i32,
                      start(kLengths) + sample(row) * kernel_.argument(args_.length_stride), 1)[0];
    return time < convert(to_words(max(length, 0))[0], time.type);
  }

  Val initial(int state, int row, Val of_unit) const {
    const auto& strides = args_.state_strides[state];
    return read(kFirstHidden + state, direction_ * kernel_.argument(strides[0]) +
                                          sample(row) * kernel_.argument(strides[1]) +
                                          of_unit * kernel_.argument(strides[2]));
  }
  Val stored(Val time, int row, Val of_unit) const {
    return read(kOutput, place(time, row, of_unit));
  }
  // Before a step that starts a launch.
  Val hidden_before(Val step, int row, Val of_unit) const {
    const Val earlier = time_of(max(step, 1) - 1);
    return select(0 < step && is_running(row, earlier), stored(earlier, row, of_unit),
                  initial(0, row, of_unit));
  }
  void store(Val time, int row, Val value, Val condition = 1) const {
    kernel_.when(stores_ && first_sample_ + row < kernel_.argument(args_.batch) && condition, [&] {
      write_elements(memories_[kOutput], variant_.type, start(kOutput) + place(time, row, unit),
                     {value});
    });
  }
  void share(const Memory& shared, Val value) const {
    kernel_.when(stores_, [&] { write_elements(shared, variant_.type, unit, {value}); });
    kernel_.barrier();
  }

  // The cell's variables, with no sums yet.
  Vals variables(Val time, int row, Val hidden, Val memory) const {
    Vals all(Recurrent::kMemory + 1);
    const int gates = variant_.layer.gates;
    const Val first =
        ((time * kernel_.argument(args_.batch) + sample(row)) * kernel_.argument(args_.directions) +
         direction_) *
        gates;
    for (int gate = 0; gate < gates; ++gate)
      all[Recurrent::kFed + gate] = read(kFedTable, (first + gate) * units_ + unit);
    for (int i = 0; i < Recurrent::kExtraCount; ++i)
      all[Recurrent::kExtras + i] =
          read(kExtraTable, (direction_ * Recurrent::kExtraCount + i) * units_ + unit);
    all[Recurrent::kHidden] = hidden;
    all[Recurrent::kMemory] = memory;
    return all;
  }

  // Puts the sums of these gates among each row's variables. `state` gives a row's at some unit.
  void multiply(int first_gate, int gates, std::span<Vals> variables,
                const std::function<Val(int row, Val unit)>& state) const {
    const RowGroup& group = variant_.group;
    const int unroll = variant_.rows == 1 ? 4 : 2;
    const int64_t width = variant_.layer.gates * kUnitPanel;
    const Val panel =
        (direction_ * kernel_.argument(args_.panels) + unit / kUnitPanel) * units_ * width +
        unit % kUnitPanel;
    const std::vector<Variable> acc =
        zeroed(kernel_, int64_t{variant_.rows} * gates, variant_.type);
    kernel_.loop(convert(group.rank(kernel_), units_.type), units_, group.size * unroll,
                 [&](Val first) {
                   Vals sums = values_of(acc);
                   for (int i = 0; i < unroll; ++i) {
                     // A clamped index in place of a branch lets the loads go out together.
                     const Val inside = i == 0 ? 1 : first + i * group.size < units_;
                     const Val k = select(inside, first + i * group.size, first);
                     Vals weights;
                     for (int gate = first_gate; gate < first_gate + gates; ++gate)
                       weights.push_back(read(kGateWeights, panel + k * width + gate * kUnitPanel));
                     for (int row = 0; row < variant_.rows; ++row) {
                       const Val value = state(row, k);
                       for (int gate = 0; gate < gates; ++gate) {
                         Val& sum = sums[row * gates + gate];
                         sum = select(inside, multiply_add(value, weights[gate], sum), sum);
                       }
                     }
                   }
                   for (size_t i = 0; i < acc.size(); ++i) acc[i].set(sums[i]);
                 });
    AllReduce all_reduce(kernel_, group);
    for (int row = 0; row < variant_.rows; ++row) {
      Vals sums = values_of(std::span(acc).subspan(int64_t{row} * gates, gates));
      sums.resize(power_above(gates), sums[0]);
      sums = all_reduce(sums, std::plus<>());
      std::copy_n(sums.begin(), gates, variables[row].begin() + Recurrent::kSums + first_gate);
    }
  }

  Val unit;

 private:
  static constexpr int kOutput = kLengths + 1;

  Val sample(int row) const { return min(first_sample_ + row, kernel_.argument(args_.batch) - 1); }
  Val start(int operand) const { return kernel_.argument(args_.operands.offsets[operand]); }
  Val read(int operand, Val offset) const {
    return read_elements(memories_[operand], variant_.type, start(operand) + offset, 1)[0];
  }
  Val place(Val time, int row, Val of_unit) const {
    return ((time * kernel_.argument(args_.directions) + direction_) *
                kernel_.argument(args_.batch) +
            sample(row)) *
               units_ +
           of_unit;
  }

  Builder& kernel_;
  const RecurrentKernel& variant_;
  const RecurrentArguments& args_;
  std::vector<Memory> memories_;
  Val units_, direction_, first_sample_, is_reversed_, stores_;
};

// Gives the row's next state. One that is not running keeps it, and stores zeros.
std::array<Val, 2> update(Builder& kernel, const RecurrentWork& work, const Recurrent& layer,
                          Val time, int row, const Vals& variables) {
  Vals next = evaluate_cell(kernel, layer.update, variables);
  next.push_back(variables[Recurrent::kMemory]);
  const Val runs = work.is_running(row, time);
  work.store(time, row, select(runs, next[0], 0));
  work.store(work.steps(), row, next[0], runs);
  return {select(runs, next[0], variables[Recurrent::kHidden]),
          select(runs, next[1], variables[Recurrent::kMemory])};
}

Val memory_before(const RecurrentWork& work, Val step, int row) {
  return select(0 < step, work.stored(work.steps() + 1, row, work.unit),
                work.initial(1, row, work.unit));
}

void generate_loop(Builder& kernel, const RecurrentKernel& variant,
                   const RecurrentArguments& args) {
  const RecurrentWork work(kernel, variant, args);
  const Recurrent& layer = variant.layer;
  const bool resets = !layer.reset.stages.empty();
  const Memory shared =
      kernel.shared(int64_t{variant.group.rows_in_workgroup()} * size_of(variant.type));
  const auto from_shared = [&](int, Val unit) {
    return read_elements(shared, variant.type, unit, 1)[0];
  };
  const Val first = kernel.argument(args.first_step);
  const Variable hidden(work.hidden_before(first, 0, work.unit));
  const Variable memory(memory_before(work, first, 0));
  kernel.loop(first, kernel.argument(args.end_step), 1, [&](Val step) {
    const Val time = work.time_of(step);
    std::array variables = {work.variables(time, 0, hidden.get(), memory.get())};
    work.share(shared, hidden.get());
    work.multiply(0, layer.gates - resets, variables, from_shared);
    kernel.barrier();
    if (resets) {
      work.share(shared, evaluate_cell(kernel, layer.reset, variables[0])[0]);
      work.multiply(layer.gates - 1, 1, variables, from_shared);
      kernel.barrier();
    }
    const auto next = update(kernel, work, layer, time, 0, variables[0]);
    hidden.set(next[0]);
    memory.set(next[1]);
  });
  work.store(work.steps() + 1, 0, memory.get());
}

void generate_step(Builder& kernel, const RecurrentKernel& variant,
                   const RecurrentArguments& args) {
  const RecurrentWork work(kernel, variant, args);
  const Recurrent& layer = variant.layer;
  const bool resets = !layer.reset.stages.empty();
  const Val step = kernel.argument(args.first_step);
  const Val time = work.time_of(step);
  const Val spare = work.steps() + 2;
  std::vector<Vals> variables;
  for (int row = 0; row < variant.rows; ++row)
    variables.push_back(work.variables(time, row, work.hidden_before(step, row, work.unit),
                                       memory_before(work, step, row)));
  work.multiply(0, layer.gates - resets, variables,
                [&](int row, Val unit) { return work.hidden_before(step, row, unit); });
  if (resets && variant.phase == Phase::update)
    work.multiply(layer.gates - 1, 1, variables,
                  [&](int row, Val unit) { return work.stored(spare, row, unit); });
  for (int row = 0; row < variant.rows; ++row) {
    if (variant.phase == Phase::reset) {
      work.store(spare, row, evaluate_cell(kernel, layer.reset, variables[row])[0]);
    } else {
      work.store(work.steps() + 1, row, update(kernel, work, layer, time, row, variables[row])[1]);
    }
  }
}

void RecurrentKernel::generate(Builder& kernel, const Arguments& args) const {
  kernel.set_threads(group.threads);
  (phase == Phase::loop ? generate_loop : generate_step)(kernel, *this, args);
}

void launch_steps(Planner& planner, const Step& step, RecurrentKernel variant, int64_t at_once) {
  const RecurrentProblem problem(step);
  RecurrentArguments args{.operands = OperandArguments(step),
                          .state_strides = {},
                          .length_stride = problem.strides[kLengths][0],
                          .steps = problem.steps,
                          .batch = problem.batch,
                          .directions = problem.directions,
                          .units = problem.units,
                          .panels = problem.panels,
                          .reversed = problem.reversed,
                          .unit_workgroups = variant.group.workgroups(problem.units),
                          .first_step = 0,
                          .end_step = 0};
  for (const int i : {0, 1})
    std::ranges::copy(problem.strides[kFirstHidden + i], args.state_strides[i].begin());
  const Grid grid{.workgroups = ceil_div(problem.batch, variant.rows) * problem.directions *
                                args.unit_workgroups,
                  .slots = slots_of(operands_of(step))};
  variant.layer.reversed = 0;
  std::vector<const Kernel*> kernels = {&planner.kernel_for(variant)};
  if (variant.phase == Phase::update && !problem.reset.stages.empty()) {
    variant.phase = Phase::reset;
    kernels.insert(kernels.begin(), &planner.kernel_for(variant));
  }
  for (; args.first_step < problem.steps; args.first_step += at_once) {
    args.end_step = std::min(args.first_step + at_once, problem.steps);
    for (const Kernel* kernel : kernels)
      planner.add(*kernel, std::as_bytes(std::span(&args, 1)), grid);
  }
}

}  // namespace

void plan_recurrent(Planner& planner, const Step& step) {
  constexpr double kMostLoopSteps = 2048;
  constexpr int kSharingRows = 4;
  const RecurrentProblem problem(step);
  const Capabilities& device = planner.device();
  const DType type = step.output.dtype;
  const int64_t batch =
      (step.output.open_axes & 4) != 0 ? typical_size(problem.batch, device) : problem.batch;
  const auto group_of = [&](int64_t threads, int64_t units) {
    return RowGroup{.threads = static_cast<int>(threads),
                    .size = static_cast<int>(threads / units),
                    .across = true,
                    .subgroups = device.subgroups};
  };
  const auto offer_loop = [&] {
    // Each all-reduce passes a vector for each thread through workgroup memory, and there may be
    // two.
    const int64_t units = power_above(std::max(problem.units, kUnitPanel));
    const int64_t threads =
        std::min({int64_t{device.max_threads}, units * units / 4, int64_t{2} * planner.threads(),
                  power_below(device.shared_bytes / (8 * size_of(type)))});
    const double launches = estimate_seconds(step, problem.batch * problem.directions, device) /
                            device.longest_dispatch;
    if (units <= threads && planner.offer("loop"))
      launch_steps(planner, step, {problem, type, group_of(threads, units), 1, Phase::loop},
                   static_cast<int64_t>(std::clamp(static_cast<double>(problem.steps) / launches,
                                                   1.0, kMostLoopSteps)));
  };
  const int64_t bytes = problem.gates * problem.units * problem.units * size_of(type);
  // On a small device, a launch for each step would have little more to spread over.
  if (bytes <= device.costs.dispatch_bytes * std::max(64 / device.compute_units, 1)) offer_loop();
  for (const int rows : {batch >= 2 * kSharingRows ? kSharingRows : 1, 1, kSharingRows}) {
    const int64_t threads = size_of(type) > kWordBytes ? planner.threads() / 2 : planner.threads();
    if (planner.offer(text("steps rows={}", rows)))
      launch_steps(planner, step,
                   {problem, type, group_of(threads, kUnitPanel / 2), rows, Phase::update}, 1);
  }
  offer_loop();
}

}  // namespace tilewright::gpu
