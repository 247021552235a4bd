// A recurrent layer, with the loop over time inside. A task owns some samples in one direction, and
// each variable of the cell is a [sample, unit] matrix that stays in its cache.
//
//   for each step:
//     sums = hidden times each panel of the weights                 simd_gates.cpp
//     hidden, memory = the cell's formulas
//
// Weights that are too large for one core's cache are shared between the threads at each step.
#include "cpu/kernels/common/evaluator.h"
#include "cpu/kernels/planner.h"
#include "cpu/kernels/recurrent/loops.h"

namespace tilewright::cpu {

namespace {

using enum RecurrentProblem::Input;

void multiply_gates(const GateTile<float>& tile) { gate_loop()(tile); }

void multiply_gates(const GateTile<double>& tile) {
  constexpr int64_t kPanel = Recurrent::kPanel;
  for (int64_t row = 0; row < tile.rows; ++row) {
    for (int64_t column = 0; column < tile.gates * kPanel; ++column) {
      double sum = 0;
      for (int64_t k = 0; k < tile.k; ++k)
        sum += tile.hidden[row * tile.row_pitch + k] * tile.weights[k * tile.weight_pitch + column];
      tile.sums[column / kPanel * tile.gate_pitch + row * tile.row_pitch + column % kPanel] = sum;
    }
  }
}

class CellEvaluator {
 public:
  explicit CellEvaluator(const Recurrent::Cell& cell) : cell_(cell) {
    for (const auto& [formula, target] : cell.stages) stages_.emplace_back(formula, target.dtype);
  }

  void run(std::span<const Patch> variables, Extent extent) const {
    for (size_t i = 0; const auto& [formula, target] : cell_.stages) {
      Patches inputs;
      for (size_t j = 0; const Operand& operand : formula.operands)
        inputs[j++] = variables[operand.slot];
      stages_[i++].write(inputs, variables[target.slot], extent);
    }
  }

 private:
  const Recurrent::Cell& cell_;
  std::vector<Evaluator> stages_;
};

template <class Real>
class RecurrentKernel : public Kernel {
 public:
  RecurrentKernel(const Step& step, int threads)
      : problem_(step), reset_(problem_.reset), update_(problem_.update) {
    constexpr int64_t kCachedBytes = 512 * kKiB;
    constexpr int64_t kMaxRows = 24;
    const int64_t bytes = problem_.gates * problem_.units * problem_.units * int64_t{sizeof(Real)};
    shares_steps_ = bytes > kCachedBytes && 2 * problem_.directions * problem_.batch <= threads;
    const int64_t tasks = shares_steps_ ? 1 : ceil_div(threads, problem_.directions);
    rows_ = std::min(ceil_div(problem_.batch, tasks), kMaxRows);
  }

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    const int64_t tasks = problem_.directions * ceil_div(problem_.batch, rows_);
    const auto run_task = [&](int64_t task) {
      const int64_t first = task / problem_.directions * rows_;
      Samples(*this, addresses, task % problem_.directions, first)
          .run(shares_steps_ ? &pool : nullptr);
    };
    if (!shares_steps_) return pool.run(tasks, run_task);
    for (int64_t task = 0; task < tasks; ++task) run_task(task);
  }

 private:
  class Samples {
   public:
    Samples(const RecurrentKernel& kernel, const Addresses& addresses, int64_t direction,
            int64_t first)
        : kernel_(kernel),
          problem_(kernel.problem_),
          addresses_(addresses),
          direction_(direction),
          first_(first),
          extent_{std::min(kernel.rows_, problem_.batch - first), problem_.units},
          pitch_(problem_.panels * Recurrent::kPanel) {
      const int count = std::max(problem_.reset.variables, problem_.update.variables);
      auto* memory = reinterpret_cast<Real*>(
          thread_memory(Use::results, count * extent_.rows * pitch_ * sizeof(Real)));
      for (int i = 0; i < count; ++i)
        variables_.push_back(patch_at(memory + i * extent_.rows * pitch_, pitch_));
      for (int i = 0; i < Recurrent::kExtraCount; ++i)
        variables_[Recurrent::kExtras + i] = patch_at(
            input(kExtraTable) + (direction * Recurrent::kExtraCount + i) * problem_.units, 0);
      load_state(kFirstHidden, Recurrent::kHidden);
      load_state(kFirstMemory, Recurrent::kMemory);
    }

