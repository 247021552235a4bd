// Prepares a step to run on the CPU.
#pragma once

#include "core/arithmetic.h"
#include "cpu/thread_pool.h"
#include "primitive/backend.h"
#include "primitive/chooser.h"
#include "primitive/problem.h"

namespace tilewright::cpu {

// The address of each operand's first element, numbered as in primitive/problem.h.
using Addresses = std::array<std::byte*, kMaxInputs + 1>;

class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void run(const Addresses& addresses, ThreadPool& pool) const = 0;
};

// Each offers the step's variants, and returns the one that is accepted, if any. The first passes
// the step to the right one of the others.
std::unique_ptr<Kernel> plan(Chooser& chooser, const Step& step, int threads);
std::unique_ptr<Kernel> plan_copy(Chooser& chooser, const Step& step, int threads);
std::unique_ptr<Kernel> plan_regions(Chooser& chooser, const Step& step, int threads);
std::unique_ptr<Kernel> plan_map(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_reduce(Chooser& chooser, const Step& step, const RowProblem& problem);
std::unique_ptr<Kernel> plan_normalise(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_gemm(Chooser& chooser, const Step& step, int threads);
std::unique_ptr<Kernel> plan_window(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_winograd(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_gather(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_scatter(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_scan(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_sort(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_suppress(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_quantised(Chooser& chooser, const Step& step, int threads);
std::unique_ptr<Kernel> plan_packed_gemm(Chooser& chooser, const Step& step, int threads);
std::unique_ptr<Kernel> plan_integer(Chooser& chooser, const Step& step, int threads);
std::unique_ptr<Kernel> plan_quantise(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_attention(Chooser& chooser, const Step& step, int threads);
std::unique_ptr<Kernel> plan_linear_attention(Chooser& chooser, const Step& step);
std::unique_ptr<Kernel> plan_recurrent(Chooser& chooser, const Step& step, int threads);

// Less work than this costs more to hand to another thread than to do.
constexpr int64_t kTaskElements = 32 * kKiB;

// An output this large leaves the caches before it is read again, so it had better go round them.
constexpr int64_t kStreamingBytes = 8 * kMiB;

}  // namespace tilewright::cpu
