// Lowers a step to kernel launches, with no device at hand.
#pragma once

#include <map>

#include "gpu/builder/builder.h"
#include "gpu/capabilities.h"
#include "primitive/backend.h"
#include "primitive/chooser.h"

namespace tilewright::gpu {

// Threads that run in lockstep on most GPUs. Only speed depends on it.
constexpr int kWarp = 32;

// On fewer multiplications than this, matrix units save microseconds, and a kernel for them that is
// not kept costs a first run tens of milliseconds.
constexpr int64_t kWorthMma = int64_t{1} << 28;

// The slot of the buffer that one launch of a step leaves for the next.
constexpr int kScratchSlot = -1;

// The workgroups of a launch, and their buffers.
struct Grid {
  int64_t workgroups;
  std::vector<int> slots;            // Of the kernel's inputs and output.
  std::vector<uint32_t> table = {};  // Bound after those, if the kernel has one.
};

struct Launch {
  const Kernel* kernel;  // Lives as long as the process.
  std::string variant;
  int64_t workgroups;
  std::vector<uint32_t> arguments;
  std::vector<int> slots;
  std::vector<uint32_t> table;
  double seconds = 0;  // By estimate.
};

struct Lowering {
  std::vector<Launch> launches;
  int64_t scratch_bytes = 0;
};

class Planner : public Chooser {
 public:
  static std::vector<std::string> variants(const Step& step, const Capabilities& device);
  // The defaults of other known GPUs, as "like NAME", where they are other launches than these.
  static std::vector<std::string> borrowed_variants(const Step& step, const Capabilities& device);
  static Lowering lower(const ScheduledStep& step, const Capabilities& device);
  static std::vector<const Kernel*> kernels(std::span<const ScheduledStep> steps,
                                            const Capabilities& device);
  static StepReport report(const ScheduledStep& step, const Capabilities& device);

  const Capabilities& device() const { return device_; }
  int threads() const { return device_.threads(); }  // Of a kernel that does not set its own.

  // Names the next launch, which belongs to the accepted variant.
  void rename(std::string name) { launch_name_ = std::move(name); }
  void reserve_scratch(int64_t bytes) { lowering_.scratch_bytes = bytes; }

  // A `Variant` is a comparable value with a name, a struct of int64 `Arguments`, and
  // `generate(Builder&, const Arguments&)`. It is all that the generator sees, so it is also the
  // kernel's cache key. The name is that of the emitted kernel.
  template <class Variant>
  void launch(const Variant& variant, const Variant::Arguments& arguments, Grid grid) {
    add(kernel_for(variant), std::as_bytes(std::span(&arguments, 1)), std::move(grid));
  }

  // Its two halves, for a kernel that is launched many times.
  void add(const Kernel& kernel, std::span<const std::byte> arguments, Grid grid);
  template <class Variant>
  const Kernel& kernel_for(const Variant& variant) const {
    static constexpr Generator kGenerator{
        Variant::kName, sizeof(typename Variant::Arguments),
        [](const void* a, const void* b) {
          return *static_cast<const Variant*>(a) < *static_cast<const Variant*>(b);
        },
        [](const void* given) -> const void* {
          return new Variant(*static_cast<const Variant*>(given));
        },
        [](const void* given, Builder& builder, const void* blank) {
          static_cast<const Variant*>(given)->generate(
              builder, *static_cast<const Variant::Arguments*>(blank));
        }};
    return kernel_for(kGenerator, &variant);
  }

 private:
  // One cache serves every type of variant, which keeps the WebAssembly small.
  struct Generator {
    const char* name;
    size_t argument_bytes;
    bool (*is_less)(const void*, const void*);
    const void* (*copy)(const void*);
    void (*generate)(const void*, Builder&, const void* arguments);
  };
  struct Key;
  static const Kernel& kernel_for(const Key& key);
  const Kernel& kernel_for(const Generator& generator, const void* variant) const;

  Planner(const Capabilities& device, std::optional<std::string> wanted)
      : Chooser(std::move(wanted)), device_(device) {}
  void plan(const Step& step);

  const Capabilities& device_;
  std::string launch_name_;
  DType index_type_ = DType::u32;
  Lowering lowering_;
};

// Of the step on so many workgroups, whichever its variant. It errs on the long side.
double estimate_seconds(const Step& step, int64_t workgroups, const Capabilities& device);
// For the hot form of a launch with this estimate. A longer loop is faster, but each launch first
// waits for its code to reach the units' caches.
int loop_length_for(const Kernel& kernel, double seconds, const Capabilities& device);

void plan_copy(Planner& planner, const Step& step);
void plan_map(Planner& planner, const Step& step);
void plan_reduce(Planner& planner, const Step& step);
void plan_normalise(Planner& planner, const Step& step);
void plan_gemm(Planner& planner, const Step& step);
void plan_window(Planner& planner, const Step& step);
void plan_winograd(Planner& planner, const Step& step);
void plan_gather(Planner& planner, const Step& step);
void plan_scatter(Planner& planner, const Step& step);
void plan_scan(Planner& planner, const Step& step);
void plan_sort(Planner& planner, const Step& step);
void plan_suppress(Planner& planner, const Step& step);
void plan_attention(Planner& planner, const Step& step);
void plan_linear_attention(Planner& planner, const Step& step);
void plan_recurrent(Planner& planner, const Step& step);
void plan_quantised(Planner& planner, const Step& step);
void plan_integer(Planner& planner, const Step& step);
void plan_quantise(Planner& planner, const Step& step);

constexpr int64_t kMaxGridSide = 65535;
// The width and height of a grid of at least this many workgroups, each within every API's limit.
std::array<uint32_t, 2> wrap_grid(int64_t workgroups, int64_t side = kMaxGridSide);

}  // namespace tilewright::gpu
