#include "cpu/kernels/planner.h"

#include "core/overloaded.h"

namespace tilewright::cpu {

std::unique_ptr<Kernel> plan(Chooser& chooser, const Step& step, int threads) {
  return std::visit(
      Overloaded{[&](const Copy& copy) {
                   return (copy.regions.empty() ? plan_copy : plan_regions)(chooser, step, threads);
                 },
                 [&](const Map&) { return plan_map(chooser, step); },
                 [&](const Reduce&) { return plan_reduce(chooser, step, RowProblem(step)); },
                 [&](const Normalise&) { return plan_normalise(chooser, step); },
                 [&](const Matmul&) { return plan_gemm(chooser, step, threads); },
                 [&](const Conv&) {
                   return is_depthwise(step) ? plan_window(chooser, step)
                                             : plan_gemm(chooser, step, threads);
                 },
                 [&](const Pool&) { return plan_window(chooser, step); },
                 [&](const Gather&) { return plan_gather(chooser, step); },
                 [&](const Scatter&) { return plan_scatter(chooser, step); },
                 [&](const Scan&) { return plan_scan(chooser, step); },
                 [&](const Sort&) { return plan_sort(chooser, step); },
                 [&](const Suppress&) { return plan_suppress(chooser, step); },
                 [&](const Attention&) { return plan_attention(chooser, step, threads); },
                 [&](const QuantisedMatmul&) { return plan_quantised(chooser, step, threads); },
                 [&](const IntegerMatmul&) { return plan_integer(chooser, step, threads); },
                 [&](const Quantise&) { return plan_quantise(chooser, step); },
                 [&](const Winograd&) { return plan_winograd(chooser, step); },
                 [&](const Recurrent&) { return plan_recurrent(chooser, step, threads); },
                 [&](const LinearAttention&) { return plan_linear_attention(chooser, step); }},
      step.primitive);
}

}  // namespace tilewright::cpu
