#include "gpu/capabilities.h"

#include <algorithm>

#include "core/text.h"

namespace tilewright::gpu {

namespace {

// The first that fits is taken. A browser does not say whether a GPU is discrete, and AMD and Intel
// use one architecture for both sorts. Then the smaller is assumed, as tuning can correct that and
// cannot undo a watchdog's reset.
constexpr auto kKnownGpus = std::to_array<KnownGpu>({
    // Lavapipe and SwiftShader. These are no product's figures, and only give a CPU's rates.
    {"software", "software,", ",", {8, 128, 2048, 65536, 255, 100, 20}, 256, 32},
    // H100 SXM, from NVIDIA's "H100 Tensor Core GPU Architecture".
    {"nvidia-h100",
     "nvidia,",
     "hopper,h100,h200,",
     {132, 128, 2048, 65536, 255, 1980, 3350},
     1024,
     48},
    // These two are from NVIDIA's "Ada GPU Architecture".
    {"nvidia-rtx-4090",
     "nvidia,",
     "3090,4080,4090,5080,5090,a100,l40,",
     {128, 128, 1536, 65536, 255, 2520, 1008},
     1024,
     48},
    {"nvidia-rtx-4070", "nvidia,", ",", {46, 128, 1536, 65536, 255, 2475, 504}, 1024, 48},
    // Radeon RX 6700 XT and 780M, from AMD's product pages and "RDNA Architecture". A unit is a
    // workgroup processor, which is two of AMD's.
    {"amd-desktop",
     "amd,radeon,",
     "discrete, rx ,",
     {20, 128, 2048, 131072, 256, 2424, 384},
     1024,
     32},
    {"amd-laptop", "amd,radeon,samsung,", ",", {6, 128, 2048, 131072, 256, 2700, 90}, 1024, 32},
    // M1 Max and M1, from Apple's specifications and the metal-benchmarks project's measurements.
    {"apple-m-max",
     "apple,",
     " pro, max, ultra,",
     {32, 128, 3072, 53248, 128, 1296, 400},
     1024,
     32},
    {"apple-m", "apple,", ",", {8, 128, 3072, 53248, 128, 1278, 68}, 1024, 32},
    // Arc A750 and Iris Xe with 96 EUs, from Intel's "oneAPI GPU Optimization Guide". A unit is an
    // Xe core or a dual subslice, and the registers are those of SIMD8.
    {"intel-arc",
     "intel,",
     "discrete,12hp,hpg,",
     {28, 128, 1024, 131072, 128, 2050, 512},
     1024,
     32},
    {"intel-xe", "intel,", ",", {6, 128, 896, 114688, 128, 1300, 68}, 1024, 32},
    // Adreno 730, from the tables of Mesa's freedreno driver. The rates are a Snapdragon 8 Gen 1's.
    {"adreno", "qualcomm,adreno,", ",", {4, 256, 2048, 49152, 96, 818, 51}, 1024, 32},
    // Mali-G710 with 7 cores, from the "Arm GPU Datasheet". The rates are a Tensor G2's.
    {"mali", "arm ,mali,", ",", {7, 64, 2048, 65536, 64, 850, 51}, 256, 16},
    {"other", ",", ",", {}, 256, 16},
});

bool has_any(const std::string& words, std::string_view list) {
  const size_t end = list.find(',');
  return end != std::string::npos && (words.find(list.substr(0, end)) != std::string::npos ||
                                      has_any(words, list.substr(end + 1)));
}

}  // namespace

Capabilities KnownGpu::capabilities() const {
  return {hardware, max_threads, shared_kibibytes * kKiB, true, true, true};
}

std::span<const KnownGpu> known_gpus() { return kKnownGpus; }

const KnownGpu& gpu_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const KnownGpu& known : kKnownGpus) {
    if (known.name == name) return known;
    names.push_back(known.name);
  }
  fail(ErrorCode::no_such_device, "the target \"{}\" is unknown; the names are {}", name,
       join(names));
}

const KnownGpu& recognise_gpu(std::string words) {
  for (char& letter : words) letter = static_cast<char>(std::tolower(uint8_t(letter)));
  return *std::ranges::find_if(kKnownGpus, [&](const KnownGpu& known) {
    return has_any(words, known.makers) && has_any(words, known.marks);
  });
}

}  // namespace tilewright::gpu