    void run(ThreadPool* pool) {
      for (int64_t step = 0; step < problem_.steps; ++step) {
        const int64_t time = problem_.is_reversed(direction_) ? problem_.steps - 1 - step : step;
        advance(time, pool);
        for (int64_t row = 0; row < extent_.rows; ++row) keep(time, row);
      }
      for (int64_t row = 0; row < extent_.rows; ++row) {
        for (const int i : {0, 1})
          std::copy_n(variable(Recurrent::kHidden + i, row), problem_.units,
                      output(problem_.steps + i, row));
      }
    }

   private:
    static Patch patch_at(Real* data, int64_t pitch) {
      return {reinterpret_cast<std::byte*>(data), pitch, 1};
    }
    Real* input(int number) const { return reinterpret_cast<Real*>(addresses_[number]); }
    Real* variable(int number, int64_t row = 0) const {
      return reinterpret_cast<Real*>(variables_[number].data) + row * pitch_;
    }
    Real* output(int64_t time, int64_t row) const {
      return input(kLengths + 1) +
             ((time * problem_.directions + direction_) * problem_.batch + first_ + row) *
                 problem_.units;
    }

    void load_state(int from, int to) const {
      const Dims& strides = problem_.strides[from];
      for (int64_t row = 0; row < extent_.rows; ++row) {
        const Real* source = input(from) + direction_ * strides[0] + (first_ + row) * strides[1];
        for (int64_t unit = 0; unit < problem_.units; ++unit)
          variable(to, row)[unit] = source[unit * strides[2]];
      }
    }

    void multiply(int source, int64_t first_gate, int64_t gates, ThreadPool* pool) const {
      const int64_t width = problem_.gates * Recurrent::kPanel;
      const auto multiply_panel = [&](int64_t panel) {
        multiply_gates(GateTile<Real>{
            .hidden = variable(source),
            .weights = input(kGateWeights) +
                       (direction_ * problem_.panels + panel) * problem_.units * width +
                       first_gate * Recurrent::kPanel,
            .sums = variable(Recurrent::kSums + first_gate) + panel * Recurrent::kPanel,
            .rows = extent_.rows,
            .k = problem_.units,
            .gates = gates,
            .row_pitch = pitch_,
            .weight_pitch = width,
            .gate_pitch = extent_.rows * pitch_});
      };
      if (pool) return pool->run(problem_.panels, multiply_panel);
      // To and fro, so that the panels that one step ends with are still in the cache for the next.
      is_backwards_ = !is_backwards_;
      for (int64_t i = 0; i < problem_.panels; ++i)
        multiply_panel(is_backwards_ ? problem_.panels - 1 - i : i);
    }

    void advance(int64_t time, ThreadPool* pool) {
      const int64_t width = problem_.gates * problem_.units;
      Real* fed = input(kFedTable) +
                  ((time * problem_.batch + first_) * problem_.directions + direction_) * width;
      for (int gate = 0; gate < problem_.gates; ++gate)
        variables_[Recurrent::kFed + gate] =
            patch_at(fed + gate * problem_.units, problem_.directions * width);
      const bool resets = !problem_.reset.stages.empty();
      multiply(Recurrent::kHidden, 0, problem_.gates - resets, pool);
      if (resets) {
        kernel_.reset_.run(variables_, extent_);
        multiply(problem_.reset.results[0], problem_.gates - 1, 1, pool);
      }
      kernel_.update_.run(variables_, extent_);
    }

    // A sample that has ended, or not yet begun, keeps its state and gives zeros.
    void keep(int64_t time, int64_t row) const {
      const auto* lengths = reinterpret_cast<const int32_t*>(addresses_[kLengths]);
      if (time >= lengths[(first_ + row) * problem_.strides[kLengths][0]]) {
        std::fill_n(output(time, row), problem_.units, 0);
        return;
      }
      for (int state = Recurrent::kHidden; const int result : problem_.update.results)
        std::copy_n(variable(result, row), problem_.units, variable(state++, row));
      std::copy_n(variable(Recurrent::kHidden, row), problem_.units, output(time, row));
    }

    const RecurrentKernel& kernel_;
    const RecurrentProblem& problem_;
    const Addresses& addresses_;
    int64_t direction_, first_;
    Extent extent_;
    int64_t pitch_;
    std::vector<Patch> variables_;
    mutable bool is_backwards_ = false;
  };

  RecurrentProblem problem_;
  CellEvaluator reset_, update_;
  bool shares_steps_;
  int64_t rows_;
};

}  // namespace

std::unique_ptr<Kernel> plan_recurrent(Chooser& chooser, const Step& step, int threads) {
  if (!chooser.offer("loop")) return nullptr;
  if (step.output.dtype == DType::f64)
    return std::make_unique<RecurrentKernel<double>>(step, threads);
  return std::make_unique<RecurrentKernel<float>>(step, threads);
}

}  // namespace tilewright::cpu
