// The description of a GPU: all that a choice of kernel may depend on.
#pragma once

#include <span>
#include <string_view>

#include "core/arithmetic.h"
#include "gpu/builder/kernel.h"

namespace tilewright::gpu {

// What its maker publishes, and WebGPU does not tell. The defaults are a modest integrated GPU's.
struct Hardware {
  int compute_units = 16;      // How many workgroups run side by side without sharing arithmetic.
  int unit_multiplies = 128;   // Of f32, in a cycle.
  int unit_threads = 1024;     // The most that a unit holds at once.
  int unit_registers = 65536;  // Of 32 bits.
  int thread_registers = 128;  // More are spilled to memory.
  int megahertz = 1000;
  int gigabytes_per_second = 50;
};

// In cycles of a compute unit of kUnitMultiplies. Those of GEMM without matrix units are a fit to
// its times on 27 shapes, through Vulkan and CUDA on an NVIDIA H100. The rest are rough.
struct Costs {
  static constexpr double kUnitMultiplies = 128;

  double dispatch = 8000;
  double barrier = 150;
  double gemm_start = 1800;
  double least_k_tile = 260;
  double tile_load = 0.05;  // For each cell.
  double gemm_output = 0.075;
  double gemv = 0.17;  // For each multiplication.
  double attention_merge = 7000;
  double key_tile_latency = 1500;
  double loop_length = 180;  // Of a launch, which repay one more multiply-add in its main loop.

  // These count multiplications.
  double shared_load = 0.7;  // Taking one value from workgroup memory.
  double run = 4;            // Adding a run of pairs to its sum.
  double dot = 2;            // Of four bytes.
  double score = 24;         // What attention spends on one beside its two dot products.

  // Times as shares of that on f32 multiply-adds.
  double mma = 1.0 / 6;
  double float_mma = 0.9;  // Matrices of f32 run on the ordinary units.
  double pair_attention = 0.35;
  double mma_attention = 0.03;
  double decoding = 24;  // It takes every value from global memory.

  // What a kernel may be trusted to reach of the published rates.
  double arithmetic_share = 0.35;
  double bandwidth_share = 0.6;

  int64_t cached_elements = 4 * kMiB;     // A reduction of so few waits on latency alone.
  int64_t dispatch_bytes = 256 * kKiB;    // One unit reads as much in the time of a dispatch.
  int64_t modest_copy_bytes = 32 * kKiB;  // For each unit.
};

// The defaults are WebGPU's, with no optional feature.
struct Capabilities : Hardware {
  int max_threads = 256;
  int64_t shared_bytes = 16384;
  bool subgroups = false;
  bool pairs = false;      // Arithmetic on pairs of f16.
  bool byte_dots = false;  // An instruction for the dot product of four bytes.
  MatrixShape matrices = {};
  bool byte_matrices = false;  // The matrix units multiply bytes too.
  bool wide_indices = false;
  bool keeps_kernels = false;  // On disk. Each is compiled only once, and so in its hot form.
  // In seconds, by estimate. Watchdogs allow about 2, and a page draws nothing meanwhile.
  double longest_dispatch = 0.04;
  Costs costs = {};

  // The size of workgroup that suits most kernels.
  int threads() const { return std::min(max_threads, 256); }
  // How much longer than a unit of Costs one of these takes over the same work.
  double slowness() const { return Costs::kUnitMultiplies / unit_multiplies; }
  void describe_as(const Hardware& hardware) { static_cast<Hardware&>(*this) = hardware; }
};

// A kind of GPU, by way of one typical product.
struct KnownGpu {
  std::string_view name;
  // An adapter's name has one word of each list. The words end in commas.
  std::string_view makers, marks;
  Hardware hardware;
  int max_threads, shared_kibibytes;  // As browsers give them.

  Capabilities capabilities() const;
};

std::span<const KnownGpu> known_gpus();
const KnownGpu& gpu_named(std::string_view name);
// From all that the API says of an adapter, with "discrete" or "software" if it is.
const KnownGpu& recognise_gpu(std::string words);

}  // namespace tilewright::gpu
