// Compiles the case table's kernels for NVIDIA and for AMD, which needs no GPU.
#include <set>

#include "api/state.h"
#include "cases/table.h"
#include "devices.h"
#include "gpu/emit.h"
#include "gpu/hip/api.h"

namespace tilewright::testing {

namespace {

struct Architecture {
  const char* name;
  gpu::Vendor vendor;
  size_t turn;  // Each takes every eighth kernel, unless the tests are thorough.
};

// gfx90a has waves of 64, and gfx1100 of 32.
constexpr auto kArchitectures = std::to_array<Architecture>({{"sm_80", gpu::Vendor::cuda, 0},
                                                             {"gfx90a", gpu::Vendor::hip, 0},
                                                             {"gfx1100", gpu::Vendor::hip, 1}});

std::vector<Step> steps_of(const Case& test) {
  const Device cpu("cpu");
  std::vector<Tensor> inputs;
  for (const Array& input : test.inputs)
    inputs.push_back(Tensor::from_bytes(input.bytes, input.dtype, input.shape, cpu));
  std::vector<Step> steps;
  detail::Access::state(cpu).set_choices({.seen = &steps});
  test.run(inputs, {});
  detail::Access::state(cpu).set_choices({});
  return steps;
}

// Starting a compiler costs more than most kernels do, so they share one source, a namespace each.
std::string joined(const std::set<const gpu::Kernel*>& kernels, const gpu::Dialect& dialect) {
  std::string source;
  for (int number = 0; const gpu::Kernel* kernel : kernels) {
    gpu::Kernel renamed = *kernel;
    renamed.name += std::to_string(++number);
    source += text("namespace kernel{} {{\n{}}}\n", number, dialect.print(renamed));
  }
  return source;
}

class Compile : public ::testing::TestWithParam<Architecture> {};

TEST_P(Compile, TheTablesKernels) {
  const auto [architecture, vendor, turn] = GetParam();
  const gpu::Dialect dialect = gpu::Dialect::named(hip::kind_of(vendor));
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  const size_t stride = std::getenv("TILEWRIGHT_THOROUGH") ? 1 : 8;
  std::set<const gpu::Kernel*> seen;
  std::set<const gpu::Kernel*> kernels;
  const auto add = [&](const Step& step) {
    for (const gpu::Launch& launch : gpu::Planner::lower({step}, dialect.device).launches) {
      if (seen.insert(launch.kernel).second && seen.size() % stride == turn % stride)
        kernels.insert(launch.kernel);
    }
  };
  for (const Family& family : kFamilies) {
    family.cases([&](const Case& test) { std::ranges::for_each(steps_of(test), add); });
  }
  // And one of each with 64-bit indices.
  std::set<std::string_view> widened;
  for (const Family& family : kFamilies) {
    family.cases([&](const Case& test) {
      if (widened.contains(family.name) || test.inputs[0].size() < 20000) return;
      for (Step step : steps_of(test)) {
        step.output.layout.offset = int64_t{1} << 32;
        add(step);
        widened.insert(family.name);
      }
    });
  }
  EXPECT_TRUE(hip::Compiler::of(vendor)
                  .build(joined(kernels, dialect), architecture)
                  .starts_with("\177ELF"));
  RecordProperty("kernels", static_cast<int>(kernels.size()));
}

// Dawn validates them, in web/test/shaders.test.js.
TEST(Shaders, OfTheTableAreWritten) {
  std::string all;
  for (const Family& family : kFamilies) {
    family.cases([&](const Case& test) {
      std::vector<Step> steps = steps_of(test);
      std::erase_if(steps, [](const Step& step) { return step.uses(DType::f64); });
      for (const std::string& shader : gpu::standard_wgsl(steps, test.every_variant))
        all += shader + '\f';
    });
  }
  EXPECT_NE(all.find("enable subgroups;"), std::string::npos);
  std::filesystem::create_directories(TILEWRIGHT_SHADERS);
  write_file_atomically(std::filesystem::path(TILEWRIGHT_SHADERS) / "table.wgsl", all);
}

INSTANTIATE_TEST_SUITE_P(, Compile, ::testing::ValuesIn(kArchitectures),
                         [](const auto& test) { return test.param.name; });

}  // namespace

}  // namespace tilewright::testing
