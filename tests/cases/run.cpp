// Runs the table on every device.
#include "cases/trial.h"
#include "core/text.h"
#include "devices.h"

namespace tilewright::testing {

namespace {

class Table : public OnTarget, public ::testing::WithParamInterface<std::tuple<Family, Target>> {
 protected:
  void SetUp() override { use(std::get<Target>(GetParam())); }
};

// Slow configurations take only every nth case, unless the tests are thorough.
int stride_for(std::string_view family, const DeviceInfo& device) {
  if (std::getenv("TILEWRIGHT_THOROUGH")) return 1;
  if (const char* given = std::getenv("TILEWRIGHT_STRIDE")) return std::stoi(given);
  if (!device.software) return 1;
  // A software GPU's time goes on compiling, and it meets every family again under smaller limits.
  const bool has_many_kernels = family == "permutations" || family == "attentions";
  return (has_many_kernels ? 17 : 5) + (device.limits.at("workgroup_bytes") <= 16384 ? 14 : 0);
}

TEST_P(Table, MatchesTheReference) {
  const int stride = stride_for(std::get<Family>(GetParam()).name, device.info());
  int number = 0;
  std::get<Family>(GetParam()).cases([&](const Case& test) {
    if (number++ % stride != 0) return;
    for (const Trial& trial : start_trials(test, device, true)) EXPECT_EQ(trial.fault(), "");
  });
}

INSTANTIATE_TEST_SUITE_P(, Table,
                         ::testing::Combine(::testing::ValuesIn(kFamilies),
                                            ::testing::ValuesIn(targets())),
                         [](const auto& test) {
                           return text("{}_on_{}", std::get<Family>(test.param).name,
                                       std::get<Target>(test.param).label);
                         });

}  // namespace

}  // namespace tilewright::testing
