#include "gpu/absent.h"

#include "gpu/kernels/planner.h"
#include "primitive/buffer_pool.h"

namespace tilewright::gpu {

namespace {

class Absent : public Backend {
 public:
  explicit Absent(const KnownGpu& known)
      : capabilities_(known.capabilities()),
        info_{std::string(known.name), "webgpu", "not present", false, {}, {}},
        pool_({info_.id, INT64_MAX, [this](int64_t) -> void* { refuse(); }, [](void*) {}}) {}

  const DeviceInfo& info() const override { return info_; }
  bool has_addresses() const override { return false; }
  bool supports(DType dtype) const override { return dtype != DType::f64; }

  std::shared_ptr<Buffer> allocate(int64_t) override { refuse(); }
  void write(const Buffer&, std::span<const std::byte>) override { refuse(); }
  void read(std::span<const Readback>) override { refuse(); }
  void finish() override {}
  BufferPool& pool() override { return pool_; }

  std::vector<std::string> variants(const Step& step) const override {
    return Planner::variants(step, capabilities_);
  }
  StepReport report(const ScheduledStep& step) const override {
    return Planner::report(step, capabilities_);
  }
  std::unique_ptr<Program> compile(std::span<const ScheduledStep>) override { refuse(); }
  Counters counters() const override { return {}; }

 private:
  [[noreturn]] void refuse() const {
    fail(ErrorCode::no_such_device, "{} is not present, so nothing can run on it", info_.id);
  }

  Capabilities capabilities_;
  DeviceInfo info_;
  BufferPool pool_;
};

}  // namespace

std::unique_ptr<Backend> absent_device(const KnownGpu& known) {
  return std::make_unique<Absent>(known);
}

}  // namespace tilewright::gpu
