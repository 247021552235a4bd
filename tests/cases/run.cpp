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

TEST_P(Table, MatchesTheReference) {
  // Slow configurations take only every nth case.
  const char* given = std::getenv("TILEWRIGHT_STRIDE");  // NOLINT(concurrency-mt-unsafe)
  const int stride = given && !std::getenv("TILEWRIGHT_THOROUGH") ? std::stoi(given) : 1;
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
